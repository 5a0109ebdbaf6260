//! Every page and every command of the collector, on a fleet with noisy histories.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Cost, Stack};
use crate::{Site, simulated};

/// `{device}`, `{run}` and `{alert}` stand for some that exist. Each is asked as a page and through the API.
const VIEWS: [&str; 9] = [
    "run?device={device}&id={run}",
    "device?name={device}",
    "alerts",
    "alert?id={alert}",
    "compare?base=driver=1&head=driver=2&where=device={device}",
    "compare?base=driver=1&head=driver=2&where=ring=canary",
    "explain?by=driver&where=device={device}",
    "compare?base=driver=1&head=driver=2",
    "explain?by=driver",
];

/// Those that come before the views, so that the memory of a fleet's analysis does not hide theirs.
const LIGHT_REQUESTS: [&str; 9] = [
    "GET /healthz",
    "GET /compare",
    "GET /paste",
    "GET /api/v1/facts",
    "GET /",
    "GET /api/v1/fleet",
    "GET /?search=simulated-9&sort=-received",
    "POST /acknowledge?id={alert}",
    "POST /api/v1/acknowledge?id={alert}&undo=true",
];

const HEAVY_REQUESTS: [&str; 3] = [
    "GET /api/v1/gate?base=driver=1&head=driver=2&expect_where=ring=canary",
    "GET /report?base=driver=1&head=driver=2",
    "GET /metrics",
];

/// The first page after each of these has `serve` catch up with it.
const EDITS: [&str; 4] = [
    "ignore --where device={device}",
    "ignore --where device={device} --undo",
    "label rack=1 --where ring=canary",
    "label --where ring=canary --undo",
];

/// Each group leaves the fleet as it found it.
const COMMANDS: [&[&str]; 26] = [
    &["set-aside"],
    &["alerts"],
    &["acknowledge {alert}", "acknowledge {alert} --undo"],
    &["devices --where device={device}"],
    &["devices"],
    &["runs --where device={device}"],
    &["runs"],
    &["gaps --where device={device}"],
    &["gaps"],
    &["compare --base driver=1 device={device} --head driver=2 device={device}"],
    &["compare --base driver=1 --head driver=2"],
    &["report --base driver=1 --head driver=2"],
    &["explain --by driver"],
    &["outliers"],
    &["roofline --bytes 1G"],
    &["changes --where device={device}"],
    &["changes"],
    &["baseline save before driver=1", "baseline list", "baseline delete before"],
    &["export --format csv --where device={device}"],
    &["export --format jsonl --where ring=canary"],
    &["trigger --device {device} --no-wait --expires 1"],
    &[
        "import runs.jsonl --device spare",
        "rename spare other",
        "merge other {device} --dry-run",
        "delete --where device=other --yes",
    ],
    &["ignore --where device={device}", "ignore --where device={device} --undo"],
    &["label rack=1 --where ring=canary", "label --where ring=canary --undo"],
    &["retire {device}", "retire {device} --undo"],
    &["prune --older-than 5d --dry-run"],
];

/// These leave their marks, so they work on a copy. That takes minutes, and is timed once.
const ON_A_COPY: [&str; 5] = [
    "copy --to copy.db",
    "restore copy.db --yes --db restored.db",
    "prune --older-than 5d --yes --db restored.db",
    "enroll spare --db restored.db",
    "revoke spare --db restored.db",
];

#[derive(Clone, clap::Args)]
pub struct Plan {
    #[arg(long, default_value_t = 10_000)]
    pub devices: usize,
    /// Each device has a run for each
    #[arg(long, default_value_t = 10)]
    pub days: usize,
    /// The median of so many tries counts
    #[arg(long, default_value_t = 3)]
    pub repeats: usize,
    /// Only the lines that start like this, such as 'GET /device' or ignore; may be repeated
    #[arg(long)]
    pub only: Vec<String>,
}

impl Plan {
    fn wants(&self, line: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|start| line.starts_with(start))
    }
}

/// The database first gets the runs that it lacks. Each cost is handed over as soon as it is known.
pub fn run(mut stack: Stack, plan: &Plan, mut note: impl FnMut(Cost)) {
    let start = Instant::now();
    if stack.stored() < plan.devices * plan.days {
        stack.deliver(plan.devices, plan.days, |device, day| {
            simulated::noisy(device, day, plan.days)
        });
        stack.report_online(plan.devices);
    } else {
        let first_page = Cost::of_request(&stack.collectors[0], "GET /");
        note(Cost { of: "serve, until its first page".into(), ..first_page });
    }
    note(stack.cost_until_idle(start));
    let names = Names::find(&stack.site);
    time_requests(&stack, plan, &names, &mut note);
    time_pages_after_edits(&stack, plan, &names, &mut note);
    // After an edit it would work beside the next command.
    stack.collectors[0].process.terminate();
    time_commands(&stack.site, plan, &names, &mut note);
}

fn time_requests(stack: &Stack, plan: &Plan, names: &Names, note: &mut impl FnMut(Cost)) {
    let collector = &stack.collectors[0];
    let views = VIEWS.iter().flat_map(|view| ["/", "/api/v1/"].map(|to| format!("GET {to}{view}")));
    let mut lines = Vec::from(LIGHT_REQUESTS.map(String::from));
    lines.extend(views.chain(HEAVY_REQUESTS.map(String::from)));
    if plan.wants("POST /paste") {
        let [before, after] = [0, 5].map(|sequence| json_line(&simulated::run(0, sequence)));
        let paste =
            || assert_eq!(collector.paste(&[("before", &before), ("after", &after)]).0, 200);
        let tries = (0..plan.repeats).map(|_| Cost::of_serving(collector, "POST /paste", paste));
        note(Cost::median(tries.collect()));
    }
    for line in lines.into_iter().filter(|line| plan.wants(line)) {
        let filled = names.fill(&line);
        let tries = (0..plan.repeats).map(|_| {
            let cost = Cost::of_request(collector, &filled);
            // The runs are freed after the answer.
            collector.process.wait_until_idle_for(Duration::from_millis(50));
            cost
        });
        note(Cost { of: line, ..Cost::median(tries.collect()) });
    }
}

fn time_pages_after_edits(stack: &Stack, plan: &Plan, names: &Names, note: &mut impl FnMut(Cost)) {
    for edit in EDITS.into_iter().filter(|_| plan.wants("after")) {
        stack.site.run(&names.fill(edit)).success();
        let cost = Cost::of_request(&stack.collectors[0], "GET /api/v1/facts");
        note(Cost { of: format!("after {edit}: {}", cost.of), ..cost });
    }
}

fn time_commands(site: &Site, plan: &Plan, names: &Names, note: &mut impl FnMut(Cost)) {
    let mut time_group = |lines: &[&str], repeats| {
        if !lines.iter().any(|line| plan.wants(line)) {
            return;
        }
        let mut tries = vec![Vec::new(); lines.len()];
        for round in 0..repeats {
            // A run that was deleted under one name would be known under the other.
            let mut new = simulated::run(0, round);
            new.id = format!("{:x}", fastrand::u64(..)).parse().unwrap();
            std::fs::write(site.path("runs.jsonl"), json_line(&new)).unwrap();
            for (line, own) in lines.iter().zip(&mut tries) {
                own.push(Cost::of_command(site, &names.fill(line)).0);
            }
        }
        for (&line, own) in lines.iter().zip(tries) {
            note(Cost { of: line.into(), ..Cost::median(own) });
        }
    };
    COMMANDS.iter().for_each(|lines| time_group(lines, plan.repeats));
    time_group(&ON_A_COPY, 1);
}

fn json_line(run: &warpwatch_protocol::Run) -> String {
    serde_json::to_string(run).unwrap() + "\n"
}

/// Of one device, of one of its runs, and of the alert with the most devices.
struct Names {
    device: String,
    run: String,
    alert: String,
}

impl Names {
    fn find(site: &Site) -> Self {
        let (run, alerts) = (simulated::daily(1, 0, 1), site.run("alerts --json").json());
        let size = |alert: &&Value| alert["devices"].as_array().unwrap().len();
        let largest = alerts["alerts"].as_array().unwrap().iter().max_by_key(size);
        let alert = largest.expect("the upgrade raised no alert")["id"].as_str().unwrap();
        Self { device: run.device.to_string(), run: run.id.to_string(), alert: alert.into() }
    }

    fn fill(&self, line: &str) -> String {
        let Self { device, run, alert } = self;
        line.replace("{device}", device).replace("{run}", run).replace("{alert}", alert)
    }
}
