//! An alert in one line.

mod message;

use warpwatch_analysis::{
    alerts::{AlertKind, AlertState, ChangedAlert, Note, TrackedAlert, Tracking},
    data::Shift,
    stats::FROM_ZERO,
};
use warpwatch_protocol::{DeviceName, printable};

use crate::{comparison::ComparisonReport, names, words};

pub use self::message::{Message, message};

/// Gives an alert its summary, and a new one its diagnosis.
pub fn word(ChangedAlert { mut tracked, comparison, .. }: ChangedAlert) -> TrackedAlert {
    tracked.alert.summary = printable(&summary(&tracked));
    if tracked.alert.state == AlertState::Closed && tracked.tracking.is_withdrawn {
        tracked.alert.summary += ". An edit or a retirement closed this alert";
    }
    if let Some(comparison) = comparison {
        tracked.alert.diagnosis = Some(ComparisonReport::new(comparison).paragraph());
    }
    tracked
}

fn summary(TrackedAlert { alert, tracking }: &TrackedAlert) -> String {
    let Tracking { cause, worst, .. } = tracking;
    let note = cause.note.as_ref().map(|note| match note {
        Note::Message(text) => text.clone(),
        Note::Observed(shifts) => words::list_up_to(2, shifts.iter().map(words::shift)),
        Note::Clock(shortfall) => words::clock(shortfall),
        Note::Serials { serials } => {
            words::list_up_to(3, serials.iter().map(|one| format!("{one:.64}")))
        }
    });
    let devices = match &alert.devices[..] {
        few @ ([_] | [_, _] | [_, _, _]) => {
            words::devices(few.iter().map(|device| with_gpus(device, tracking)))
        }
        many => words::count(many.len(), "device"),
    };
    if let Some(reason) = note.as_ref().filter(|_| tracking.past_limit) {
        return format!(
            "Results of {devices} are set aside: {reason}. Give the workload steady names, and `delete` the runs that hold the others"
        );
    }
    if let Some(serials) = note.as_ref().filter(|_| alert.kind == AlertKind::Duplicate) {
        return format!(
            "Several boards report as {devices}, with the serials {serials}. Enrol each under a name of its own, and move its runs with `rename OLD NEW --where serial=SERIAL`"
        );
    }
    let Some(first) = tracking.worst_benchmark().or(alert.benchmarks.first()) else {
        let since = cause.between.map(|period| format!(" since {:.0}", period.start));
        return format!("Nothing was heard from {devices}{}", since.unwrap_or_default());
    };
    let sizes = tracking.sizes_of(first).unwrap_or_default();
    let first = names::at_sizes(format!("{first:.100}"), sizes);
    let (subject, [is, fails]) = match alert.benchmarks.len() - 1 {
        0 => (first, ["is", "fails"]),
        more => (format!("{first} and {more} more"), ["are", "fail"]),
    };
    let up_to = if alert.benchmarks.len().max(alert.devices.len()) > 1 { "up to " } else { "" };
    let verdict = match worst.as_ref().map(|worst| worst.change) {
        Some(FROM_ZERO) => "rose from zero".into(),
        Some(-1.0) if up_to.is_empty() => "fell to zero".into(),
        Some(change) => format!("{is} worse by {up_to}{}", words::size(change)),
        None => format!("newly {fails}"),
    };
    let circumstances = match (alert.kind, &cause.shifts[..]) {
        (AlertKind::Outlier, []) => ", against peers with the same settings".into(),
        (AlertKind::Outlier, shifts) => {
            format!(", against peers: {:.300}", words::list_up_to(2, shifts.iter().map(difference)))
        }
        (_, []) => ", with no version or setting changed".into(),
        (_, shifts) => {
            let widened = |shift| from_every_value(shift, tracking);
            format!(" after {:.300}", words::list_up_to(2, shifts.iter().map(widened)))
        }
    };
    let note = note.map(|note| format!(" ({note:.200})")).unwrap_or_default();
    format!("{subject} {verdict} on {devices}{circumstances}{note}")
}

/// A device's name alone would point to a GPU that is sound, or that has taken the slow one's place.
fn with_gpus(device: &DeviceName, tracking: &Tracking) -> String {
    match tracking.gpus.get(device).filter(|gpus| !gpus.is_empty()) {
        Some(gpus) => {
            format!(
                "{device} ({})",
                words::list_up_to(2, gpus.iter().map(|id| format!("{id:.12}")))
            )
        }
        None => device.to_string(),
    }
}

fn difference(Shift { name, from, to }: &Shift) -> String {
    let [usual, own] = [from, to].map(|value| value.as_deref().unwrap_or("absent"));
    format!("{name} is {own}, not {usual}")
}

/// A change of a fact, from every value that some board had.
fn from_every_value(shift: &Shift, tracking: &Tracking) -> String {
    let mut shift = shift.clone();
    if let Some(values) = tracking.earlier_values(&shift.name).filter(|values| values.len() > 1) {
        let named = values.iter().map(|value| if value.is_empty() { "absent" } else { value });
        shift.from = Some(Vec::from_iter(named).join(" or "));
    }
    words::shift(&shift)
}
