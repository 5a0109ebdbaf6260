//! What is remembered of a device between reviews. It is stored as JSON.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warpwatch_protocol::{BenchmarkName, RunId};

use super::incident::{Incident, Symptom};

const MOST_BOARDS: usize = 8;
/// For one benchmark. So many edits in a row can be undone with their alerts.
const MOST_WITHDRAWN: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceState {
    /// Devices for which this is the same are peers.
    pub hardware: String,
    pub(super) boards: usize,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_several_gpus: bool,
    /// A recent upgrade, as `NAME=VALUE`. Devices that share it are tested together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) upgrade: Option<String>,
    #[serde(rename = "troubles")]
    pub(super) incidents: Vec<Incident>,
    /// The runs at which an incident began or ended. What lies before is neither a base nor noise.
    pub(super) starts: BTreeSet<(RunId, BenchmarkName, Symptom)>,
    /// Of the boards that take turns under its name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) sharing_serials: BTreeSet<String>,
    /// Its stored runs were edited, so the next review finds its incidents anew.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) edited: bool,
    /// The incidents that ended with an edit, the latest last. An undo may bring them back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) withdrawn: Vec<Incident>,
}

impl DeviceState {
    pub(crate) const RUNS_OF_A_BOARD: usize = 40;

    /// More than a step needs, so that a loss with a known beginning is raised as what it is.
    pub(super) const OUTLIER_RUNS: usize = 5;

    /// After runs of the device were deleted or corrected.
    pub fn note_edit(&mut self) {
        (self.edited, self.boards) = (true, 0);
    }

    /// For a state that has lost its incidents, so that a review finds them anew.
    pub fn forget_onsets(&mut self) {
        self.starts.clear();
        self.note_edit();
    }

    /// Withdraws those of its earlier incidents that it has no longer.
    pub(super) fn withdraw_all_but_standing(&mut self, earlier: &[Incident]) {
        for incident in earlier.iter().filter(|one| !self.incidents.iter().any(|own| own.is(one))) {
            let is_alike = |other: &Incident| other.subject() == incident.subject();
            if self.withdrawn.iter().filter(|other| is_alike(other)).count() >= MOST_WITHDRAWN
                && let Some(oldest) = self.withdrawn.iter().position(is_alike)
            {
                self.withdrawn.remove(oldest);
            }
            self.withdrawn.push(incident.clone());
        }
    }

    /// Those that took its place after later edits are forgotten.
    pub(super) fn take_withdrawn(&mut self, place: usize) -> Incident {
        let incident = self.withdrawn.remove(place);
        self.withdrawn.extract_if(place.., |later| later.is(&incident)).for_each(drop);
        incident
    }

    /// No undo brings back a loss that new runs have ended.
    pub(super) fn forget_recovered(&mut self, earlier: &[Incident]) {
        for incident in earlier.iter().filter(|one| !self.incidents.iter().any(|own| own.is(one))) {
            self.withdrawn.retain(|other| other.subject() != incident.subject());
        }
    }

    /// After an edit, without those of the incidents that a review must find again.
    pub(super) fn standing_starts(&self) -> impl Iterator<Item = &(RunId, BenchmarkName, Symptom)> {
        let sought = self.incidents.iter().filter(|one| self.edited && one.is_own_step());
        let sought =
            BTreeSet::from_iter(sought.map(|one| (&one.since, &one.benchmark, &one.symptom)));
        self.starts
            .iter()
            .filter(move |(run, name, symptom)| !sought.contains(&(run, name, symptom)))
    }

    /// Takes over the incidents of a device that was merged into this one.
    pub fn merge(&mut self, other: Self) {
        self.incidents.extend(other.incidents);
        self.starts.extend(other.starts);
        self.withdrawn.extend(other.withdrawn);
    }

    /// What this device has in an alert, the largest loss first.
    pub fn affected(&self, alert: &str) -> Vec<Affected> {
        let mut own =
            Vec::from_iter(self.incidents.iter().filter(|incident| incident.alert == alert));
        own.sort_by(|one, other| other.loss.total_cmp(&one.loss));
        let affected = |incident: Incident| Affected {
            gpu_uuid: incident.gpu_uuid,
            serial: incident.serial,
            benchmark: incident.benchmark,
            version: incident.version,
            size: incident.size,
            failing: incident.symptom == Symptom::Failing,
            change: incident.change,
            since: incident.since,
        };
        own.into_iter().cloned().map(affected).collect()
    }

    /// Of the boards that take turns under its name. Empty unless there are several.
    pub fn sharing_serials(&self) -> &BTreeSet<String> {
        &self.sharing_serials
    }

    /// The first bad run of each incident, and of each that an undo may bring back.
    pub fn onsets(&self) -> impl Iterator<Item = &RunId> {
        self.incidents.iter().chain(&self.withdrawn).map(|incident| &incident.since)
    }

    /// How many of the device's latest runs a review needs. The first one finds out its GPUs.
    pub fn runs_wanted(&self) -> usize {
        Self::RUNS_OF_A_BOARD
            * if self.boards == 0 { MOST_BOARDS } else { self.boards.min(MOST_BOARDS) }
    }

    /// The recent upgrade by which [`Review::upgrade`](super::Review::upgrade) pools this device with others.
    pub fn upgrade(&self) -> Option<&str> {
        self.upgrade.as_deref()
    }

    pub fn has_incident(&self) -> bool {
        !self.incidents.is_empty()
    }

    /// How many of its latest runs the search for outliers needs.
    pub fn latest_runs_wanted(&self) -> usize {
        Self::OUTLIER_RUNS * self.boards.clamp(1, MOST_BOARDS)
    }
}

/// One benchmark on one GPU, that is slower or fails from a run on.
#[derive(Debug, Clone, Serialize)]
pub struct Affected {
    pub gpu_uuid: Option<String>,
    pub serial: Option<String>,
    pub benchmark: BenchmarkName,
    pub version: u32,
    pub size: Option<String>,
    pub failing: bool,
    /// When it was found, as a share.
    pub change: Option<f64>,
    pub since: RunId,
}
