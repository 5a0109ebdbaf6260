//! One cause, one alert: sorts troubles into alerts, and moves those through their states.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use warpwatch_protocol::{BenchmarkName, DeviceName};

use super::{
    Alert, AlertKind, AlertState, Pulse,
    cause::Cause,
    watch::{Sighting, Update},
};
use crate::{Dataset, Policy, Request, Shift, Verdict, compare, printable, words};

/// An alert, with what tells who belongs to it.
#[derive(Debug, Clone, PartialEq)]
pub struct Case {
    pub alert: Alert,
    pub tracking: Tracking,
}

/// It is stored as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tracking {
    cause: Cause,
    /// Every device that was ever affected, and whether it still is.
    members: BTreeMap<DeviceName, bool>,
    worst: Option<(BenchmarkName, f64, f64)>,
}

/// The open alerts, while they are brought up to date.
pub struct Ledger {
    pages: Vec<Page>,
    now: Timestamp,
}

struct Page {
    case: Case,
    is_new: bool,
    changed: bool,
    confirmed: bool,
}

impl Ledger {
    pub fn new(mut open: Vec<Case>, now: Timestamp) -> Self {
        open.sort_by_cached_key(|case| (case.alert.raised, case.alert.id.clone()));
        let page = |case| Page { case, is_new: false, changed: false, confirmed: false };
        Self { pages: open.into_iter().map(page).collect(), now }
    }

    /// Enters what a review of this dataset found, and notes in the watch where it went.
    pub fn enter(&mut self, update: &mut Update, dataset: &Dataset, policy: &Policy) {
        let Update { device, watch, sightings, .. } = update;
        for Sighting { cause, kin, troubles, worst, sides } in sightings.drain(..) {
            let names = BTreeSet::from_iter(troubles.iter().map(|trouble| &trouble.benchmark));
            let kin = self.pages.iter().position(|page| Some(&page.case.alert.id) == kin.as_ref());
            let page = kin.or_else(|| self.find(&cause, &names, device)).unwrap_or_else(|| {
                let diagnosis = diagnose(dataset, policy, &sides);
                self.open(cause, device, sides, diagnosis)
            });
            let Page { case: Case { alert, tracking }, changed, .. } = &mut self.pages[page];
            *changed = true;
            alert.benchmarks.extend(names.into_iter().cloned());
            alert.benchmarks.sort();
            alert.benchmarks.dedup();
            if worst.as_ref().map(|worst| worst.1) > tracking.worst.as_ref().map(|worst| worst.1) {
                tracking.worst = worst;
            }
            for mut trouble in troubles {
                watch.starts.insert((
                    trouble.since.clone(),
                    trouble.benchmark.clone(),
                    trouble.harm,
                ));
                trouble.alert.clone_from(&alert.id);
                watch.troubles.push(trouble);
            }
        }
        for page in self.pages.iter_mut().filter(|page| !page.is_silence()) {
            let own =
                || watch.troubles.iter().filter(|trouble| trouble.alert == page.case.alert.id);
            let (affected, confirmed) = (own().count() > 0, own().any(|trouble| trouble.confirmed));
            page.note(device, affected, confirmed);
        }
    }

    /// `pulses` has every device that is expected and not connected. `listening` is how long they
    /// could have been heard without a break.
    pub fn enter_silences(
        &mut self,
        pulses: &BTreeMap<DeviceName, Pulse>,
        listening: SignedDuration,
    ) {
        let now = self.now;
        let mut silent = BTreeMap::from_iter(
            pulses.iter().filter_map(|(device, pulse)| Some((device, (pulse, pulse.state(now)?)))),
        );
        for page in self.pages.iter_mut().filter(|page| page.is_silence()) {
            for device in page.case.alert.devices.clone() {
                let state = silent.remove(&device).map(|(_, state)| state);
                page.note(&device, state.is_some(), state == Some(AlertState::Confirmed));
            }
        }
        silent.retain(|_, (pulse, _)| pulse.had_its_chance(listening));
        for (device, (pulse, _)) in silent {
            let found = self.find(&pulse.cause(), &BTreeSet::new(), device);
            let page =
                found.unwrap_or_else(|| self.open(pulse.cause(), device, <_>::default(), None));
            self.pages[page].note(device, true, false);
        }
    }

    /// The alerts that changed, each with whether its state did.
    pub fn close(self) -> Vec<(Case, bool)> {
        let settle = |Page { mut case, is_new, confirmed, .. }| {
            let Case { alert, tracking } = &mut case;
            let over = !tracking.members.values().any(|&affected| affected);
            let listed = tracking.members.iter().filter(|&(_, &affected)| affected || over);
            alert.devices = listed.map(|(device, _)| device.clone()).collect();
            alert.summary = printable(&summary(alert, tracking));
            if let Some(sides) = tracking.cause.sides() {
                [alert.base, alert.head] = sides;
            }
            alert.touch(self.now);
            let moved = over && alert.advance(AlertState::Closed, self.now)
                || confirmed && alert.advance(AlertState::Confirmed, self.now);
            (case, is_new || moved)
        };
        self.pages.into_iter().filter(|page| page.changed).map(settle).collect()
    }

    /// What strikes a device a second time is news, though the cause looks the same.
    fn find(
        &mut self,
        cause: &Cause,
        names: &BTreeSet<&BenchmarkName>,
        device: &DeviceName,
    ) -> Option<usize> {
        self.pages.iter_mut().position(|Page { case: Case { alert, tracking }, .. }| {
            let again = cause.shifts.is_empty() && tracking.members.get(device) == Some(&false);
            let same = names.is_empty() || alert.benchmarks.iter().any(|name| names.contains(name));
            !again && tracking.cause.absorb(cause, same)
        })
    }

    fn open(
        &mut self,
        cause: Cause,
        device: &DeviceName,
        [base, head]: [Vec<String>; 2],
        diagnosis: Option<String>,
    ) -> usize {
        let mut hasher = DefaultHasher::new();
        (self.now, device, self.pages.len()).hash(&mut hasher);
        let alert = Alert {
            id: format!("{:012x}", hasher.finish() >> 16),
            kind: cause.kind,
            state: AlertState::Raised,
            summary: String::new(),
            diagnosis,
            devices: Vec::new(),
            benchmarks: Vec::new(),
            raised: self.now,
            updated: self.now,
            base,
            head,
        };
        let case =
            Case { alert, tracking: Tracking { cause, members: BTreeMap::new(), worst: None } };
        self.pages.push(Page { case, is_new: true, changed: true, confirmed: false });
        self.pages.len() - 1
    }
}

impl Page {
    fn is_silence(&self) -> bool {
        self.case.alert.kind == AlertKind::Silence
    }

    fn note(&mut self, device: &DeviceName, affected: bool, confirmed: bool) {
        let members = &mut self.case.tracking.members;
        if members.get(device).is_some_and(|&affected| affected) != affected {
            members.insert(device.clone(), affected);
            self.changed = true;
        }
        self.confirmed |= confirmed && self.case.alert.state == AlertState::Raised;
        self.changed |= self.confirmed;
    }
}

fn diagnose(dataset: &Dataset, policy: &Policy, sides: &[Vec<String>; 2]) -> Option<String> {
    sides[0].first()?;
    let [base, head] =
        sides.each_ref().map(|side| side.iter().filter_map(|text| text.parse().ok()).collect());
    let policy = Policy { expect: BTreeSet::new(), ..policy.clone() };
    let report = compare(dataset, &Request { base, head, policy, ..Request::default() }).ok()?;
    (report.verdict == Verdict::Regression).then_some(report.diagnosis)
}

fn summary(alert: &Alert, Tracking { cause, worst, .. }: &Tracking) -> String {
    let devices = match &alert.devices[..] {
        few @ ([_] | [_, _] | [_, _, _]) => words::list(few),
        many => words::count(many.len(), "device"),
    };
    let Some(first) = worst.as_ref().map(|(name, ..)| name).or(alert.benchmarks.first()) else {
        let since = cause.between.map(|[heard, _]| format!(" since {heard:.0}"));
        return format!("Nothing was heard from {devices}{}", since.unwrap_or_default());
    };
    let (subject, [is, fails]) = match alert.benchmarks.len() - 1 {
        0 => (format!("{first:.100}"), ["is", "fails"]),
        more => (format!("{first:.100} and {more} more"), ["are", "fail"]),
    };
    let up_to = if alert.benchmarks.len().max(alert.devices.len()) > 1 { "up to " } else { "" };
    let verdict = match worst {
        Some((.., change)) => format!("{is} worse by {up_to}{}", words::size(*change)),
        None => format!("newly {fails}"),
    };
    let circumstances = match (alert.kind, &cause.shifts[..]) {
        (AlertKind::Outlier, []) => ", against peers with the same settings".into(),
        (AlertKind::Outlier, shifts) => {
            format!(", against peers: {:.300}", words::list_up_to(2, shifts.iter().map(difference)))
        }
        (_, []) => ", with no version or setting changed".into(),
        (_, shifts) => format!(" after {:.300}", words::list_up_to(2, shifts)),
    };
    let note = cause.note.as_ref().map(|note| format!(" ({note:.200})")).unwrap_or_default();
    format!("{subject} {verdict} on {devices}{circumstances}{note}")
}

fn difference(Shift { name, from, to }: &Shift) -> String {
    let [usual, own] = [from, to].map(|value| value.as_deref().unwrap_or("absent"));
    format!("{name} is {own}, not {usual}")
}
