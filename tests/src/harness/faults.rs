//! Real agents deliver simulated results, while everything on the way is killed in turn.

use std::{collections::HashMap, fs, path::PathBuf};

use crc::{CRC_32_ISO_HDLC, Crc};
use warpwatch_protocol::{Run, wire};

use super::{Setup, Stack, relay::Relay};
use crate::{Daemon, Site, agent, simulated, wait_until};

const AGENTS: usize = 5;

#[derive(Debug, Default)]
pub struct Outcome {
    pub results: usize,
    pub kills: usize,
    pub database_restarts: usize,
    pub cut_links: usize,
    /// Faults that struck while results were on their way. Any other shows nothing.
    pub faults_in_flight: usize,
    pub audit: Audit,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Audit {
    /// Missing from the database, or there with other content.
    pub lost: usize,
    pub stored_twice: usize,
}

#[derive(Clone, Copy)]
enum Fault {
    KillAgent,
    KillCollector,
    KillBroker,
    RestartDatabase,
    CutLink,
}

/// Each fault gets its share of the results, and strikes once some of those have their receipt.
pub fn run(setup: Setup, results: usize, kills: usize, seed: u64) -> Outcome {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut stack = Stack::start(setup, 2);
    let relay = Relay::to(stack.broker());
    let mut devices: Vec<_> =
        (0..AGENTS).map(|number| Device::new(number, &stack, &relay)).collect();
    let mut outcome = Outcome { results, ..Outcome::default() };

    let victims = [Fault::KillAgent, Fault::KillCollector, Fault::KillBroker];
    let mut faults: Vec<_> = victims.into_iter().cycle().take(kills).collect();
    for _ in 0..kills.div_ceil(25) {
        faults.push(Fault::CutLink);
        faults.extend((setup == Setup::External).then_some(Fault::RestartDatabase));
    }
    random.shuffle(&mut faults);

    let result = |number: usize| simulated::run(number % AGENTS, number / AGENTS);
    for (round, &fault) in faults.iter().enumerate() {
        let share = results * round / faults.len()..results * (round + 1) / faults.len();
        share.clone().for_each(|number| devices[number % AGENTS].spool(&result(number)));
        let strike_at = random.usize(share.len() / 2..share.len());
        deliver_until(&mut devices, strike_at);
        outcome.faults_in_flight += usize::from(devices.iter().any(|device| device.waiting() > 0));
        match (fault, &mut stack.servers) {
            (Fault::KillAgent, _) => {
                let busiest = devices.iter_mut().max_by_key(|device| device.waiting()).unwrap();
                busiest.agent.take().unwrap().kill();
                outcome.kills += 1;
            }
            (Fault::KillBroker, Some((mosquitto, _))) => {
                mosquitto.restart();
                outcome.kills += 1;
            }
            (Fault::KillCollector | Fault::KillBroker, _) => {
                let victim = random.usize(..stack.collectors.len());
                stack.collectors[victim].process.kill();
                stack.collectors[victim] = stack.site.serve(&stack.serve_options);
                outcome.kills += 1;
            }
            (Fault::RestartDatabase, servers) => {
                servers.as_mut().unwrap().1.restart();
                outcome.database_restarts += 1;
            }
            (Fault::CutLink, _) => {
                relay.cut();
                outcome.cut_links += 1;
            }
        }
    }
    deliver_until(&mut devices, 0);
    Outcome { audit: audit(&stack.site, (0..results).map(result)), ..outcome }
}

/// Holds the export against what was sent.
pub fn audit(site: &Site, sent: impl IntoIterator<Item = Run>) -> Audit {
    let mut stored = HashMap::<_, Vec<Run>>::new();
    for line in site.run("export --format jsonl").success().lines() {
        let run: Run = serde_json::from_str(line).unwrap();
        stored.entry(run.id.clone()).or_default().push(run);
    }
    let mut audit = Audit::default();
    for sent in sent {
        let copies = stored.remove(&sent.id).unwrap_or_default();
        audit.lost += usize::from(!copies.contains(&sent));
        audit.stored_twice += usize::from(copies.len() > 1);
    }
    assert!(stored.is_empty(), "runs were stored that no one sent");
    audit
}

fn deliver_until(devices: &mut [Device], at_most_waiting: usize) {
    wait_until("results get their receipts", || {
        devices.iter_mut().for_each(Device::keep_flushing);
        devices.iter().map(Device::waiting).sum::<usize>() <= at_most_waiting
    });
}

struct Device {
    name: String,
    state: PathBuf,
    broker: String,
    agent: Option<Daemon>,
}

impl Device {
    fn new(number: usize, stack: &Stack, relay: &Relay) -> Self {
        let name = simulated::device_name(number);
        let state = stack.site.path(&name);
        fs::create_dir_all(state.join("spool")).unwrap();
        Self { name, state, broker: relay.url.clone(), agent: None }
    }

    /// Writes a result as the agent does. Measuring 10,000 real ones would take hours.
    fn spool(&self, run: &Run) {
        let mut content = [b"\n".to_vec(), wire::encode(run).unwrap()].concat();
        content.extend(Crc::<u32>::new(&CRC_32_ISO_HDLC).checksum(&content).to_le_bytes());
        let name = format!("spool/{:010}-{}.result", run.sequence.unwrap(), run.id);
        fs::write(self.state.join("next"), content).unwrap();
        fs::rename(self.state.join("next"), self.state.join(name)).unwrap();
    }

    fn waiting(&self) -> usize {
        fs::read_dir(self.state.join("spool")).unwrap().count()
    }

    fn keep_flushing(&mut self) {
        if !self.agent.as_mut().is_some_and(Daemon::is_running) && self.waiting() > 0 {
            let mut flush = agent("flush", &self.name, &self.state, &self.broker);
            self.agent = Some(Daemon::start(flush.args(["--wait", "3"])));
        }
    }
}
