//! From canaries to a gate. The runs are simulated.

use std::fs;

use serde_json::{Value, json};
use warpwatch_protocol::{Measurement, Outcome, Run, Unit, fact};
use warpwatch_tests::{Postgres, Site, servers_are_installed, simulated, wait_until};

/// Five runs with driver 1, and then five with driver 2 that take this factor of the time.
fn runs(device: usize, ring: &str, factor: f64) -> Vec<Run> {
    let run = |sequence| {
        let time = (1.0 + 0.001 * (sequence % 3) as f64) * if sequence < 5 { 1.0 } else { factor };
        let mut run = simulated::run(device, sequence);
        run.facts.insert("ring".parse().unwrap(), ring.into());
        run.measurements = vec![Measurement::new(
            "app.a".parse().unwrap(),
            Unit::Seconds,
            Outcome::Ok(time.into()),
        )];
        run
    };
    (0..10).map(run).collect()
}

#[test]
fn canaries_that_never_came_back_hold_the_gate() {
    let postgres = servers_are_installed().then(Postgres::start);
    for site in [Site::on_sqlite()].into_iter().chain(postgres.iter().map(Site::on_postgres)) {
        let canary = |device| runs(device, "canary", 1.0);
        site.import((0..7).flat_map(canary));
        site.import((7..10).flat_map(|device| canary(device).into_iter().take(5)));
        site.import(runs(10, "rest", 1.0).into_iter().take(5));
        let compare = |ring| {
            site.run(&format!(
                "compare --json --base driver=1 --head driver=2 --expect-where {ring}"
            ))
        };
        let collector = site.serve("");
        let gate = "/api/v1/gate?base=driver=1&head=driver=2&expect_where=ring=canary";
        let statuses = || {
            ["GET", "POST"]
                .map(|verb| collector.ask(&format!("{verb} {gate}"), &[])[9..12].to_owned())
        };

        let held: Value = serde_json::from_str(&compare("ring=canary").exits(3).stdout).unwrap();
        assert_eq!(held["unreported"], json!(["simulated-7", "simulated-8", "simulated-9"]));
        assert_eq!(serde_json::from_str::<Value>(&collector.get(gate, &[]).1).unwrap(), held);
        assert_eq!(statuses(), ["409"; 2]);
        for slip in ["ring=canery", "ring=canary ring=rst", "rnig=canary"] {
            compare(slip).exits(2);
        }
        for slip in [gate.replace('_', "-"), gate.replace("ring=canary", "")] {
            assert_eq!(collector.get(&slip, &[]).0, 400);
        }
        let page = collector.get(&gate.replace("/api/v1/gate", "/compare"), &[]).1;
        assert!(page.contains(r#"name="expect_where""#) && page.contains("simulated-9"), "{page}");

        site.import((7..10).flat_map(canary));
        compare("ring=canary").exits(0);
        assert_eq!(statuses(), ["200"; 2]);

        site.import(runs(10, "rest", 1.5));
        assert_eq!(statuses(), ["409"; 2]);
    }
}

#[test]
fn a_pass_counts_the_devices_that_have_been_silent_since_the_roll_out_began() {
    let postgres = servers_are_installed().then(Postgres::start);
    for site in [Site::on_sqlite()].into_iter().chain(postgres.iter().map(Site::on_postgres)) {
        site.import((0..7).flat_map(|device| runs(device, "canary", 1.0)));
        site.import((7..11).flat_map(|device| runs(device, "canary", 1.0).into_iter().take(5)));
        site.run("retire simulated-10").success();
        // This one goes on with the old driver.
        site.import(runs(11, "rest", 1.0).into_iter().map(|mut run| {
            run.facts.insert(fact::DRIVER.clone(), "1".into());
            run
        }));
        let report = site.run("compare --json --base driver=1 --head driver=2").json();
        assert_eq!(report["silent"], json!(["simulated-7", "simulated-8", "simulated-9"]));
        assert!(
            report["headline"].as_str().unwrap().contains("3 devices have been silent"),
            "{report}"
        );
        let gate = site.serve("").get("/api/v1/gate?base=driver=1&head=driver=2", &[]).1;
        assert_eq!(serde_json::from_str::<Value>(&gate).unwrap(), report);
        let page = site.run("report --anonymise --base driver=1 --head driver=2").success();
        assert!(page.contains("3 devices have been silent") && !page.contains("simulated-7"));
    }
}

/// Runs of a board with this serial under the name of device 0, as a Jetson gives them: with the same id of its GPU.
fn as_device_0(board: usize, factor: f64) -> impl Iterator<Item = Run> {
    runs(board, "canary", factor).into_iter().map(move |mut run| {
        run.device = simulated::device_name(0).parse().unwrap();
        run.facts.insert(fact::SERIAL.clone(), format!("142132{board}"));
        run.facts.insert(fact::GPU_UUID.clone(), "GPU-of-every-nano".into());
        run
    })
}

#[test]
fn boards_that_share_a_name_are_told_apart_and_raise_an_alert() {
    let postgres = servers_are_installed().then(Postgres::start);
    for site in [Site::on_sqlite()].into_iter().chain(postgres.iter().map(Site::on_postgres)) {
        // Together they would seem unchanged.
        site.import(
            as_device_0(1, 0.5).zip(as_device_0(2, 2.0)).flat_map(|(one, other)| [one, other]),
        );
        let compared = site.run("compare --base driver=1 --head driver=2").exits(1);
        compared.says("1 of 2 boards (simulated-0 (serial 1421322))");
        let duplicates = || {
            let mut alerts = site.run("alerts --json").json()["alerts"].as_array().unwrap().clone();
            alerts.retain(|alert| alert["kind"] == "duplicate");
            Vec::from_iter(alerts.iter().map(|alert| alert["summary"].to_string()))
        };
        let collector = site.serve("");
        wait_until("the alert is raised", || !duplicates().is_empty());
        let [summary] = &duplicates()[..] else { panic!("{:?}", duplicates()) };
        assert!(
            summary.contains("as simulated-0, with the serials 1421321 and 1421322"),
            "{summary}"
        );
        let page = collector.get("/device?name=simulated-0", &[]).1;
        assert!(page.contains("serial 1421321") && page.contains("serial 1421322"), "{page}");
        assert!(collector.get("/alerts", &[]).1.contains("Several boards report"));

        site.run("rename simulated-0 second --where serial=1421322 --yes").success();
        wait_until("the alert is closed", || duplicates().is_empty());
    }
}

#[test]
fn each_board_that_shares_an_expected_name_must_run_the_head() {
    let site = Site::on_sqlite();
    site.import(
        as_device_0(1, 1.0)
            .chain(as_device_0(2, 1.0).take(5))
            .map(|run| Run { sequence: None, ..run }),
    );
    let compare = "compare --base driver=1 --head driver=2";
    site.run(compare).exits(0).says("simulated-0 (serial 1421322)");
    site.run(&format!("{compare} --expect simulated-0")).exits(3);
}

#[test]
fn a_board_that_replaces_another_raises_no_alert_and_is_not_taken_for_it() {
    let site = Site::on_sqlite();
    site.import(as_device_0(1, 1.0).take(5).chain(as_device_0(2, 1.5).skip(5)));
    // Runs are reviewed in the order of their arrival, so this one's alert comes last.
    site.import(runs(3, "canary", 2.0));
    let _collector = site.serve("");
    let alerts = || site.run("alerts --json").json()["alerts"].as_array().unwrap().clone();
    wait_until("the runs are reviewed", || !alerts().is_empty());
    assert_eq!(
        Vec::from_iter(alerts().iter().map(|alert| &alert["devices"])),
        [&json!(["simulated-3"])]
    );
    site.run("compare --base driver=1 device!=simulated-3 --head driver=2 device!=simulated-3")
        .exits(3)
        .says("different devices");
}

#[test]
fn a_tool_without_headers_gives_the_token_as_its_password() {
    let site = Site::on_sqlite();
    site.import(runs(0, "canary", 1.0));
    fs::write(site.path("token"), "open:sesame").unwrap();
    let collector = site.serve("--http-token-file token");
    // These are any:open:sesame, any:barley, sesame, and no Base64.
    for (basic, status) in
        [("YW55Om9wZW46c2VzYW1l", 200), ("YW55OmJhcmxleQ==", 401), ("c2VzYW1l", 401), ("?", 401)]
    {
        let header = format!("Authorization: Basic {basic}");
        assert_eq!(collector.get("/api/v1/gate?base=driver=1&head=driver=2", &[&header]).0, status);
    }
}

#[test]
fn several_devices_are_enrolled_at_once_or_none() {
    let site = Site::on_sqlite();
    site.run("enroll a b --out bundles").success();
    let key = |name| fs::read(site.path(&format!("bundles/{name}/key.pem"))).unwrap();
    assert_ne!(key("a"), key("b"));
    site.run("enroll c b").exits(2).says("b is enrolled already");
    site.run("enroll c d c").exits(2).says("c is named twice");
    assert!(!site.path("c").exists());
    site.run("enroll c d").success();
    assert!(site.path("c/cert.pem").exists() && site.path("d/cert.pem").exists());
}
