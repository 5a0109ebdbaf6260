//! Selectors mean the same in memory and in SQL.

use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use warpwatch_analysis::data::{Selection, Selector};

use super::*;

/// Each is a prefix of another, or means something to JSON, SQL or `LIKE`.
const VALUES: [&str; 10] =
    ["5", "5\0", "58", "5%", "5_", "5\"", "5\\", "', --", "é", "x\",\n  \"driver\": \"5"];
const FACTS: [&str; 4] = ["driver", "drive", "app.driver", "a\"b"];
const DEVICES: [&str; 4] = ["a", "A", "a'b", "ab"];

fn pick<'a>(random: &mut Rng, from: &[&'a str]) -> &'a str {
    from[random.usize(..from.len())]
}

fn hour(hour: i64) -> Timestamp {
    "2020-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_hours(hour)
}

/// They arrive in no order. Ids repeat across devices, and some runs lack a time or a fact.
fn runs(random: &mut Rng) -> Vec<Run> {
    let one = |number: usize| {
        let mut run = run(DEVICES[number % 4], &(number / 4).to_string(), "");
        (run.installation, run.sequence) = (None, None);
        run.time = (random.u8(..8) > 0).then(|| hour(random.i64(..).rem_euclid(48)));
        run.facts.clear();
        for fact in FACTS {
            if random.u8(..4) > 0 {
                let value = if random.bool() { VALUES[0] } else { pick(random, &VALUES) };
                // Only a selector can hold a NUL.
                run.facts.insert(fact.parse().unwrap(), value.replace('\0', ""));
            }
        }
        run
    };
    (0..80).map(one).collect()
}

fn selector(random: &mut Rng) -> Selector {
    let (key, value) = match random.u8(..9) {
        6 => return format!("since={}", hour(random.i64(0..48))).parse().unwrap(),
        7 => return format!("until={}", hour(random.i64(0..48))).parse().unwrap(),
        8 => return format!("latest={}", random.u8(1..9)).parse().unwrap(),
        0 => ("device", pick(random, &["a", "A", "a'b", "", "a\0"]).into()),
        1 => ("run", random.u8(..22).to_string()),
        2 => (pick(random, &FACTS), String::new()),
        3 => (pick(random, &FACTS), VALUES[0].into()),
        _ => (pick(random, &FACTS), pick(random, &VALUES).into()),
    };
    Selector { key: format!("{key}{}", pick(random, &["", "", "!"])), value }
}

#[tokio::test]
async fn both_databases_select_the_runs_that_match_in_memory() {
    let runs = runs(&mut Rng::with_seed(1));
    let third =
        Selection::literal((0..runs.len() / 4).step_by(3).map(|id| Selector::new("run", id)));
    on_both(&runs, async |store| {
        store.save_baseline("third", &third, IfTaken::Refuse).await.unwrap();
        let frozen = store.baseline("third").await.unwrap();
        assert!((1..runs.len()).contains(&frozen.len()));
        let (all, mut random, mut telling) = (Dataset::from_iter(&runs), Rng::with_seed(2), 0);
        let facts = FACTS.map(|name| name.parse().unwrap()).into();
        for _ in 0..300 {
            let selections = Vec::from_iter((0..random.u8(1..4)).map(|_| {
                let selectors = Vec::from_iter((0..random.u8(1..4)).map(|_| selector(&mut random)));
                let selection = Selection::parse(selectors, &facts, Timestamp::now()).unwrap();
                if random.u8(..6) == 0 {
                    selection.within_baseline("third", frozen.clone())
                } else {
                    selection
                }
            }));
            let name = |run: &Record| format!("{} {}", run.device, run.id);
            let matching = |dataset: &Dataset| {
                let histories = selections.iter().flat_map(|one| dataset.histories_of(one));
                BTreeSet::from_iter(histories.flat_map(|history| history.runs).map(name))
            };
            let expected = matching(&all);
            let read = load(&store, &selections).await;
            assert_eq!(
                BTreeSet::from_iter(read.records().iter().map(name)),
                expected,
                "{selections:?}"
            );
            assert_eq!(matching(&read), expected, "among the runs that were read: {selections:?}");
            telling += usize::from((1..runs.len()).contains(&expected.len()));
        }
        assert!(telling > 150, "only {telling} selections took some runs and left others");
    })
    .await;
}

/// Two devices run on ten days of March 2020. The driver is 2 from the sixth on, and costs 25%.
fn march(label: &str) -> Site {
    let row = |(device, day): (&str, usize)| {
        let (driver, value) = if day < 6 { (1, 16.0) } else { (2, 20.0) };
        let (value, odd) = (value + 0.01 * day as f64, day % 2);
        format!(
            "{device},{day},detect,{value},ms,2020-03-{day:02}T10:00:00Z,{driver},host-of-{device},{odd}\n"
        )
    };
    let rows = ["orin", "nano"]
        .into_iter()
        .flat_map(|device| (1..=10).rev().map(move |day| (device, day)));
    let site = Site::on_sqlite();
    let header = format!("device,run,benchmark,value,unit,time,driver,hostname,{label}\n");
    std::fs::write(site.path("runs.csv"), header + &String::from_iter(rows.map(row))).unwrap();
    site.run("import runs.csv").success();
    site
}

fn exported(site: &Site, selectors: &str) -> String {
    let lines = site.run(&format!("export --format jsonl --where {selectors}")).success();
    let id = |line| serde_json::from_str::<Value>(line).unwrap()["id"].as_str().unwrap().to_owned();
    Vec::from_iter(lines.lines().map(id)).join(" ")
}

#[test]
fn every_form_works_in_the_commands_and_the_api() {
    let site = march("odd");
    assert_eq!(exported(&site, "device!=nano driver=1 latest=2"), "5 4");
    assert_eq!(exported(&site, "device=nano since=2020-03-02 until=2020-03-04T11:00+01:00"), "3 2");
    assert_eq!(exported(&site, "device=nano until=30d latest=1 throttled!=yes"), "10");
    assert_eq!(exported(&site, "since=12h"), "");
    let collector = site.serve("");
    for [base, head] in [["until=2020-03-06", "since=2020-03-06"], ["driver!=2", "latest=5"]] {
        let printed = site.run(&format!("compare --json --base {base} --head {head}"));
        let report: Value = serde_json::from_str(&printed.stdout).unwrap();
        assert_eq!(
            (printed.code, &report["base"]["runs"], &report["head"]["runs"]),
            (Some(1), &10.into(), &10.into())
        );
        let (_, answer) = collector.get(&format!("/api/v1/compare?base={base}&head={head}"), &[]);
        assert_eq!(serde_json::from_str::<Value>(&answer).unwrap(), report);
    }
    let count = |line: &str, list: &str| site.run(line).json()[list].as_array().unwrap().len();
    assert_eq!(count("changes --json --where device!=nano", "changes"), 1);
    assert_eq!(count("changes --json --where latest=5", "changes"), 0);
    assert_eq!(count("devices --json --where device!=nano since=2020-03-10", "devices"), 1);
    assert_eq!(count("devices --json --where until=2020-03-10", "devices"), 0);
    assert!(!collector.get("/api/v1/fleet?where=device!=nano", &[]).1.contains("nano"));
    assert!(site.run("baseline save old driver=1 latest=3").success().contains("6 runs"));

    let hidden = "hostname!=host-of-nano device!=nano";
    let report =
        site.run(&format!("report --anonymise --base driver=1 {hidden} --head latest=4 {hidden}"));
    let report = report.success();
    assert!(report.contains("latest=4") && !report.contains("nano") && !report.contains("orin"));
}

#[test]
fn a_mistaken_form_is_named() {
    let site = march("odd");
    for (selector, cause) in [
        ("since=yesterday", "write a time as 2026-03-01"),
        ("latest=0", "such as latest=5"),
        ("drivr!=1", "no run has the fact \"drivr\"; the keys are device, driver,"),
        ("since=2021-01-01", "were made from 2020-03-01T10:00:00Z to 2020-03-10T10:00:00Z"),
    ] {
        site.run(&format!("changes --where {selector}")).refused(cause);
    }
}

#[test]
fn a_label_keeps_its_name() {
    for label in ["since", "until", "latest", "driver!"] {
        let site = march(label);
        assert_eq!(exported(&site, &format!("device=nano {label}=1")), "9 7 5 3 1", "{label}");
        assert_eq!(
            exported(&site, "device=nano @since=2020-03-03 @until=2020-03-09 @latest=2"),
            "8 7"
        );
        let saved = site.run(&format!("baseline save odd {label}=1")).success();
        assert!(saved.contains("10 runs"), "{label}: {saved}");
    }
}

#[test]
fn a_facts_name_is_known_just_as_long_as_a_run_has_it() {
    let server = Postgres::if_installed();
    for site in Site::on_both(&server) {
        let with_rack = |device| {
            let mut run = run(device, "1", device);
            run.facts.insert("rack".parse().unwrap(), "7".into());
            run
        };
        site.import([with_rack("a"), with_rack("b"), run("c", "1", "c")]);
        let knows_rack = |db: &str| {
            let header = site.run(&format!("export --format csv --where device=c --db {db}"));
            header.success().lines().next().unwrap().contains("rack")
        };
        site.run("copy --to copy.db").success();
        for (device, is_left) in [("a", true), ("b", false)] {
            site.run(&format!("delete --yes --where device={device}")).success();
            site.run("copy --to copy.db").success();
            assert_eq!([knows_rack(&site.db), knows_rack("copy.db")], [is_left; 2], "{device}");
        }
        site.run("runs --where rack!=7").refused("no run has the fact \"rack\"");
    }
}

#[tokio::test]
async fn schema_6_learns_the_names_of_its_facts() {
    let site = march("since");
    let database = sqlx::SqlitePool::connect(&format!("sqlite:{}", site.db)).await.unwrap();
    let back = "DROP TABLE fact_names; UPDATE warpwatch_schema SET version = 6";
    sqlx::raw_sql(back).execute(&database).await.unwrap();
    database.close().await;
    assert_eq!(exported(&site, "device=nano since=1"), "9 7 5 3 1");
}

#[tokio::test]
async fn a_value_that_is_too_long_for_an_index_is_stored_and_found() {
    let mut random = Rng::with_seed(3);
    let values = [2000, 2001, 4000]
        .map(|bytes| String::from_iter((0..bytes).map(|_| random.alphanumeric())));
    let runs = values.each_ref().map(|value| run("a", &value.len().to_string(), value));
    on_both(&runs, async |store| {
        for value in &values {
            let read = load(&store, &[Selection::literal([Selector::new("driver", value)])]).await;
            assert_eq!(
                Vec::from_iter(read.records().iter().map(|run| run.fact("driver"))),
                [Some(&**value)]
            );
        }
    })
    .await;
}
