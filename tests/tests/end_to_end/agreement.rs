//! On random fleets, each page's JSON is that of its command. The runs are simulated.

use std::{collections::BTreeSet, fs};

use fastrand::Rng;
use serde_json::{Value, json};
use warpwatch_protocol::Run;
use warpwatch_tests::{Collector, Postgres, Site, binary, run, wait_until};

const SEEDS: u64 = 3;
const DEVICES: usize = 8;
/// More than one view shows.
const LONG_HISTORY: usize = 1200;

/// What is true of one device throughout.
struct Plan {
    name: String,
    model: &'static str,
    runs: usize,
    gpus: usize,
    /// From these runs on, if it comes to them.
    upgraded: usize,
    slower: usize,
    one_size_fails: usize,
    driver_fails: usize,
    gpu_replaced: usize,
}

impl Plan {
    fn new(device: usize, random: &mut Rng) -> Self {
        let runs = if device == 0 { LONG_HISTORY } else { random.usize(12..40) };
        let mut in_one_of = |devices: usize| random.usize(1..runs * devices);
        let mut plan = Self {
            name: format!("sim-{device}"),
            model: if device < DEVICES - 2 { "A" } else { "B" },
            runs,
            gpus: 1,
            upgraded: in_one_of(1) / 2 + 1,
            slower: in_one_of(4),
            one_size_fails: in_one_of(3),
            driver_fails: in_one_of(5),
            gpu_replaced: in_one_of(5),
        };
        if device == 0 {
            // Near the border between its two views.
            plan.slower = LONG_HISTORY - 1000 + random.usize(..8) - 4;
        } else {
            plan.gpus = random.usize(1..=2);
        }
        plan
    }

    fn run(&self, number: usize, random: &mut Rng) -> Run {
        let gpu = number % self.gpus + if number < self.gpu_replaced { 0 } else { self.gpus };
        let factor =
            if number >= self.slower && number.is_multiple_of(self.gpus) { 1.6 } else { 1.0 };
        let is_broken = number >= self.driver_fails;
        let mut measure = |benchmark: &str, size: Option<&str>, fails: bool| {
            let mut one = json!({ "benchmark": benchmark, "size": size, "unit": "FLOP/s" });
            if fails || random.u8(..50) == 0 {
                (one["status"], one["code"], one["reason"]) =
                    (json!("failed"), json!("error"), json!("simulated"));
            } else {
                (one["value"], one["peak"]) =
                    (json!(1e12 * (1.0 + 0.01 * random.f64()) / factor), json!(1.1e12));
            }
            one
        };
        let measurements = [
            measure("gpu.fma.f32", None, is_broken),
            measure("gemm", Some("small"), is_broken),
            measure("gemm", Some("large"), is_broken || number >= self.one_size_fails),
        ];
        let mut facts = json!({ "simulated": "true", "cpu": "C" });
        if !is_broken {
            facts["gpu"] = self.model.into();
            facts["gpu_uuid"] = format!("GPU-{}-{gpu}", self.name).into();
            facts["driver"] = if number < self.upgraded { "1" } else { "2" }.into();
        }
        let time = jiff::Timestamp::from_second(1_767_225_600 + 60 * number as i64).unwrap();
        let run = json!({ "device": self.name, "id": format!("r{number}"), "time": time, "facts": facts, "measurements": measurements });
        serde_json::from_value(run).unwrap()
    }
}

struct Fleet<'a> {
    site: &'a Site,
    collector: Collector,
    runs: Vec<Run>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn set<'a>(values: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    values.into_iter().map(Value::to_string).collect()
}

impl Fleet<'_> {
    fn page(&self, route: &str) -> Value {
        let (status, body) = self.collector.get(&format!("/api/v1/{route}"), &[]);
        assert_eq!(status, 200, "{route}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    fn command(&self, line: &str) -> Value {
        self.site.run(&format!("{line} --json")).report()
    }

    fn check_the_fleet(&self, retired: &str) {
        let (page, command) = (self.page("fleet"), self.command("devices"));
        let mut counted = 0;
        assert_eq!(list(&page["devices"]).len(), list(&command["devices"]).len());
        for (row, listed) in list(&page["devices"]).iter().zip(list(&command["devices"])) {
            let mut own = row.clone();
            for name in list(&row["from_earlier_runs"]) {
                own["facts"].as_object_mut().unwrap().remove(name.as_str().unwrap());
            }
            for (field, value) in listed.as_object().unwrap() {
                assert_eq!(own[field], *value);
            }
            assert_eq!(row["retired"], row["device"] == retired);
            counted += u64::from(row["retired"] == false && row["facts"]["driver"].is_string());
        }
        assert_eq!(self.page("fleet?status=retired")["devices"][0]["device"], retired);
        let drivers = list(&page["versions"][0]["values"]).iter();
        assert_eq!(drivers.map(|one| one["devices"].as_u64().unwrap()).sum::<u64>(), counted);

        let sides = "--base driver=1 --head driver=2 --expect-where gpu=A";
        let compared = self.page("compare?base=driver=1&head=driver=2&expect_where=gpu=A");
        assert_eq!(compared, self.command(&format!("compare {sides}")));
        assert_eq!(self.page("explain?by=driver"), self.command("explain --by driver"));
        // Reviews go on meanwhile.
        wait_until("the alerts agree", || {
            self.page("alerts")["alerts"] == self.command("alerts")["alerts"]
        });
    }

    /// Gives the numbers of steps and of outliers.
    fn check_the_devices(&self, plans: &[Plan]) -> [usize; 2] {
        let [mut steps, mut outliers, mut unconfirmed] = [(); 3].map(|()| Vec::new());
        for Plan { name, .. } in plans {
            let latest = self.page(&format!("device?name={name}"));
            self.check_the_latest_run(name, &latest);
            assert_eq!(self.collector.get(&format!("/device?name={name}"), &[]).0, 200);
            for history in list(&latest["histories"]) {
                let last = history["last"]["run"].as_str().unwrap();
                let mut view = self.page(&format!("device?name={name}&run={last}"));
                outliers.extend_from_slice(list(&view["history"]["peers"]["outliers"]));
                unconfirmed.extend_from_slice(list(&view["history"]["peers"]["unconfirmed"]));
                steps.extend_from_slice(list(&view["history"]["steps"]));
                while let Some(until) = view["earlier"].as_str() {
                    view = self.page(&format!("device?name={name}&until={until}"));
                    steps.extend_from_slice(list(&view["history"]["steps"]));
                }
            }
        }
        assert_eq!(set(&steps), set(list(&self.command("changes")["changes"])));
        let command = self.command("outliers");
        assert_eq!(set(&outliers), set(list(&command["outliers"])));
        assert_eq!(set(&unconfirmed), set(list(&command["unconfirmed"])));
        [steps.len(), outliers.len()]
    }

    fn check_the_latest_run(&self, name: &str, page: &Value) {
        let run = self.runs.iter().rfind(|run| run.device.as_str() == name).unwrap();
        assert_eq!(self.page(&format!("run?device={name}&id={}", run.id)), json!(run));
        fs::write(self.site.path("latest.jsonl"), json!(run).to_string()).unwrap();
        let mut check = binary("warpwatch");
        check.args(["check", "--json", "--from"]).arg(self.site.path("latest.jsonl"));
        assert_eq!(page["check"], self::run(&mut check).report(), "{name}");

        let failed = run.measurements.iter().filter(|one| one.fault().is_some());
        let failed = failed.map(|one| (one.benchmark.as_str(), one.size.as_deref()));
        let mut shown = BTreeSet::new();
        for (benchmark, absence) in page["failing"].as_object().unwrap() {
            let sizes = list(&absence["sizes"]);
            shown.extend(sizes.iter().map(|size| (&**benchmark, size.as_str())));
            shown.extend(sizes.is_empty().then_some((&**benchmark, None)));
        }
        assert_eq!(shown, failed.collect(), "{name}");
    }
}

#[test]
fn each_page_s_json_is_that_of_its_command() {
    let (postgres, mut found) = (Postgres::if_installed(), [0; 2]);
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let site = match &postgres {
            Some(server) if seed == 0 => Site::on_postgres(server),
            _ => Site::on_sqlite(),
        };
        let random = &mut Rng::with_seed(seed);
        let plans = Vec::from_iter((0..DEVICES).map(|device| Plan::new(device, random)));
        let mut runs = Vec::new();
        for plan in &plans {
            runs.extend((0..plan.runs).map(|number| plan.run(number, random)));
        }
        site.import(runs.clone());
        let retired = &plans[random.usize(..DEVICES)].name;
        site.run(&format!("retire {retired}")).success();
        site.run("ignore --where run=r3 --yes").success();

        let fleet = Fleet { collector: site.serve(""), site: &site, runs };
        fleet.check_the_fleet(retired);
        let [steps, outliers] = fleet.check_the_devices(&plans);
        found = [found[0] + steps, found[1] + outliers];
    }
    assert!(found.iter().all(|&count| count > 0), "nothing was there to agree on: {found:?}");
}

#[test]
fn after_each_edit_the_pages_are_those_of_a_collector_that_starts_anew() {
    let edits = [
        "label rack=a --where driver=2 --yes",
        "ignore --where run=r3 --yes",
        "label rack=b --where device=sim-1 --yes",
        "ignore --where device=sim-2 --yes",
        "rename sim-3 other",
        "delete --where device=sim-4 driver=1 --yes",
        "ignore --where device=sim-2 --undo --yes",
        "label --where driver=2 --undo --yes",
        "delete --where device=sim-5 --yes",
    ];
    for (seed, site) in (0..).zip(Site::on_both(&Postgres::if_installed())) {
        let random = &mut Rng::with_seed(seed);
        let mut runs = Vec::new();
        for plan in Vec::from_iter((1..DEVICES).map(|device| Plan::new(device, random))) {
            runs.extend((0..plan.runs).map(|number| plan.run(number, random)));
        }
        // Some come late, and so out of turn.
        let mut late = Vec::from_iter(runs.extract_if(.., |_| random.u8(..10) == 0));
        site.import(runs);
        let running = site.serve("");
        let views = |collector: &Collector| {
            let json = |route| serde_json::from_str::<Value>(&collector.get(route, &[]).1).unwrap();
            let mut fleet = json("/api/v1/fleet?show=rack");
            // Reviews go on meanwhile.
            for row in fleet["devices"].as_array_mut().unwrap() {
                row["alerts"].take();
            }
            [json("/api/v1/facts"), fleet]
        };
        // A review may bring a retired name back between two readings.
        let agreed = |what: &str| {
            let fresh = site.serve("");
            wait_until(what, || views(&running) == views(&fresh));
            views(&running)
        };
        let mut before = views(&running);
        for edit in edits {
            site.run(edit).success();
            assert_ne!(agreed(edit), before, "{edit}");
            site.import(late.pop());
            before = agreed(&format!("a late run after {edit}"));
        }
    }
}
