//! The Paste page, and stored pastes.

use std::fs;

use serde_json::json;
use warpwatch_tests::{Browser, Site, binary, run};

use super::{QUIET, fill, lacks, on_both, shows};

fn is_above_the_fold(browser: &Browser, selector: &str) -> bool {
    let rectangle = format!("document.querySelector({}).getBoundingClientRect()", json!(selector));
    browser.evaluate(&format!("(at => at.top >= -1 && at.top < innerHeight - 40)({rectangle})"))
        == true
}

#[test]
fn a_paste_gives_a_report_and_is_stored_only_when_it_is_named() {
    on_both(|browser, site| {
        let collector = site.serve("");
        let profile = include_str!("../../../../crates/formats/tests/samples/nvprof-fenced.md")
            .replace("settle_sand", "<b>settle");
        let (before, after) = profile.split_once("After:").unwrap();
        let stored = || site.run("export --format jsonl").success().lines().count();

        browser.open(&collector.url("/paste"));
        fill(browser, "before", "It got slower.");
        browser.follow("button.main");
        shows(browser, "main", &["The format is none of"]);
        drop(browser.console());

        fill(browser, "before", before);
        fs::write(site.path("after.txt"), after).unwrap();
        browser.press("[type=file][name=after]", site.path("after.txt").to_str().unwrap());
        browser.follow("button.main");
        shows(
            browser,
            "#verdict",
            &["Inconclusive", "Unconfirmed", "<b>settle(int*, int, int) slowed by 27%"],
        );
        shows(browser, ".time-lost li", &["750.0 us became 950.0 us a call", "100%"]);
        assert_eq!((browser.count("main b"), stored()), (0, 0));

        fill(browser, "name", "sand");
        browser.follow("button.main");
        browser.follow(".actions a");
        shows(browser, "#verdict", &["paste=sand", "slowed by 27%"]);
        assert_eq!((stored(), browser.console()), (2, QUIET.into()));
    });
}

#[test]
fn a_paste_with_three_sides_is_listed_and_two_can_be_chosen() {
    let site = Site::on_sqlite();
    let collector = site.serve("");
    let table = ("before", include_str!("../../../../crates/formats/tests/samples/wide-table.md"));
    let (status, page) = collector.paste(&[table]);
    assert!(status == 400 && page.contains("3: line 1"), "{page}");
    let (status, page) = collector.paste(&[table, ("sides", "1:3")]);
    assert!(status == 200 && page.contains("cuda went from 11.8 to 12.4"), "{page}");
}

#[test]
fn a_stored_paste_is_confirmed_and_listed_and_keeps_its_options() {
    on_both(|browser, site| {
        let collector = site.serve("");
        browser.become_a_phone(360);
        browser.open(&collector.url("/paste"));
        fill(browser, "before", "It got slower.");
        browser.follow("button.main");
        assert!(is_above_the_fold(browser, ".mistake"));
        fs::write(site.path("photo"), [0, 159, 146, 150, 0, 0, 1]).unwrap();
        browser.press("[type=file][name=after]", site.path("photo").to_str().unwrap());
        browser.follow("button.main");
        assert!(is_above_the_fold(browser, ".mistake"));
        assert_eq!(browser.evaluate("document.querySelector('textarea').value"), "It got slower.");

        let table = |gpu: &str, seconds: u32| {
            let rows = (0..5).map(|run| format!("{gpu}-{run},{gpu},infer,{seconds}.0{run},s\n"));
            format!("run,gpu,benchmark,value,unit\n{}", String::from_iter(rows))
        };
        fill(browser, "before", &table("T4", 1));
        fill(browser, "after", &table("L4", 2));
        fill(browser, "name", "two cards");
        browser.click("[name=anyway]");
        browser.follow("button.main");
        assert!(is_above_the_fold(browser, "#stored"));
        shows(browser, "#verdict", &["the refusal was overridden"]);
        let verdict = browser.text("#verdict h2") + &browser.text(".diagnosis");
        let other = [("before", &*table("A2", 3)), ("after", &table("A2", 4)), ("name", "other")];
        assert_eq!(collector.paste(&other).0, 200);

        browser.follow("nav a[href='/paste']");
        shows(browser, "#pastes", &["two cards", "other", "10 runs"]);
        browser.follow("#pastes a[href*=cards]");
        assert_eq!(browser.text("#verdict h2") + &browser.text(".diagnosis"), verdict);
        browser.follow(".actions a");
        shows(browser, "#verdict", &["paste=two cards", "the refusal was overridden"]);
        browser.follow("nav a[href='/compare']");
        assert_eq!(browser.count("main a[href*=paste], main option[value*=paste]"), 0);

        site.run("delete --where paste=other --yes").success();
        browser.open(&collector.url("/paste"));
        lacks(browser, "#pastes", &["other"]);
        assert_eq!(collector.get("/paste?name=other", &[]).0, 404);
    });
}

#[test]
fn the_label_that_names_the_sides_is_never_a_cause() {
    on_both(|browser, site| {
        let collector = site.serve("");
        let table = |side: &str, commit: &str, seconds: u32| {
            let row = |run| format!("{side}{run},{side},{commit},infer,{seconds}.0{run},s\n");
            format!("run,side,commit,benchmark,value,unit\n{}", String::from_iter((0..5).map(row)))
        };
        for (name, commit, cause) in [
            ("same", "a1", "which is unexplained"),
            ("other", "b2", "because commit went from a1 to b2."),
        ] {
            browser.open(&collector.url("/paste"));
            fill(browser, "before", &table("base", "a1", 1));
            fill(browser, "after", &table("head", commit, 2));
            fill(browser, "name", name);
            for step in ["button.main", "#stored a", ".actions a"] {
                browser.follow(step);
                shows(browser, ".diagnosis", &[cause]);
                lacks(browser, "main", &["side went"]);
            }
        }
        let sides = "--base paste=same side=before --head paste=same side=after";
        let anonymous = site.run(&format!("report --anonymise {sides}")).success();
        assert!(anonymous.contains("which is unexplained"), "{anonymous}");
    });
}

#[test]
fn the_runs_that_ab_keeps_name_its_function_when_they_are_pasted_or_imported() {
    let folder = Site::on_sqlite();
    let app = "import sys, time\ndef find_stop():\n    time.sleep(float(sys.argv[1]))\ntime.sleep(0.2)\nfind_stop()\n";
    fs::write(folder.path("app.py"), app).unwrap();
    let mut ab = binary("warpwatch");
    ab.args([
        "ab",
        "python3 app.py 0",
        "python3 app.py 0.6",
        "--json",
        "--keep-runs",
        "kept.jsonl",
    ]);
    let lost = run(ab.current_dir(folder.path(""))).exits(1).report()["time_lost"][0].clone();
    assert_eq!(lost["location"], "app.py:3");
    let mut kept = fs::read_to_string(folder.path("kept.jsonl")).unwrap();
    // A package changed too, and only the stacks show that the time is not lost in it.
    for (side, version) in [("base", "1.26"), ("head", "2.0")] {
        let label = format!(r#""side":"{side}""#);
        kept = kept.replace(&label, &format!(r#"{label},"app.command.python:numpy":"{version}""#));
    }
    fs::write(folder.path("kept.jsonl"), &kept).unwrap();
    let of_side = |side: &str| {
        let label = format!(r#""side":"{side}""#);
        Vec::from_iter(kept.lines().filter(|line| line.contains(&label))).join("\n")
    };

    on_both(|browser, site| {
        run(site.command("import").arg(folder.path("kept.jsonl"))).success();
        let collector = site.serve("");
        let names_it = || {
            shows(browser, ".time-lost li", &["find_stop (app.py:3)"]);
            assert!(browser.count(".time-lost svg .most") > 0, "the flame graph marks the loss");
        };
        browser.open(&collector.url("/paste"));
        fill(browser, "before", &of_side("base"));
        fill(browser, "after", &of_side("head"));
        fill(browser, "name", "kept");
        for step in ["button.main", "#stored a", ".actions a"] {
            browser.follow(step);
            names_it();
        }
        let sides = "base=side=base&head=side=head";
        browser.open(&collector.url(&format!("/compare?{sides}")));
        names_it();
        let (_, anonymous) = collector.get(&format!("/report?{sides}&anonymise=true"), &[]);
        assert!(anonymous.contains("functions, and the time that they lost"));
        assert!(anonymous.contains("numpy") && !anonymous.contains("most likely"), "{anonymous}");
        assert!(!anonymous.contains("find_stop") && !anonymous.contains("app.py"));

        let report = site.run("compare --json --base side=base --head side=head").report();
        for field in ["head", "location", "description"] {
            assert_eq!(report["time_lost"][0][field], lost[field]);
        }
        browser.open(&collector.url("/"));
        browser.follow("#devices a[href^='/run']");
        shows(browser, "#stacks", &["the host's stacks"]);
        assert_eq!(browser.console(), QUIET);
    });
}

#[test]
fn a_missing_unit_can_be_given_on_the_page_and_to_import() {
    on_both(|browser, site| {
        let collector = site.serve("");
        let table = "| model | CUDA 11.8 | CUDA 12.4 |\n|--|--|--|\n| pond | 40 | 30 |\n";
        browser.open(&collector.url("/paste"));
        fill(browser, "before", table);
        browser.follow("button.main");
        shows(browser, "main", &["the field Unit"]);
        drop(browser.console());
        fill(browser, "unit", "ms");
        browser.follow("button.main");
        shows(browser, "main", &["40.00 ms", "30.00 ms"]);

        fs::write(site.path("table.md"), table).unwrap();
        site.run("import table.md --unit ms").success();
        assert!(site.run("export --format csv").success().contains(",0.04,"));
    });
}
