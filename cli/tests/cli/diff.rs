use serde_json::json;

use crate::support::{Folder, assert_near, row};

fn table(gpu: &str, milliseconds: [f64; 2]) -> String {
    let [small, large] = milliseconds;
    format!(
        "device,run,benchmark,value,unit,gpu\nd,1,small,{small},ms,{gpu}\nd,1,large,{large},ms,{gpu}\n"
    )
}

#[test]
fn one_run_a_side_is_ranked_and_unconfirmed() {
    let folder = Folder::new();
    folder.write("old", &table("A", [10.0, 10.0]));
    folder.write("new", &table("A", [11.0, 30.0]));
    let report = folder.run(&["diff", "old", "new", "--json"]).exits(3).report();
    assert_eq!(report["benchmarks"][0]["benchmark"], "large");
    assert_near(&row(&report, "small")["change"], 0.1);
    folder.run(&["diff", "old", "new"]).exits(3).says("unconfirmed");
    folder.run(&["diff", "old", "old"]).exits(3);
    let copies = ["diff", "--base", "old", "old", "old", "--head", "new", "new", "new"];
    folder.run(&copies).exits(3).says("repeats an earlier file");
}

#[test]
fn three_files_a_side_give_a_verdict() {
    let folder = Folder::new();
    for (name, noise) in [("1", 0.0), ("2", 0.01), ("3", -0.01)] {
        folder.write(&format!("b{name}"), &table("A", [10.0 + noise, 10.0 + noise]));
        folder.write(&format!("h{name}"), &table("A", [10.0 + noise, 13.0 + noise]));
    }
    let args = ["diff", "--json", "--base", "b1", "b2", "b3", "--head", "h1", "h2", "h3"];
    let report = folder.run(&args).exits(1).report();
    assert_eq!(
        ["large", "small"].map(|name| &row(&report, name)["verdict"]),
        [&json!("slower"), &json!("same")]
    );
}

#[test]
fn other_hardware_is_refused_and_a_bad_file_is_named() {
    let folder = Folder::new();
    for (name, gpu) in [("a", "A"), ("b", "B"), ("unnamed", "")] {
        folder.write(name, &table(gpu, [1.0, 1.0]));
    }
    folder.write("prose", "It got slower.");
    folder.run(&["diff", "a", "b"]).exits(4);
    folder.run(&["diff", "a", "b", "--allow-different-hardware"]).exits(3);
    let report = folder.run(&["diff", "a", "unnamed", "--json"]).exits(3).report();
    assert!(report["diagnosis"].as_str().unwrap().contains("the other side's was assumed: gpu A"));
    folder.run(&["diff", "a", "unnamed"]).exits(3).says("does not name its hardware");
    folder.run(&["diff", "a", "prose"]).exits(2).says("cannot read prose");
    folder.run(&["diff", "none", "a"]).exits(2).says("cannot read none");
}

#[test]
fn one_paste_can_hold_both_sides() {
    let folder = Folder::new();
    let result = |time| format!("  {time} ms (10 allocations: 1.00 KiB)\n");
    let part = |title, time| format!("{title}:\njulia> @btime f($x)\n{}\n", result(time));
    folder.write("paste", &(part("Before", "10.000") + &part("After", "15.000")));
    let report = folder.run(&["diff", "paste", "--json"]).exits(3).report();
    assert_near(&report["benchmarks"][0]["change"], 0.5);
}

#[test]
fn sides_that_nothing_tells_apart_are_listed_and_can_be_chosen() {
    let folder = Folder::new();
    folder.write("paste", "One machine:\nstep took 10 ms\nAnother:\nstep took 15 ms\n");
    let diff = ["diff", "paste", "--metric", r"step=took (\S+) (\S+)"];
    folder.run(&diff).exits(2).says("2: line 4, \"Another\"");
    let report = folder.run(&[&diff[..], &["--sides", "1:2", "--json"]].concat()).exits(3).report();
    assert_near(&row(&report, "step")["change"], 0.5);
    assert_eq!(report["sides"]["by"], "choice");
}

#[test]
fn a_benchmark_under_another_name_is_missing() {
    let folder = Folder::new();
    for name in ["train", "startup"] {
        let rows = [1.0, 1.001, 0.999].map(|value| format!("{value},{name},{value},s\n"));
        folder.write(name, &format!("run,benchmark,value,unit\n{}", rows.concat()));
    }
    let report = folder.run(&["diff", "train", "startup", "--json"]).report();
    assert_eq!(row(&report, "train")["verdict"], "missing");
    assert_ne!(report["verdict"], "pass");
}

fn trtexec(version: &str, flags: &str, rate: Option<f64>) -> String {
    let banner = |word| {
        format!(
            "&&&& {word} TensorRT.trtexec [TensorRT v{version}] # trtexec --onnx=a.onnx {flags}\n"
        )
    };
    banner("RUNNING")
        + &rate.map_or_else(
            || banner("FAILED"),
            |rate| format!("[I] Throughput: {rate} qps\n{}", banner("PASSED")),
        )
}

#[test]
fn runs_that_crash_are_a_regression() {
    let folder = Folder::new();
    let runs = |version, crashes| {
        String::from_iter((0..8).map(|run| {
            trtexec(version, "", (run >= crashes).then_some(500.0 + f64::from(run) / 10.0))
        }))
    };
    let old = [500.0, 500.2, 500.4].map(|rate| trtexec("100200", "", Some(rate)));
    folder.write("old", &old.concat());
    folder.write("few", &runs("100300", 2));
    folder.write("some", &runs("100300", 5));
    folder.write("all", &runs("100300", 8));
    folder.run(&["diff", "old", "some"]).exits(1);
    folder.run(&["diff", "old", "few"]).exits(3);
    folder.run(&["diff", "old", "all"]).exits(1);
}

#[test]
fn other_work_is_named_before_the_version() {
    let folder = Folder::new();
    folder.write("old", &trtexec("100200", "--fp16", Some(500.0)));
    folder.write("new", &trtexec("100300", "--verbose", Some(250.0)));
    let report = folder.run(&["diff", "old", "new", "--json"]).exits(3).report();
    let headline = report["headline"].as_str().unwrap();
    assert!(
        headline.contains("work.flags went from --fp16 to none") && !headline.contains("tensorrt"),
        "{headline}"
    );
}

#[test]
fn the_headline_does_not_deny_a_loss_that_its_table_shows() {
    let folder = Folder::new();
    folder.write("old", &table("A", [10.0, 10.0]));
    folder.write("new", &table("A", [10.9, 10.0]));
    let report = folder.run(&["diff", "old", "new", "--tolerance", "10%", "--json"]).report();
    assert!(report["headline"].as_str().unwrap().contains("small changed by +9"), "{report}");
    folder.write("new", &table("A", [10.3, 10.0]));
    folder.run(&["diff", "old", "new"]).exits(3).says("small changed by +3");
}

#[test]
fn other_work_and_unread_figures_never_pass() {
    let folder = Folder::new();
    let runs =
        |flags| [500.0, 500.2, 500.4].map(|rate| trtexec("100200", flags, Some(rate))).concat();
    folder.write("old", &runs("--fp16"));
    folder.write("other", &runs("--int8"));
    folder.write("unread", &(runs("--fp16") + "\n| upload | 3 ms | 9 ms |\n"));
    folder.run(&["diff", "old", "old"]).exits(0);
    let report = folder.run(&["diff", "old", "other", "--json"]).exits(3).report();
    assert_eq!(
        report["headline"],
        "The sides did different work: work.flags went from --fp16 to --int8."
    );
    folder.run(&["diff", "old", "unread"]).exits(3).says("Some figures were left out");
}

#[test]
fn each_execution_under_hyperfine_is_a_run() {
    let folder = Folder::new();
    for (name, mean) in [("old", 1.0), ("new", 1.88)] {
        let times = Vec::from_iter((0..10).map(|run| mean + f64::from(run % 4) / 100.0));
        let result =
            json!({"command": "job", "mean": mean, "times": times, "exit_codes": vec![0; 10]});
        folder.write(name, &json!({ "results": [result] }).to_string());
    }
    let report = folder.run(&["diff", "old", "new", "--json"]).exits(1).report();
    assert_eq!(row(&report, "job")["runs"], json!([10, 10]));
    assert!(report["diagnosis"].as_str().unwrap().contains("not interleaved"));
}

#[test]
fn a_missing_unit_can_be_given() {
    let folder = Folder::new();
    folder.write("paste", "| model | before | after |\n|--|--|--|\n| pond | 40 | 30 |\n");
    folder.run(&["diff", "paste"]).exits(2).says("--unit");
    let report = folder.run(&["diff", "paste", "--unit", "tok/s", "--json"]).exits(3).report();
    assert_near(&row(&report, "pond")["change"], -0.25);
    assert_eq!(row(&report, "pond")["better"], "higher");
}

#[test]
fn two_matches_of_a_metric_in_prose_can_be_chosen_as_the_sides() {
    let folder = Folder::new();
    for text in
        ["It takes 30 ms now, and it took 20 ms.\n", "It takes 30 ms here.\nIt took 20 ms there.\n"]
    {
        folder.write("paste", text);
        let line = ["diff", "paste", "--metric", r"pond=(\d+) ms", "--unit", "ms"];
        folder.run(&line).exits(2).says("--sides").says(": 20.00 ms");
        let report =
            folder.run(&[&line[..], &["--sides", "2:1", "--json"]].concat()).exits(3).report();
        assert_near(&row(&report, "pond")["change"], 0.5);
    }
}

#[test]
fn time_that_a_cut_table_of_pytorch_s_does_not_list_is_compared_too() {
    let folder = Folder::new();
    let table = |operator: &str, total: &str| {
        format!(
            "Name  Self CPU %  Self CPU  CPU total %  CPU total  Self CUDA  # of Calls\n\
             aten::mul  50.00%  1.000ms  50.00%  1.000ms  {operator}  4\n\
             pond_kernel  0.00%  0.000us  0.00%  0.000us  8.000ms  4\n\
             Self CPU time total: 2.000ms\nSelf CUDA time total: {total}\n"
        )
    };
    folder.write("before", &table("2.000ms", "10.000ms"));
    folder.write("after", &table("6.000ms", "14.000ms"));
    let report = folder.run(&["diff", "before", "after", "--json"]).exits(3).report();
    assert_near(&row(&report, "(kernels that the table does not list)")["change"], 2.0);
}
