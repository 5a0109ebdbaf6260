//! One cause, one alert: sorts incidents into alerts, and moves those through their states.

mod upkeep;

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use jiff::{SignedDuration, Timestamp};
use warpwatch_protocol::{BenchmarkName, DeviceName};

use super::{
    alert::{Alert, AlertKind, AlertState},
    boundary::Boundary,
    incident::Incident,
    silence::ExpectedDevice,
    state::DeviceState,
    tracked::{TrackedAlert, Tracking, WorstLoss},
    trigger::{Note, Trigger},
    update::{Detection, Update},
};
use crate::{
    compare::{Comparison, Request, Verdict, compare},
    data::{Dataset, Policy, Selection, Selector},
    stats::Sides,
};

/// A loss is clearly worse than an accepted one beyond this multiple of it, plus that log ratio.
const CLEARLY_WORSE_FACTOR: f64 = 1.25;
const CLEARLY_WORSE_MARGIN: f64 = 0.03;

/// The open alerts, while they are brought up to date.
pub struct OpenAlerts {
    alerts: Vec<OpenAlert>,
    now: Timestamp,
}

struct OpenAlert {
    tracked: TrackedAlert,
    is_new: bool,
    changed: bool,
    comparison: Option<Comparison>,
}

/// The caller words its summary, and its diagnosis if it has a comparison.
pub struct ChangedAlert {
    pub tracked: TrackedAlert,
    /// Whether it is new, or in another state than before.
    pub has_moved: bool,
    /// For a new alert: that of the board on which it was first seen, if it is a regression.
    pub comparison: Option<Comparison>,
}

impl OpenAlerts {
    /// A closed one among them takes only the incidents that were its own, and then opens again.
    pub fn new(mut alerts: Vec<TrackedAlert>, now: Timestamp) -> Self {
        alerts.sort_by_cached_key(|tracked| (tracked.alert.raised, tracked.alert.id.clone()));
        let open = |tracked| OpenAlert { tracked, is_new: false, changed: false, comparison: None };
        Self { alerts: alerts.into_iter().map(open).collect(), now }
    }

    /// Enters what a review of this dataset found, and notes in its state where it went.
    pub fn enter(&mut self, update: &mut Update, dataset: &Dataset, policy: &Policy) {
        let Update { device, state, detections, follows_edit, .. } = update;
        for mut detection in detections.drain(..) {
            self.take_back(&mut detection, state);
            for place in 0..self.alerts.len() {
                let accepted = self.alerts[place].take_accepted(&mut detection, device);
                self.alerts[place].add(accepted, &detection.boundary, state);
            }
            let Detection { cause, related, incidents, boundary } = detection;
            if incidents.is_empty() {
                continue;
            }
            let names = BTreeSet::from_iter(incidents.iter().map(|(one, _)| &one.benchmark));
            let related = self.alerts.iter().position(|open| {
                open.takes_new_losses() && Some(&open.tracked.alert.id) == related.as_ref()
            });
            let place =
                related.or_else(|| self.find(&cause, &names, device)).unwrap_or_else(|| {
                    let place = self.open(cause, device, boundary.clone());
                    self.alerts[place].comparison =
                        regression_between(dataset, policy, &boundary.own);
                    place
                });
            self.alerts[place].add(incidents, &boundary, state);
        }
        self.enter_sharing(device, &state.sharing_serials);
        for open in self.alerts.iter_mut().filter(|open| open.is_of_incidents()) {
            let own =
                state.incidents.iter().filter(|incident| incident.alert == open.tracked.alert.id);
            let affected = own.clone().next().is_some();
            let confirmed = own.clone().any(|incident| incident.confirmed);
            if affected && state.has_several_gpus {
                open.note_gpus(device, own.filter_map(|one| one.gpu_uuid.clone()).collect());
            }
            if *follows_edit && !affected {
                open.withdraw(device);
            }
            open.note(device, affected, confirmed);
        }
    }

    /// Each name that boards share has an alert of its own.
    fn enter_sharing(&mut self, device: &DeviceName, serials: &BTreeSet<String>) {
        let known = self.alerts.iter().position(|open| {
            open.tracked.alert.kind == AlertKind::Duplicate
                && open.tracked.tracking.members.get(device) == Some(&true)
        });
        if serials.is_empty() {
            known.into_iter().for_each(|place| self.alerts[place].note(device, false, false));
            return;
        }
        let cause = Trigger::new(AlertKind::Duplicate, &[]);
        let place = known.unwrap_or_else(|| self.open(cause, device, Boundary::default()));
        let (open, note) =
            (&mut self.alerts[place], Some(Note::Serials { serials: serials.clone() }));
        open.changed |= open.tracked.tracking.cause.note != note;
        open.tracked.tracking.cause.note = note;
        open.note(device, true, false);
    }

    /// `expected` has every device that is expected and not connected. `listening` is how long they
    /// could have been heard without a break.
    pub fn enter_silences(
        &mut self,
        expected: &BTreeMap<DeviceName, ExpectedDevice>,
        listening: SignedDuration,
    ) {
        let now = self.now;
        let mut silent = BTreeMap::from_iter(
            expected
                .iter()
                .filter_map(|(device, absent)| Some((device, (absent, absent.state(now)?)))),
        );
        for open in self.alerts.iter_mut().filter(|open| open.is_silence()) {
            for device in open.tracked.alert.devices.clone() {
                let state = silent.remove(&device).map(|(_, state)| state);
                open.note(&device, state.is_some(), state == Some(AlertState::Confirmed));
            }
        }
        silent.retain(|_, (absent, _)| absent.had_time_to_reconnect(listening));
        for (device, (absent, _)) in silent {
            let found = self.find(&absent.cause(), &BTreeSet::new(), device);
            let open =
                found.unwrap_or_else(|| self.open(absent.cause(), device, Boundary::default()));
            self.alerts[open].note(device, true, false);
        }
    }

    pub fn close(self) -> Vec<ChangedAlert> {
        let settle = |OpenAlert { mut tracked, is_new, comparison, .. }| {
            let TrackedAlert { alert, tracking } = &mut tracked;
            let over = !tracking.members.values().any(|&affected| affected);
            let listed = tracking.members.iter().filter(|&(_, &affected)| affected || over);
            alert.devices = listed.map(|(device, _)| device.clone()).collect();

            if let Some(sides) = tracking.boundary.selectors(&tracking.cause, &alert.devices) {
                alert.show_by(&sides);
            }
            alert.touch(self.now);
            let moved = tracked.settle(over);
            ChangedAlert { tracked, has_moved: is_new || moved, comparison }
        };
        self.alerts.into_iter().filter(|open| open.changed).map(settle).collect()
    }

    /// Someone who accepted a loss has not accepted another, so only a silence joins such an alert.
    fn find(
        &mut self,
        cause: &Trigger,
        names: &BTreeSet<&BenchmarkName>,
        device: &DeviceName,
    ) -> Option<usize> {
        self.alerts.iter_mut().position(|open| {
            (open.is_silence() || open.takes_new_losses()) && open.absorb(cause, names, device)
        })
    }

    fn open(&mut self, cause: Trigger, device: &DeviceName, boundary: Boundary) -> usize {
        let mut hasher = DefaultHasher::new();
        (self.now, device, self.alerts.len()).hash(&mut hasher);
        let mut alert = Alert {
            id: format!("{:012x}", hasher.finish() >> 16),
            kind: cause.kind,
            state: AlertState::Raised,
            summary: String::new(),
            diagnosis: None,
            devices: Vec::new(),
            benchmarks: Vec::new(),
            raised: self.now,
            updated: self.now,
            base: Vec::new(),
            head: Vec::new(),
        };
        alert.show_by(&boundary.own);
        let tracked = TrackedAlert {
            alert,
            tracking: Tracking {
                cause,
                members: BTreeMap::new(),
                gpus: BTreeMap::new(),
                worst: None,
                losses: BTreeMap::new(),
                sizes: BTreeMap::new(),
                boundary: boundary.fleet,
                past_limit: false,
                outdated_diagnosis: None,
                is_withdrawn: false,
                earlier_states: Vec::new(),
                confirmed: false,
            },
        };
        self.alerts.push(OpenAlert { tracked, is_new: true, changed: true, comparison: None });
        self.alerts.len() - 1
    }
}

impl OpenAlert {
    fn is_silence(&self) -> bool {
        self.tracked.alert.kind == AlertKind::Silence
    }

    fn is_of_incidents(&self) -> bool {
        let TrackedAlert { alert, tracking } = &self.tracked;
        !matches!(alert.kind, AlertKind::Silence | AlertKind::Duplicate) && !tracking.past_limit
    }

    fn is_accepted(&self) -> bool {
        self.tracked.alert.state == AlertState::Acknowledged
    }

    fn takes_new_losses(&self) -> bool {
        self.tracked.alert.state < AlertState::Acknowledged
    }

    /// What strikes a device a second time is news, though the cause looks the same.
    fn absorb(
        &mut self,
        cause: &Trigger,
        names: &BTreeSet<&BenchmarkName>,
        device: &DeviceName,
    ) -> bool {
        let TrackedAlert { alert, tracking } = &mut self.tracked;
        let again = cause.shifts.is_empty() && tracking.members.get(device) == Some(&false);
        let same = names.is_empty() || alert.benchmarks.iter().any(|name| names.contains(name));
        !again && tracking.cause.absorb(cause, same)
    }

    /// Takes out of a detection the incidents that were accepted with this alert.
    fn take_accepted(
        &mut self,
        detection: &mut Detection,
        device: &DeviceName,
    ) -> Vec<(Incident, Option<f64>)> {
        if !self.is_accepted() {
            return Vec::new();
        }
        let TrackedAlert { alert, tracking } = &self.tracked;

        let is_accepted = |(Incident { benchmark, loss, .. }, _): &(Incident, _)| {
            alert.benchmarks.contains(benchmark)
                && tracking
                    .losses
                    .get(benchmark)
                    .is_none_or(|most| *loss <= CLEARLY_WORSE_FACTOR * most + CLEARLY_WORSE_MARGIN)
        };
        let (accepted, others): (Vec<_>, _) =
            detection.incidents.iter().cloned().partition(is_accepted);
        let is_related = detection.related.as_ref() == Some(&alert.id);
        if accepted.is_empty()
            || !is_related && !self.absorb(&detection.cause, &BTreeSet::new(), device)
        {
            return Vec::new();
        }
        detection.incidents = others;
        accepted
    }

    fn add(
        &mut self,
        incidents: Vec<(Incident, Option<f64>)>,
        boundary: &Boundary,
        state: &mut DeviceState,
    ) {
        if incidents.is_empty() {
            return;
        }
        self.changed = true;
        let is_accepted = self.tracked.was_accepted();
        let TrackedAlert { alert, tracking } = &mut self.tracked;
        tracking.boundary.join(boundary.fleet.clone());
        for (incident, change) in incidents {
            let (name, loss) = (incident.benchmark.clone(), incident.loss);
            if let Err(place) = alert.benchmarks.binary_search(&name) {
                alert.benchmarks.insert(place, name.clone());
            }
            if incident.has_other_sizes {
                tracking.sizes.entry(name.clone()).or_default().insert(incident.size.clone());
            }
            let largest = tracking.losses.entry(name.clone()).or_insert(loss);
            if !is_accepted {
                *largest = largest.max(loss);
            }
            let is_worst = tracking.worst.as_ref().is_none_or(|worst| loss > worst.loss);
            if let Some(change) = change.filter(|_| is_worst) {
                tracking.worst = Some(WorstLoss { benchmark: name.clone(), loss, change });
            }
            state.starts.insert((incident.since.clone(), name, incident.symptom));
            let change = change.or(incident.change);
            state.incidents.push(Incident { alert: alert.id.clone(), change, ..incident });
        }
    }

    fn note_gpus(&mut self, device: &DeviceName, gpus: BTreeSet<String>) {
        let known = self.tracked.tracking.gpus.entry(device.clone()).or_default();
        self.changed |= *known != gpus;
        *known = gpus;
    }

    fn note(&mut self, device: &DeviceName, affected: bool, confirmed: bool) {
        let members = &mut self.tracked.tracking.members;
        if members.get(device).is_some_and(|&affected| affected) != affected {
            members.insert(device.clone(), affected);
            self.tracked.tracking.is_withdrawn = false;
            self.changed = true;
        }
        if confirmed && !self.tracked.tracking.confirmed {
            self.tracked.tracking.confirmed = true;
            self.changed = true;
        }
    }
}

fn regression_between(
    dataset: &Dataset,
    policy: &Policy,
    sides: &Sides<Vec<Selector>>,
) -> Option<Comparison> {
    // An outlier has no base.
    if sides.base.is_empty() {
        return None;
    }
    let policy = Policy { expect: BTreeSet::new(), ..policy.clone() };
    let comparison =
        compare(dataset, &Request::new(sides.clone().map(Selection::literal), policy)).ok()?;
    (comparison.verdict() == Verdict::Regression).then_some(comparison)
}
