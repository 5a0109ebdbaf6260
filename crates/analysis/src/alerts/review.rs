//! Looks at devices' recent runs for incidents that begin, last or end.

mod after_edit;
mod detect;
mod pool;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use warpwatch_protocol::{BenchmarkName, DeviceName};

use super::{
    incident::Incident,
    noise::{NoiseHistory, stretches},
    series::BoardSeries,
    state::DeviceState,
    update::Update,
};
use crate::{
    compare::LEAST_RUNS,
    data::{BenchmarkId, Board, Class, Dataset, Policy},
    fleet::Outlier,
    rates,
    stats::Direction,
};

/// Every device in the dataset lends its noise to those of the same hardware.
pub struct Review<'a> {
    dataset: &'a Dataset,
    states: &'a BTreeMap<DeviceName, DeviceState>,
    policy: &'a Policy,
    fleet: usize,
    boards: Vec<BoardSeries<'a>>,
    noises: RefCell<BTreeMap<(Class<'a>, BenchmarkId), Rc<NoiseHistory>>>,
    pools: RefCell<BTreeMap<(Class<'a>, String), pool::Pooled>>,
    asked_peers: Cell<bool>,
}

impl<'a> Review<'a> {
    /// The boards of one hardware that are enough to know its noise.
    pub const PEERS: usize = 50;

    /// `fleet` counts all devices, since each is a chance of a false alert.
    pub fn new(
        dataset: &'a Dataset,
        states: &'a BTreeMap<DeviceName, DeviceState>,
        policy: &'a Policy,
        fleet: usize,
    ) -> Self {
        let boards = dataset.histories().into_iter().map(|history| {
            let state = states.get(history.device);
            BoardSeries::new(dataset, history, state)
        });
        Self {
            dataset,
            states,
            policy,
            fleet,
            boards: boards.collect(),
            noises: RefCell::default(),
            pools: RefCell::default(),
            asked_peers: Cell::default(),
        }
    }

    /// Follows the incidents that a device has, and looks for steps and failures.
    pub fn runs(&self, device: &DeviceName) -> Update {
        let mut update = self.update(device);
        let (boards, state) = (self.boards_of(device), &mut update.state);
        if boards.is_empty() {
            return update;
        }
        let is_read = |run: &_| boards.iter().any(|board| board.place(run).is_some());
        state.boards = boards.len();
        let several = boards.iter().any(|board| board.history.gpu_uuid.is_some());
        let gpus_changed = std::mem::replace(&mut state.has_several_gpus, several) != several;
        let hardware = boards[0].history.class.iter().map(|(_, value)| format!("{value:.100}"));
        state.hardware = Vec::from_iter(hardware).join(", ");
        state.upgrade = boards.iter().find_map(|board| board.recent_upgrade());
        state.starts.retain(|(run, ..)| is_read(run));

        state.starts = state.standing_starts().cloned().collect();
        let before = std::mem::take(&mut state.incidents);
        let edited = std::mem::take(&mut state.edited);
        if edited {
            update.detections = self.follow_edited(&boards, &before, state);
        } else {
            self.follow_all(&boards, &before, state);
            state.forget_recovered(&before);
        }
        let has_several = boards.iter().any(|board| board.history.serial.is_some());
        let sharing =
            if has_several { self.dataset.serials_in_turn(device) } else { BTreeSet::new() };
        let shared_before = std::mem::replace(&mut state.sharing_serials, sharing);
        update.follows_edit = edited;
        update.incidents_changed = edited
            || state.incidents != before
            || state.sharing_serials != shared_before
            || gpus_changed && state.has_incident();
        let standing = update.detections.iter().flat_map(|detection| &detection.incidents);
        let standing = BTreeSet::from_iter(standing.map(|(incident, _)| incident.subject()));
        let mut found = Vec::new();
        for board in boards {
            found.extend(self.steps(board, &update.state));
            found.extend(self.failures(board, &update.state));
        }
        for detection in &mut found {
            detection.incidents.retain(|(incident, _)| !standing.contains(&incident.subject()));
        }
        update.detections.extend(found);
        update
    }

    /// Tests a device together with those in the dataset that took the same [upgrade](DeviceState::upgrade).
    pub fn upgrade(&self, device: &DeviceName) -> Update {
        let mut update = self.update(device);
        for board in self.boards_of(device) {
            update.detections.extend(self.pooled_steps(board, &update.state));
        }
        update
    }

    /// Holds what [`Survey::outliers`](crate::fleet::Survey::outliers) found on a device against its longer history.
    pub fn outliers(&self, device: &DeviceName, found: &[Outlier]) -> Update {
        let mut update = self.update(device);
        for board in self.boards_of(device) {
            let own = found.iter().filter(|outlier| {
                let Board { gpu_uuid, serial, .. } = &outlier.board;
                outlier.board.device == *device && board.is(gpu_uuid.as_deref(), serial.as_deref())
            });
            update.detections.extend(self.outlier(board, &update.state, own));
        }
        update
    }

    /// False where more peers would have changed nothing so far, and need not be read.
    pub fn asked_peers(&self) -> bool {
        self.asked_peers.get()
    }

    fn update(&self, device: &DeviceName) -> Update {
        Update::unchanged(device.clone(), self.states.get(device).cloned().unwrap_or_default())
    }

    /// For each board and GPU, its history on the hardware that it has now.
    fn boards_of(&self, device: &DeviceName) -> Vec<&BoardSeries<'a>> {
        let mut seen = BTreeSet::new();
        let own = self.boards.iter().rev().filter(|board| board.history.device == device);
        own.filter(|board| seen.insert((board.history.gpu_uuid, board.history.serial))).collect()
    }

    fn follow_all<'i>(
        &self,
        boards: &[&BoardSeries<'a>],
        incidents: impl IntoIterator<Item = &'i Incident>,
        state: &mut DeviceState,
    ) {
        for incident in incidents {
            if let Some(board) = board_of(boards, incident) {
                self.follow(board, incident.clone(), state);
            }
        }
    }

    fn is_over(&self, board: &BoardSeries, incident: &Incident) -> bool {
        let series = board.of(incident);
        let Some(latest) = series.values.last_chunk::<LEAST_RUNS>() else { return false };
        if incident.pooled {
            let upgrade = board.upgrades.last().copied();
            let undone = upgrade > board.place(&incident.since);
            return incident.is_over_on_average(&series.since(upgrade.unwrap_or(0)).values, undone);
        }
        let loss = board.losses.keys().map(|&id| &self.dataset[id]).find_map(|benchmark| {
            Direction::of_loss(benchmark.better).filter(|_| incident.is_about(benchmark))
        });
        incident.is_over(latest, self.margin(&incident.benchmark, loss.unwrap_or(Direction::Up)))
    }

    /// Puts an incident back into the state, unless it is over or its benchmark is no longer run.
    fn follow(&self, board: &BoardSeries, mut incident: Incident, state: &mut DeviceState) {
        let series = board.of(&incident);
        if let Some(first) = series.values.len().checked_sub(LEAST_RUNS) {
            let (latest, place) = (&series.values[first..], series.places[first]);
            if self.is_over(board, &incident) {
                let Incident { benchmark, symptom, since, confirmed, .. } = incident;
                // What passed before it was confirmed is noise, and the next review learns from it.
                if confirmed {
                    state.starts.insert((board.history.runs[place].id.clone(), benchmark, symptom));
                } else {
                    state.starts.remove(&(since, benchmark, symptom));
                }
                return;
            }
            let further = board.place(&incident.found).is_none_or(|found| found < place);
            incident.confirmed |= further && incident.persists(latest);
        }
        if !series.values.is_empty() {
            state.incidents.push(incident);
        }
    }

    /// The tolerance, as a log ratio.
    fn margin(&self, benchmark: &BenchmarkName, loss: Direction) -> f64 {
        loss.margin(self.policy.tolerance_of(benchmark))
    }

    /// Bonferroni's share of the fleet's rate, for one benchmark of this board.
    fn alpha(&self, board: &BoardSeries) -> f64 {
        rates::SERIES_ALERT.min(rates::FLEET_ALERT / (self.fleet * board.losses.len()) as f64)
    }

    fn peers(&self, board: &BoardSeries<'a>) -> impl Iterator<Item = &BoardSeries<'a>> {
        self.asked_peers.set(true);
        self.boards.iter().filter(|peer| peer.history.class == board.history.class)
    }

    fn noise(&self, board: &BoardSeries<'a>, id: BenchmarkId) -> Rc<NoiseHistory> {
        let pool = || {
            let all_series =
                self.peers(board).filter_map(|peer| Some((peer, peer.fresh_losses(id)?)));
            let all_series = Vec::from_iter(all_series);
            let pieces = all_series
                .iter()
                .map(|(peer, series)| stretches(&series.values, peer.planned(series)));
            Rc::new(NoiseHistory::of_values(pieces.flatten()))
        };
        let key = (board.history.class.clone(), id);
        Rc::clone(self.noises.borrow_mut().entry(key).or_insert_with(pool))
    }
}

fn board_of<'b, 'a>(
    boards: &[&'b BoardSeries<'a>],
    incident: &Incident,
) -> Option<&'b BoardSeries<'a>> {
    boards.iter().copied().find(|board| board.has(incident))
}
