//! `import` and `export`, through the real binary and database.

use std::{
    fs::{self, File},
    process::{Command, Output, Stdio},
};

use tempfile::TempDir;

const AGENT_RUN: &str = include_str!("../../crates/protocol/tests/golden/v1.json");
const HYPERFINE: &str = r#"{"results": [{"command": "detect", "mean": 0.25}]}"#;
const HISTORY: &str = "device,run,benchmark,value,unit\nd,9,a,1,ms\nd,10,a,2,ms\nd,2,a,3,ms\n";

struct Collector(TempDir);

impl Collector {
    fn with(files: &[(&str, &str)]) -> Self {
        let collector = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| collector.write(name, text));
        collector
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpwatch-collector"));
        command.current_dir(&self.0).args(arguments.split(' ')).args(["--db", "runs.db"]);
        command
    }

    fn ok(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, cause: &str) {
        let output = self.command(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(cause), "{message}");
    }

    fn ids(&self) -> Vec<String> {
        let rows = self.ok("export --format csv");
        rows.lines().skip(1).map(|row| row.split(',').nth(1).unwrap().into()).collect()
    }
}

#[test]
fn a_file_is_stored_once_for_each_device_and_set_of_labels() {
    let collector = Collector::with(&[("a", HYPERFINE), ("copy", HYPERFINE)]);
    assert!(collector.ok("import a copy").ends_with("Stored 1 new run; 1 already stored.\n"));
    for arguments in ["import a --device desk", "import a --device desk --label CUDA=12.10"] {
        assert!(collector.ok(arguments).contains("Stored 1 new run;"));
        assert!(collector.ok(arguments).contains("Stored 0 new runs;"));
    }
    assert!(collector.ok("export --format jsonl").contains(r#""facts":{"cuda":"12.10"}"#));
}

#[test]
fn a_grown_file_adds_its_new_runs_and_keeps_its_order_through_export() {
    let collector =
        Collector::with(&[("a", HISTORY), ("grown", &format!("{HISTORY}d,1,a,4,ms\n"))]);
    collector.ok("import a");
    assert!(collector.ok("import grown").ends_with("Stored 1 new run; 3 already stored.\n"));
    for format in ["csv", "jsonl"] {
        let other = Collector::with(&[("a", &collector.ok(&format!("export --format {format}")))]);
        other.ok("import a");
        assert_eq!(other.ids(), ["9", "10", "2", "1"]);
    }
}

#[test]
fn an_agents_run_is_exported_whole_and_known_again_from_its_csv() {
    let collector = Collector::with(&[("stick", AGENT_RUN)]);
    let stick = File::open(collector.0.path().join("stick")).unwrap();
    assert!(collector.command("import -").stdin(stick).output().unwrap().status.success());
    let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(json(&collector.ok("export --format jsonl")), json(AGENT_RUN));

    collector.write("table", &collector.ok("export --format csv"));
    collector.write("new", HYPERFINE);
    assert!(
        collector.ok("import table new table").ends_with("Stored 1 new run; 2 already stored.\n")
    );
}

#[test]
fn a_failed_import_stores_nothing_from_any_file() {
    let collector = Collector::with(&[
        ("a", HISTORY),
        ("good", HYPERFINE),
        ("bad", &HISTORY.replace("3,ms", "x,ms")),
        ("changed", &HISTORY.replace("3,ms", "4,ms")),
        ("longer", &format!("{HISTORY}d,2,b,4,ms\n")),
    ]);
    collector.refuses("import good a changed", "run 2");
    collector.ok("import a");
    collector.refuses("import good bad", "bad: read as CSV: line 4: column value");
    collector.refuses("import good absent", "absent");
    collector.refuses("import good changed", "run 2, and the file has another result for \"a\"");
    collector.refuses("import good longer", "the file adds \"b\"");
    collector.refuses("import good a --label cuda=12", "the file sets cuda");
    collector.refuses("import good --label device=x", "no fact or label may take that name");
    assert_eq!(collector.ids(), ["9", "10", "2"]);
}

#[test]
fn an_unknown_unit_is_pointed_out() {
    let collector = Collector::with(&[("a", &HISTORY.replace("3,ms", "3,mss"))]);
    assert!(collector.ok("import a").contains("\"mss\" is taken as a unit of your own"));
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let collector = Collector::with(&[]);
    File::create(collector.0.path().join("sparse")).unwrap().set_len(100 << 30).unwrap();
    collector.refuses("import sparse", "limit of 256 MiB");
}

#[test]
fn export_ends_quietly_when_its_reader_has_left() {
    let rows: String = (100..600).map(|run| format!("d,{run},a,1,ms\n")).collect();
    let collector = Collector::with(&[("a", &format!("{HISTORY}{rows}"))]);
    collector.ok("import a");
    for arguments in ["export --format csv", "export --format jsonl"] {
        let closed = Stdio::from(std::io::pipe().unwrap().1);
        let output = collector.command(arguments).stdout(closed).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
    }
}

#[test]
fn an_import_tells_of_measurements_that_failed() {
    let sheet = "run,benchmark,value,unit,status,reason\n1,a,1,ms,,\n1,b,,ms,failed,a wrong sum\n";
    let said = Collector::with(&[("runs.csv", sheet)]).ok("import runs.csv");
    assert!(said.contains("1 measurement failed, and gave no value: a wrong sum"), "{said}");
}
