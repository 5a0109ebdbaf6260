//! What reports and alerts say of a fleet with several kinds of hardware, and after edits. The runs are simulated.

use serde_json::{Value, json};
use warpwatch_protocol::Run;
use warpwatch_tests::{Site, wait_until};

/// Six runs under one driver.
fn runs(device: &str, gpu: &str, driver: u32, seconds: f64) -> Vec<Run> {
    let run = |number: u32| {
        let run = json!({
            "device": device, "id": format!("r{driver}-{number}"),
            "time": jiff::Timestamp::from_second(1_767_225_600 + i64::from(600 * driver + number)).unwrap(),
            "facts": { "simulated": "true", "gpu": gpu, "driver": driver.to_string() },
            "measurements": [{ "benchmark": "detect", "unit": "s", "value": seconds * (1.0 + 0.001 * f64::from(number % 3)) }],
        });
        serde_json::from_value(run).unwrap()
    };
    (0..6).map(run).collect()
}

fn upgraded(device: &str, gpu: &str, slowdown: f64) -> Vec<Run> {
    [runs(device, gpu, 1, 1.0), runs(device, gpu, 2, slowdown)].concat()
}

#[test]
fn the_headline_counts_a_loss_on_every_kind_of_hardware() {
    let site = Site::on_sqlite();
    site.import(
        [
            upgraded("a", "A", 1.5),
            upgraded("b", "B", 1.3),
            upgraded("c", "C", 1.2),
            upgraded("d", "D", 1.0),
        ]
        .concat(),
    );
    let compared = site.run("compare --base driver=1 --head driver=2").exits(1);
    compared.says("detect slowed by 50% on 1 of 4 devices (a)");
    compared.says("On other hardware it slowed by up to 30% on 2 of 4 devices (b and c).");
}

#[test]
fn advice_is_about_the_hardware_that_lacks_runs() {
    let site = Site::on_sqlite();
    site.import(
        [runs("old", "A", 1, 1.0), runs("new", "A", 2, 1.3), upgraded("b", "B", 1.0)].concat(),
    );
    let compared = site.run("compare --base driver=1 --head driver=2").exits(3);
    compared.says("On A, the sides ran on different devices");
    compared.says("run driver=2 on old, or driver=1 on new");
    site.run("explain --by driver").says("always moved together for detect on A.");
}

#[test]
fn edits_and_their_undos_say_what_they_did() {
    let site = Site::on_sqlite();
    site.import(upgraded("a", "A", 1.5));
    let collector = site.serve("");
    let alert = || -> Value { site.run("alerts --all --json").json()["alerts"][0].clone() };
    wait_until("it is raised", || alert()["diagnosis"].is_string());
    let raised = alert();
    site.run("label driver=3 --where driver=2 --yes").success();
    assert_eq!(alert()["diagnosis"], Value::Null);
    site.run("label --undo --where device=a").says("label in 6 runs");
    assert_eq!(alert()["diagnosis"], raised["diagnosis"]);

    site.run("ignore --where driver=2").success();
    site.run("compare --base driver=1 --head driver=2")
        .exits(2)
        .says("`ignore --undo` brings them back");
    assert!(collector.get("/device?name=a", &[]).1.contains("latest run that is not ignored"));
    wait_until("it is closed", || alert()["state"] == "closed");
    assert!(
        alert()["summary"].as_str().unwrap().ends_with("An edit or a retirement closed this alert")
    );
    site.run("ignore --undo --where device=a").says("judge 6 runs");
    wait_until("it is open again", || alert()["summary"] == raised["summary"]);
    site.run("ignore --undo --where device=a").exits(0).says("changes none");
}
