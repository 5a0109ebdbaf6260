//! How reports and alerts speak of a device with several GPUs. The runs are simulated.

use serde_json::json;
use warpwatch_protocol::Run;
use warpwatch_tests::{Site, wait_until};

/// The large size always fails.
fn run(number: u32, gpu: &str, driver: &str, seconds: f64) -> Run {
    let value = seconds * (1.0 + 0.001 * f64::from(number % 3));
    let run = json!({
        "device": "desk", "id": format!("r{number}"),
        "time": jiff::Timestamp::from_second(1_767_225_600 + 60 * i64::from(number)).unwrap(),
        "facts": { "simulated": "true", "gpu": "A", "gpu_uuid": gpu, "driver": driver },
        "measurements": [
            { "benchmark": "gemm", "size": "small", "unit": "s", "value": value },
            { "benchmark": "gemm", "size": "large", "unit": "s", "status": "failed", "code": "error", "reason": "simulated" },
        ],
    });
    serde_json::from_value(run).unwrap()
}

#[test]
fn a_host_s_two_gpus_are_counted_as_gpus() {
    let site = Site::on_sqlite();
    site.import((0..24).map(|number| match (number % 2, number < 12) {
        (0, true) => run(number, "GPU-first", "1", 1.0),
        (0, false) => run(number, "GPU-first", "2", 2.0),
        (_, true) => run(number, "GPU-second", "1", 1.0),
        (_, false) => run(number, "GPU-second", "2", 1.0),
    }));
    let compared = site.run("compare --base driver=1 --head driver=2").exits(1).stdout;
    let compared = Vec::from_iter(compared.split_whitespace()).join(" ");
    for words in ["12 runs on 2 GPUs", "on 1 of 2 GPUs", "failing on both sides: gemm (size large)"]
    {
        assert!(compared.contains(words), "{words}: {compared}");
    }
    assert!(!compared.contains("2 devices"), "{compared}");
    assert!(site.run("changes").stdout.contains("24 runs of 2 GPUs"));
}

#[test]
fn an_alert_names_its_gpu_once_another_has_come_and_closes_in_the_end() {
    let site = Site::on_sqlite();
    let _collector = site.serve("");
    let comes_to = |state: &str, words: &str| {
        wait_until(words, || {
            let alert = &site.run("alerts --all --json").json()["alerts"][0];
            alert["state"] == state
                && alert["summary"].as_str().is_some_and(|all| all.contains(words))
        });
    };
    site.import((0..10).map(|number| run(number, "GPU-old", "1", 1.0)));
    site.import((10..15).map(|number| run(number, "GPU-old", "2", 2.0)));
    comes_to("raised", "on desk after");
    site.import([run(15, "GPU-new", "2", 1.0)]);
    comes_to("raised", "on desk (GPU-old) after");
    site.import((16..95).map(|number| run(number, "GPU-new", "2", 1.0)));
    comes_to("closed", "on desk (GPU-old) after");
}
