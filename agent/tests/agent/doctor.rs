//! `doctor` names each problem and its remedy.

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use serde_json::Value;
use tokio::net::TcpSocket;

use crate::{board::on_board, support::*};

fn doctor(agent: &Agent, flags: &str) -> Value {
    serde_json::from_str(&agent.call(format!("doctor --json {flags}").trim()).exits(0).stdout)
        .unwrap()
}

/// Those of one code, each with its remedy. The libraries of this machine are no part of a test.
fn problems(report: &Value, code: &str) -> String {
    let all = report["problems"].as_array().unwrap().iter();
    let found = all.filter(|problem| problem["code"] == code);
    found.map(|one| format!("{} {}\n", one["problem"], one["remedy"])).collect()
}

#[track_caller]
fn assert_problem(report: &Value, code: &str, words: &[&str]) {
    let text = problems(report, code);
    assert!(words.iter().all(|word| text.contains(word)), "{:#}", report["problems"]);
}

#[test]
fn a_sound_board_shows_its_facts_and_sensors() {
    let agent = on_board("nano").with("WARPWATCH_SYSROOT", "");
    let report = doctor(&agent, "--sysroot root");
    assert_eq!([&report["facts"]["l4t"], &report["facts"]["gpu_arch"]], ["32.7.1", "5.3"]);
    assert_eq!(report["sensors"]["gpu_temperature"]["mean"], 39.0);
    assert!(report["facts"].get("kernel").is_none(), "the host's kernel passed for the board's");
    let mut codes =
        report["problems"].as_array().unwrap().iter().map(|one| one["code"].to_string());
    assert!(codes.all(|code| code.contains("library")), "{report:#}");

    let text = agent.call("doctor --sysroot root").exits(0).stdout;
    assert!(text.contains("power_mode") && text.contains("5.040 V"), "{text}");
    assert!(!agent.path("warpwatch").exists(), "it made a state folder");
    assert!(agent.call("doctor --sysroot absent").exits(2).stderr.contains("--sysroot absent"));
}

#[test]
fn a_user_outside_video_is_told_how_to_join() {
    let agent = on_board("nano").with("STAND_IN_INIT", "100");
    agent.write("root/etc/group", "videographers:x:4:\nvideo:x:44:me\n");
    let report = |user: u32, groups: &str| {
        let status = format!("Uid:\t{user}\t{user}\nGid:\t1000\t1000\nGroups:\t{groups}\n");
        agent.write("root/proc/self/status", &status);
        doctor(&agent, "")
    };
    let outside = report(1000, "4 440");
    assert_problem(&outside, "not_in_group", &["usermod -aG video"]);
    assert_problem(&outside, "no_gpu", &["CUDA_ERROR_NO_DEVICE"]);
    assert_eq!(problems(&report(1000, "4 44"), "not_in_group"), "");
    assert_eq!(problems(&report(0, ""), "not_in_group"), "");
}

#[test]
fn a_driver_that_differs_from_its_libraries_needs_a_reboot() {
    let with_module = |version: &str, init: &str| {
        let agent = Agent::new().with("STAND_IN_INIT", init);
        let text = format!("NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}  Thu Feb 22");
        agent.write("root/proc/driver/nvidia/version", &text);
        doctor(&agent, "--sysroot root")
    };
    assert_problem(
        &with_module("550.54.14", "803"),
        "driver_mismatch",
        &["803", "550.54.14", "Reboot"],
    );
    assert_problem(&with_module("550.54.14", "0"), "driver_mismatch", &["440.33.01", "550.54.14"]);
    assert_eq!(problems(&with_module("440.33.01", "0"), "driver_mismatch"), "");
}

#[test]
fn a_library_that_does_not_load_is_named() {
    let agent = Agent::new();
    agent.write("libcudnn.so", "not a library");
    agent.write("agent.toml", "[suite.libraries]\ncudnn = 'libcudnn.so'");
    let report = doctor(&agent, "--config agent.toml");
    assert_problem(&report, "library_fault", &["libcudnn.so", "CUDA 10.2 or earlier"]);
}

#[test]
fn a_hung_driver_or_nvml_is_a_problem_and_the_rest_is_shown() {
    for (fault, flags, code, words) in [
        ("hang:cuInit", "--timeout 5", "driver_fault", "no result within 5 s"),
        ("hang:nvmlInit", "--timeout 6", "sensor_unreadable", "does not answer"),
    ] {
        let agent = on_board("orin").with("STAND_IN_FAULT", fault);
        let report = doctor(&agent, flags);
        assert_problem(&report, code, &[words, "dmesg"]);
        assert_eq!(report["facts"]["emc_clock"], "2133 MHz");
        wait_until_ended(&agent.processes_in("hung"));
    }
}

#[test]
fn unreadable_sensors_and_a_weak_supply_are_problems() {
    let agent = on_board("xavier");
    fs::remove_dir_all(agent.path("root/sys/kernel/debug")).unwrap();
    agent.write("root/sys/class/thermal/thermal_zone1/temp", "hot");
    agent.write("root/sys/class/hwmon/hwmon1/oc2_irq_cnt", "12");
    agent.write("root/sys/bus/i2c/drivers/ina3221/1-0041/hwmon/hwmon4/in3_input", "4500");
    agent.write("root/sys/class/thermal/cooling_device0/cur_state", "1");
    let report = doctor(&agent, "");
    assert_problem(&report, "sensor_unreadable", &["emc/rate", "debugfs", "thermal_zone1/temp"]);
    assert_problem(&report, "power_supply", &["started: 12", "voltage is too low", "cable"]);
    assert_problem(&report, "throttled", &["CPU temperature", "fan"]);
}

#[test]
fn a_broker_that_is_silent_or_gone_is_unreachable() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // Bound and not listening, so that the port stays ours and refuses.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for (address, words) in
        [(silent.local_addr(), "does not answer"), (closed.local_addr(), "refused")]
    {
        let (agent, url) = (Agent::new(), format!("mqtt://{}", address.unwrap()));
        agent.write("agent.toml", &format!("broker = '{url}'"));
        let report = doctor(&agent, "--config agent.toml --wait 3");
        assert_problem(&report, "broker_unreachable", &[&url, words, "--mqtt-listen"]);
    }
}

/// A broker with no collector behind it, which answers a subscription and a message with these
/// codes of MQTT 5. Gives the report, and the message if one came.
fn doctor_at_broker(agent: &Agent, subscribed: u8, published: u8) -> (Value, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!("--device a --wait 5 --broker mqtt://{}", listener.local_addr().unwrap());
    let broker = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        let mut packet = [0; 8192];
        let mut length = 0;
        // CONNACK, SUBACK and PUBACK. Each packet waits for the answer to the one before.
        for answer in
            [&[0x20, 3, 0, 0, 0][..], &[0x90, 4, 0, 1, 0, subscribed], &[0x40, 3, 0, 2, published]]
        {
            length = stream.read(&mut packet).unwrap();
            let _ = stream.write_all(answer);
        }
        let _ = stream.read_to_end(&mut Vec::new());
        String::from_utf8_lossy(&packet[..length]).into_owned()
    });
    (doctor(agent, &flags), broker.join().unwrap())
}

#[test]
fn a_collector_that_does_not_answer_is_found_without_a_made_up_result() {
    const NO_SUBSCRIBER: u8 = 0x10;
    const NOT_AUTHORIZED: u8 = 0x87;
    let agent = Agent::new();
    let (report, _) = doctor_at_broker(&agent, NOT_AUTHORIZED, 0);
    assert_problem(&report, "broker_refuses", &["enroll"]);
    let (report, message) = doctor_at_broker(&agent, 1, NO_SUBSCRIBER);
    assert_problem(&report, "collector_silent", &["no collector listening", "serve"]);
    assert!(!message.contains("up/result"), "{message}");
    // A frozen collector is still subscribed.
    let (report, _) = doctor_at_broker(&agent, 1, 0);
    assert!(report["notes"].to_string().contains("stores them was not checked"), "{report:#}");

    agent.run("--only gpu.startup.init").exits(0);
    let (report, message) = doctor_at_broker(&agent, 1, 0);
    assert_problem(&report, "collector_silent", &["no receipt"]);
    assert!(message.contains("devices/a/up/result") && agent.spooled() == 1, "{message}");
}
