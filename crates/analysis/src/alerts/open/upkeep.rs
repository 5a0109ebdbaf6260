//! What happens to open alerts apart from reviews: limits, and edits of stored runs.

use warpwatch_protocol::{DeviceName, FactName};

use super::{OpenAlert, OpenAlerts};
use crate::alerts::{
    alert::AlertKind,
    boundary::Boundary,
    state::DeviceState,
    tracked::TrackedAlert,
    trigger::{Note, Trigger},
    update::Detection,
};

impl OpenAlerts {
    /// All devices whose results are set aside for their names share one alert.
    pub fn enter_limit(&mut self, device: &DeviceName, reason: &str) {
        let known = self.alerts.iter().position(|open| open.tracked.tracking.past_limit);
        let place = known.unwrap_or_else(|| {
            let cause = Trigger {
                note: Some(Note::Message(reason.into())),
                ..Trigger::new(AlertKind::Failure, &[])
            };
            self.open(cause, device, Boundary::default())
        });
        self.alerts[place].tracked.tracking.past_limit = true;
        self.alerts[place].note(device, true, false);
    }

    /// For a device that has room for names again.
    pub fn leave_limit(&mut self, device: &DeviceName) {
        let own = self.alerts.iter_mut().filter(|open| open.tracked.tracking.past_limit);
        own.for_each(|open| open.note(device, false, false));
    }

    /// For a device that has left the fleet, or has no run left to judge.
    pub fn leave(&mut self, device: &DeviceName) {
        self.alerts.iter_mut().for_each(|open| open.withdraw(device));
    }

    /// Returns to their alerts the incidents that an edit had withdrawn and that are found again.
    pub(super) fn take_back(&mut self, detection: &mut Detection, state: &mut DeviceState) {
        for (mut incident, change) in std::mem::take(&mut detection.incidents) {
            // The earliest alert that fits is the one that an undo restores.
            let fitting = state.withdrawn.iter().enumerate().find_map(|(place, earlier)| {
                let fits = |open: &OpenAlert| {
                    earlier.is(&incident)
                        && open.tracked.alert.id == earlier.alert
                        && open.has_cause_of(detection)
                };
                Some((place, self.alerts.iter().position(fits)?))
            });
            let Some((place, alert)) = fitting else {
                detection.incidents.push((incident, change));
                continue;
            };
            let earlier = state.take_withdrawn(place);
            (incident.confirmed, incident.found) = (earlier.confirmed, earlier.found);
            let open = &mut self.alerts[alert];
            open.add(vec![(incident, change)], &detection.boundary, state);
        }
    }

    pub fn rename(&mut self, from: &DeviceName, to: &DeviceName) {
        for open in self.alerts.iter_mut().filter(|open| !open.is_silence()) {
            let TrackedAlert { alert, tracking } = &mut open.tracked;
            let Some(affected) = tracking.members.remove(from) else { continue };
            *tracking.members.entry(to.clone()).or_default() |= affected;
            if let Some(gpus) = tracking.gpus.remove(from) {
                tracking.gpus.entry(to.clone()).or_default().extend(gpus);
            }
            let selectors = alert.base.iter_mut().chain(&mut alert.head);
            for selector in selectors.filter(|selector| **selector == format!("device={from}")) {
                *selector = format!("device={to}");
            }
            open.changed = true;
        }
    }

    /// Whether an alert rests on this value of a fact.
    pub fn mentions(&self, fact: &FactName, value: &str) -> bool {
        self.alerts.iter().map(|open| &open.tracked.tracking).any(|tracking| {
            let own = tracking.cause.shifts.iter().filter(|shift| shift.name == *fact);
            own.flat_map(|shift| [&shift.from, &shift.to]).any(|one| one.as_deref() == Some(value))
                || tracking.boundary.had(fact, value)
        })
    }

    /// After a correction that left no run with this value of a fact.
    pub fn replace_value(&mut self, fact: &FactName, old: &str, new: Option<&str>) {
        for open in &mut self.alerts {
            let TrackedAlert { alert, tracking } = &mut open.tracked;
            let before = tracking.clone();
            let own = tracking.cause.shifts.iter_mut().filter(|shift| shift.name == *fact);
            for value in own.flat_map(|shift| [&mut shift.from, &mut shift.to]) {
                if value.as_deref() == Some(old) {
                    *value = new.map(Into::into);
                }
            }
            tracking.cause.shifts.retain(|shift| shift.from != shift.to);
            tracking.boundary.replace_value(fact, old, new);
            open.changed |= *tracking != before;
            if tracking.cause.shifts != before.cause.shifts {
                // It quotes the old values, which an undo may bring back.
                if let Some(diagnosis) = alert.diagnosis.take() {
                    tracking.outdated_diagnosis = Some((before.cause.shifts, diagnosis));
                }
                let valid = tracking
                    .outdated_diagnosis
                    .take_if(|(shifts, _)| *shifts == tracking.cause.shifts);
                alert.diagnosis = valid.map(|(_, diagnosis)| diagnosis);
            }
        }
    }
}

impl OpenAlert {
    /// Takes out a device that has not recovered.
    pub(super) fn withdraw(&mut self, device: &DeviceName) {
        if self.tracked.tracking.members.get(device) == Some(&true) {
            self.note(device, false, false);
            self.tracked.tracking.is_withdrawn = true;
        }
    }

    /// A correction may have given the same loss another cause.
    fn has_cause_of(&self, detection: &Detection) -> bool {
        let (own, other) = (&self.tracked.tracking.cause, &detection.cause);
        own.kind == other.kind && own.shifts.is_empty() && other.shifts.is_empty()
            || own.clone().absorb(other, true)
    }
}
