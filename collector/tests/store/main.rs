mod backups;
mod copies;
mod order;
mod schema_5;
mod select;
mod upkeep;

use warpwatch_analysis::data::{Dataset, Policy, Record, Selection, Selector, Status};
use warpwatch_collector::{
    alerts,
    store::{Depth, IfTaken, Imported, Listing, Location, Scope, Store, StoreError},
};
use warpwatch_protocol::{Better, Code, DeviceName, Estimate, Fault, Outcome, Quartiles, Run};
use warpwatch_tests::{Postgres, Site, servers_are_installed, simulated};

const GOLDEN_ID: &str = "000102030405060708090a0b0c0d0e0f";

fn run(device: &str, id: &str, driver: &str) -> Run {
    let mut run: Run =
        serde_json::from_str(include_str!("../../../crates/protocol/tests/golden/v1.json"))
            .unwrap();
    run.device = device.parse().unwrap();
    run.id = id.parse().unwrap();
    run.facts.insert("driver".parse().unwrap(), driver.into());
    run
}

/// Runs a check on SQLite and on PostgreSQL, each holding these runs.
async fn on_both(runs: &[Run], check: impl AsyncFn(Store)) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new folder/a?b#c%20.db");
    let server = servers_are_installed().then(Postgres::start);
    let postgres = server.as_ref().map(|server| server.url().parse().unwrap());
    for location in [Location::Sqlite(path.clone())].into_iter().chain(postgres) {
        let store = Store::open(&location).await.unwrap();
        assert_eq!(store.import(runs).await.unwrap(), Imported { new: runs.len(), known: 0 });
        check(store).await;
    }
    assert!(path.is_file());
}

/// Ids belong to their dataset, so it compares what they stand for.
fn assert_same(loaded: &Dataset, built: &Dataset) {
    let spelled_out = |dataset: &Dataset, record: &Record| {
        let entries = record.entries.iter().map(|entry| {
            let status = match entry.status {
                Status::Skipped(fault) => format!("skipped {:?}", dataset[fault]),
                Status::Failed(fault) => format!("failed {:?}", dataset[fault]),
                ok => format!("{ok:?}"),
            };
            (dataset[entry.benchmark].clone(), dataset[entry.details].clone(), status)
        });
        (entries.collect::<Vec<_>>(), Record { entries: Vec::new(), ..record.clone() })
    };
    let [loaded, built] = [loaded, built].map(|dataset| {
        dataset.records().iter().map(|record| spelled_out(dataset, record)).collect::<Vec<_>>()
    });
    assert_eq!(loaded, built);
}

async fn ids(store: &Store, scope: Scope) -> String {
    store.runs(&scope).await.unwrap().iter().map(|run| run.id.as_str()).collect()
}

async fn load(store: &Store, selections: &[Selection]) -> Dataset {
    let whole = Depth { least: usize::MAX, ..Depth::default() };
    store.select_latest(selections, &whole).await.unwrap()
}

fn only(key: &str, value: impl ToString) -> [Selection; 1] {
    let selector = Selector { key: key.into(), value: value.to_string() };
    [Selection::parse(vec![selector], &<_>::default(), jiff::Timestamp::now()).unwrap()]
}

#[tokio::test]
async fn runs_come_back_whole_and_in_order() {
    let runs: Vec<_> =
        (0..620).rev().map(|n| run(&format!("d{}", n % 7), &n.to_string(), "580")).collect();
    on_both(&runs, async |store| {
        assert_eq!(store.runs(&Scope::All).await.unwrap(), runs);
        let devices = store.devices().await.unwrap();
        assert_eq!((devices.len(), devices[0].runs, devices[0].last_run.as_str()), (7, 89, "0"));
    })
    .await;
}

#[tokio::test]
async fn every_number_of_a_run_comes_back_to_its_last_bit() {
    let recorded = include_str!("../../../crates/analysis/tests/recorded/suite.jsonl").lines();
    let mut runs: Vec<Run> = recorded.map(|line| serde_json::from_str(line).unwrap()).collect();
    let numbers = [0.0, 5e-324, 1e-300, 0.1, 1.0, 1.0 + f64::EPSILON, 1.3e9 + 0.7, 1e300, f64::MAX];
    let mut random = fastrand::Rng::with_seed(1);
    runs.extend((0..40).map(|sequence| {
        let mut run = simulated::run(0, sequence);
        for measurement in &mut run.measurements {
            let [value, q1, q3, peak, clock] = [(); 5].map(|()| random.choice(numbers).unwrap());
            measurement.outcome = Outcome::Ok(Estimate {
                value,
                samples: random.bool().then(|| random.u32(1..)),
                quartiles: random.bool().then_some(Quartiles { q1, q3 }),
                peak: random.bool().then_some(peak),
                clock: random.bool().then_some(clock),
            });
        }
        run
    }));
    on_both(&runs, async |store| assert!(store.runs(&Scope::All).await.unwrap() == runs)).await;
}

#[tokio::test]
async fn a_loaded_dataset_equals_one_built_from_the_runs() {
    let runs: Vec<_> = (0..620).map(|n| run("a", &n.to_string(), &(n / 2).to_string())).collect();
    on_both(&runs, async |store| {
        assert_same(&load(&store, &[Selection::default()]).await, &Dataset::from_iter(&runs));
    })
    .await;
}

/// PostgreSQL scans for most of the sets, and looks up a smaller part of them.
#[tokio::test]
async fn any_share_of_many_sets_of_facts_is_loaded_with_its_own_runs() {
    let runs: Vec<_> = (0..1300).map(|n| run("a", &n.to_string(), &n.to_string())).collect();
    on_both(&runs, async |store| {
        for after in [0, 400, 750] {
            let loaded = load(&store, &only("latest", 1300 - after)).await;
            assert_same(&loaded, &Dataset::from_iter(&runs[after..]));
        }
    })
    .await;
}

#[tokio::test]
async fn an_import_is_idempotent_and_all_or_nothing() {
    on_both(&[run("a", "1", "580")], async |store| {
        let again = [run("a", "1", "580"), run("b", "1", "580"), run("b", "1", "580")];
        assert_eq!(store.import(&again).await.unwrap(), Imported { new: 1, known: 2 });
        let error = store.import(&[run("c", "1", "580"), run("a", "1", "590")]).await.unwrap_err();
        assert!(error.to_string().starts_with("device a already has a run 1 with other content"));
        assert_eq!(store.runs(&Scope::All).await.unwrap(), again[..2]);
    })
    .await;
}

#[tokio::test]
async fn a_scope_reads_exactly_its_runs() {
    let tricky = "x\",\n  \"driver\": \"58";
    let runs =
        [run("a", "1", "58"), run("a", "2", "580"), run("b", "3", "58"), run("b", "4", tricky)];
    on_both(&runs, async |store| {
        let driver = |value: &str| Scope::Fact("driver".parse().unwrap(), value.into());
        let device = |name: &str| Scope::Device(name.parse().unwrap());
        assert_eq!(ids(&store, driver("58")).await, "13");
        assert_eq!(ids(&store, driver(tricky)).await, "4");
        assert_eq!(ids(&store, driver("5%")).await, "");
        assert_eq!(ids(&store, Scope::AllOf(vec![driver("58"), device("b")])).await, "3");
        let devices =
            |names: &[&str]| Scope::Devices(names.iter().flat_map(|name| name.parse()).collect());
        assert_eq!(ids(&store, devices(&["b", "c"])).await, "34");
        assert_eq!(ids(&store, devices(&[])).await, "");
        assert!(store.fact_names().await.unwrap().contains("driver"));
    })
    .await;
}

#[tokio::test]
async fn a_baseline_is_frozen() {
    let first = run("a", "1", "580");
    let members = [(first.device.clone(), first.id.clone())];
    on_both(&[first], async |store| {
        let (all, none) =
            (Selection::default(), Selection::literal([Selector::new("run", "none")]));
        assert_eq!(store.save_baseline("good", &all, IfTaken::Refuse).await.unwrap(), 1);
        assert_eq!(store.save_baseline("good", &none, IfTaken::Replace).await.unwrap(), 0);
        store.import(&[run("a", "2", "580")]).await.unwrap();
        assert!(matches!(
            store.save_baseline("good", &all, IfTaken::Refuse).await,
            Err(StoreError::BaselineExists { .. })
        ));
        assert_eq!(store.baseline("good").await.unwrap(), members);
        assert_eq!(store.baselines().await.unwrap()[0].runs, 1);
        let folder = tempfile::tempdir().unwrap();
        let backup = Store::open(&Location::Sqlite(folder.path().join("backup.db"))).await.unwrap();
        for _ in 0..2 {
            store.copy_to(&backup).await.unwrap();
            assert_eq!(backup.baseline("good").await.unwrap(), members);
        }
        store.delete_baseline("good").await.unwrap();
        assert!(matches!(store.baseline("good").await, Err(StoreError::NoBaseline { .. })));
    })
    .await;
}

/// A database as the first release wrote it: a delivered run, an imported one, a baseline, and a
/// message that claims wire version 2.
async fn golden(edit: &'static str) -> (Site, Result<Store, StoreError>) {
    let site = Site::on_sqlite();
    std::fs::write(&site.db, include_bytes!("../golden/schema-1.db")).unwrap();
    let database = sqlx::SqlitePool::connect(&format!("sqlite:{}", site.db)).await.unwrap();
    sqlx::raw_sql(edit).execute(&database).await.unwrap();
    database.close().await;
    let store = Store::open(&site.db.parse().unwrap()).await;
    (site, store)
}

#[tokio::test]
async fn the_first_schema_stays_readable_and_writable() {
    let (_site, store) = golden("").await;
    let store = store.unwrap();
    let runs = ["simulated", "imported"].map(|device| run(device, GOLDEN_ID, "580.178.04"));
    assert_eq!(store.runs(&Scope::All).await.unwrap(), runs);
    let dataset = load(&store, &only("gpu", "Simulated GPU")).await;
    assert_same(&dataset, &Dataset::from_iter(&runs));
    assert_eq!(store.baselines().await.unwrap()[0].runs, 1);
    assert_eq!(store.set_aside().await.unwrap().len(), 1);
    let more = [runs[0].clone(), run("simulated", "2", "590")];
    assert_eq!(store.import(&more).await.unwrap(), Imported { new: 1, known: 1 });
}

#[tokio::test]
async fn both_earlier_schemas_take_alerts() {
    let second = concat!(
        include_str!("../../src/store/db/schema/2.sql"),
        r#"UPDATE warpwatch_schema SET version = 2;
        INSERT INTO statuses VALUES ('gone', 1000, '{"state":"offline"}', 0, NULL, 86400)"#
    );
    for (edit, silent) in [("", 0), (second, 1)] {
        let (_site, store) = golden(edit).await;
        let store = store.unwrap();
        alerts::update(&store, &Policy::default()).await.unwrap();
        assert_eq!(store.alerts(Listing::Open).await.unwrap().len(), silent);
    }
}

#[tokio::test]
async fn a_fall_to_zero_is_named_and_a_quick_run_hides_no_failure_of_the_full_one() {
    let falls = (0..16).map(|sequence| {
        let mut run = simulated::run(0, sequence);
        if sequence >= 11 {
            run.measurements[0].outcome = Outcome::Ok(0.0.into());
        }
        run
    });
    let fails = (0..16).map(|sequence| {
        let mut run = simulated::run(1, sequence);
        if sequence % 2 == 1 {
            run.measurements.truncate(5);
        } else if sequence >= 10 {
            run.measurements[9].outcome = Outcome::Failed(Fault::new(Code::Crashed, "signal 11"));
        }
        run
    });
    on_both(&Vec::from_iter(falls.chain(fails)), async |store| {
        alerts::update(&store, &Policy::default()).await.unwrap();
        let mut raised = store.alerts(Listing::All).await.unwrap();
        raised.sort_by_key(|alert| alert.kind);
        assert_eq!(
            Vec::from_iter(raised.iter().map(|alert| &alert.summary)),
            [
                "gpu.simulated.0 fell to zero on simulated-0, with no version or setting changed",
                "gpu.simulated.9 newly fails on simulated-1, with no version or setting changed \
                 (crashed: signal 11)"
            ]
        );
    })
    .await;
}

#[tokio::test]
async fn imported_history_shows_its_alerts_and_a_copy_keeps_them() {
    // Device 0 slows at the upgrade, device 1 some runs later, and device 2 is always slow. Those
    // with one run fill a second batch.
    let history = |device| {
        (0..if device < 8 { 16 } else { 1 }).map(move |sequence| {
            let mut run = simulated::run(device, sequence);
            if [5, 11, 0].get(device).is_some_and(|&first| sequence >= first) {
                run.measurements[device].outcome = Outcome::Ok(0.5e9.into());
            }
            run
        })
    };
    on_both(&Vec::from_iter((0..55).flat_map(history)), async |store| {
        let (device, policy) = ("simulated-0".parse::<DeviceName>().unwrap(), Policy::default());
        alerts::update(&store, &policy).await.unwrap();
        let mut raised = store.alerts(Listing::All).await.unwrap();
        raised.sort_by_key(|alert| alert.kind);
        let found = raised.iter().map(|alert| format!("{} {}", alert.kind, alert.benchmarks[0]));
        let expected =
            ["regression gpu.simulated.0", "step gpu.simulated.1", "outlier gpu.simulated.2"];
        assert_eq!(Vec::from_iter(found), expected);

        let job = r#"{"id":"7f3a","suite":"quick","repeat":1,"expires_in":3600}"#;
        let job = serde_json::from_str(job).unwrap();
        store.add_job(&job, std::slice::from_ref(&device)).await.unwrap();
        store.note_statuses(&[(device, Some(Default::default()))]).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let backup = Store::open(&Location::Sqlite(folder.path().join("backup.db"))).await.unwrap();
        for alert in &raised[..2] {
            store.acknowledge(&alert.id).await.unwrap();
            store.copy_to(&backup).await.unwrap();
        }
        alerts::update(&backup, &policy).await.unwrap();
        backup.copy_to(&store).await.unwrap();
        let [kept, copied] = [store.alerts(Listing::All).await, backup.alerts(Listing::All).await];
        assert_eq!(kept.unwrap(), copied.unwrap());
        assert_eq!(backup.statuses().await.unwrap().len(), 1);
        assert_eq!(backup.assignments(&job.id).await.unwrap().len(), 1);
    })
    .await;
}

/// The summaries of all alerts, once a device has delivered this many runs, each changed in this way.
async fn alerts_after(runs: usize, change: impl Fn(usize, &mut Run)) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&Location::Sqlite(folder.path().join("alerts.db"))).await.unwrap();
    for sequence in 0..runs {
        let mut run = simulated::run(0, 5 + sequence);
        change(sequence, &mut run);
        store.import(&[run]).await.unwrap();
        alerts::update(&store, &Policy::default()).await.unwrap();
    }
    store.alerts(Listing::All).await.unwrap().into_iter().map(|alert| alert.summary).collect()
}

#[tokio::test]
async fn a_lucky_run_between_failures_raises_no_second_alert() {
    let alerts = alerts_after(15, |sequence, run| {
        if sequence > 5 && sequence != 10 {
            run.measurements[0].outcome = Fault::new(Code::Error, "broken").into();
        }
    })
    .await;
    assert_eq!(alerts.len(), 1, "{alerts:?}");
}

#[tokio::test]
async fn a_loss_too_large_for_a_number_does_not_stop_the_alerts() {
    let alerts = alerts_after(23, |sequence, run| {
        run.measurements[0].outcome =
            Outcome::Ok(if sequence < 14 { 1e-300 } else { 1e300 }.into());
        run.measurements[0].better = Better::Lower;
    })
    .await;
    assert!(alerts[0].contains("worse by a factor of over a million"), "{alerts:?}");
}

#[tokio::test]
async fn an_imported_run_from_the_future_does_not_stop_the_alerts() {
    let alerts = alerts_after(50, |sequence, run| {
        run.sequence = None;
        match sequence {
            0 => run.time = "9000-01-01T00:00:00Z".parse().ok(),
            44.. => run.measurements[0].outcome = Outcome::Ok(0.5e9.into()),
            _ => {}
        }
    })
    .await;
    assert!(alerts[0].contains("worse by 50%"), "{alerts:?}");
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let (_site, store) = golden("UPDATE warpwatch_schema SET version = 1000").await;
    assert!(matches!(store, Err(StoreError::NewerSchema { found: 1000, .. })));
}

/// There is only one wire version yet, so the row is that of a release which could not read it.
#[tokio::test]
async fn a_message_of_a_newer_version_is_read_after_an_upgrade() {
    let too_new_then =
        "INSERT INTO set_aside SELECT 1, 5000, 'warpwatch/v1/devices/late/up/result',
        1, 'too new', payload FROM payloads WHERE number = 1";
    let (site, store) = golden(too_new_then).await;
    site.serve("").process.logged("read 1 messages that an earlier release had set aside");
    let store = store.unwrap();
    let late = Scope::Device("late".parse().unwrap());
    assert_eq!(store.runs(&late).await.unwrap(), [run("late", GOLDEN_ID, "580.178.04")]);
    assert_eq!(store.devices().await.unwrap()[1].last_received.as_second(), 5);
    assert_eq!(store.set_aside().await.unwrap().len(), 1);
}

#[tokio::test]
async fn several_collectors_can_create_one_postgres_schema_at_once() {
    let Some(server) = servers_are_installed().then(Postgres::start) else { return };
    let location = server.url().parse().unwrap();
    for store in futures_util::future::join_all((0..8).map(|_| Store::open(&location))).await {
        assert_eq!(store.unwrap().arrivals().await.unwrap(), 0);
    }
}

#[test]
fn several_processes_can_create_one_database_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let start = |_| {
        std::process::Command::new(env!("CARGO_BIN_EXE_warpwatch-collector"))
            .args(["devices", "--json"])
            .env("XDG_DATA_HOME", folder.path())
            .env_remove("WARPWATCH_DB")
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap()
    };
    for child in (0..8).map(start).collect::<Vec<_>>() {
        assert_eq!(child.wait_with_output().unwrap().stdout, b"{\"devices\":[]}\n");
    }
    assert!(folder.path().join("warpwatch/collector.db").is_file());
}
