//! Troubles that begin: steps, failures and outliers.

use std::{collections::BTreeMap, ops::Range};

use super::{OUTLIER_RUNS, Review};
use crate::{
    BenchmarkId, Outlier, Status, Subject,
    alerts::{
        AlertKind,
        cause::Cause,
        loss::{Loss, NEAR, streak},
        noise::Noise,
        track::{Track, Tracks},
        watch::{Harm, Sighting, Trouble, Watch},
    },
    evidence::fact_shifts,
    history::loss_sign,
    words,
};

/// One failure may be an accident, even where there never was one.
const LEAST_FAILURES: usize = 2;
/// The runs on either side that an alert's selectors name.
const SIDE_RUNS: usize = 10;
const LONG_SPELL: usize = 20;

/// One benchmark's trouble, before it is grouped with those that began with it.
struct Onset {
    id: BenchmarkId,
    track: Track,
    /// Indices of the track. The trouble begins at its end.
    base: Range<usize>,
    level: f64,
    loss: f64,
    /// The clearest onset says where all began.
    clarity: f64,
}

impl Onset {
    fn place(&self) -> usize {
        self.track.places[self.base.end]
    }
}

impl<'a> Review<'a> {
    pub(super) fn steps(&self, board: &Tracks<'a>, watch: &Watch) -> Vec<Sighting> {
        let onset = |&id: &BenchmarkId| {
            let (track, benchmark) = (board.fresh_losses(id)?, &self.dataset[id]);
            let bound = self.bound(&benchmark.name, loss_sign(benchmark.better)?);
            let planned = board.planned(&track);
            let candidates = Loss::candidates(&track.values, &planned, bound);
            candidates.first()?;
            let noise = self.noise(board, id);
            let loss = candidates.iter().find(|loss| loss.chance(&noise) <= self.rate(board))?;
            let cut = loss.place_among(&planned, &noise);
            let base = (loss.cut - loss.base.len()).min(cut - 1)..cut;
            let (level, clarity, loss) = (loss.level, loss.clarity(&noise), loss.size);
            Some(Onset { id, track, base, level, loss, clarity })
        };
        self.group(board, watch, AlertKind::Step, board.losses.keys().filter_map(onset).collect())
    }

    pub(super) fn failures(&self, board: &Tracks<'a>, watch: &Watch) -> Vec<Sighting> {
        let faulty = board.newest().entries.iter().filter(|entry| entry.value().is_none());
        let named = faulty.map(|entry| (&self.dataset[entry.benchmark].name, entry.benchmark));
        let onset = |(name, id)| {
            let track = board.fresh_failures(name);
            let cut = track.values.iter().rposition(|&failed| failed == 0.0)? + 1;
            let failures = Some(track.values.len() - cut).filter(|&runs| runs >= LEAST_FAILURES)?;
            let peers = Noise::of_failures(self.peers(board).map(|peer| peer.fresh_failures(name)));
            let strays = peers.strays(1.0).or(Noise::of_failures([track.clone()]).strays(1.0));
            let onset = Onset { id, track, base: 0..cut, level: 0.0, loss: 1.0, clarity: 0.0 };
            (strays.streak(failures) <= self.rate(board)).then_some(onset)
        };
        let mut named = BTreeMap::from_iter(named);
        // A lucky run between failures ends no trouble, so what follows it begins none.
        for trouble in troubles(board, watch, Harm::Failing) {
            named.remove(&trouble.benchmark);
        }
        self.group(board, watch, AlertKind::Failure, named.into_iter().filter_map(onset).collect())
    }

    /// All of a board's gaps are one sighting. If any is a known loss, they belong to its alert.
    pub(super) fn outlier<'o>(
        &self,
        board: &Tracks<'a>,
        watch: &Watch,
        found: impl Iterator<Item = &'o Outlier>,
    ) -> Option<Sighting> {
        let (mut kin, mut onsets, mut cause) = (None, Vec::new(), None);
        for outlier in found {
            let is_it = |&&id: &&BenchmarkId| Subject::from(&self.dataset[id]) == outlier.subject;
            let Some(&id) = board.losses.keys().find(is_it) else { continue };
            let benchmark = &self.dataset[id];
            let mut known = troubles(board, watch, Harm::Slower);
            if let Some(trouble) = known.find(|trouble| trouble.is_about(benchmark)) {
                kin = Some(trouble.alert.clone());
                continue;
            }
            let (track, sign) = (board.fresh_losses(id)?, loss_sign(benchmark.better)?);
            let (level, loss) = (sign * outlier.median.ln(), outlier.subject.rank(outlier.change));
            let apart = track.values.iter().rev().take_while(|&value| value - level > loss / 2.0);
            let cut = track.values.len() - apart.count();
            let (own, head) = (Noise::of_values([&track.values[..]]), &track.values[cut..]);
            // A short spell since the last upgrade is a step, or else noise.
            let always = cut <= board.planned(&track).pop().unwrap_or(0);
            if head.len() >= if always { OUTLIER_RUNS } else { LONG_SPELL }
                && loss > self.bound(&benchmark.name, sign)
                && streak(head, level, &own, &self.noise(board, id)) <= self.rate(board)
            {
                onsets.push(Onset { id, track, base: cut..cut, level, loss, clarity: 0.0 });
                let note = outlier.clocks.first().cloned();
                cause.get_or_insert(Cause {
                    note,
                    ..Cause::new(AlertKind::Outlier, &outlier.facts)
                });
            }
        }
        Some(Sighting { kin, ..self.sighting(board, cause?, &onsets) })
    }

    fn group(
        &self,
        board: &Tracks,
        watch: &Watch,
        kind: AlertKind,
        mut onsets: Vec<Onset>,
    ) -> Vec<Sighting> {
        onsets.sort_by(|left, right| right.clarity.total_cmp(&left.clarity));
        let mut sightings = Vec::new();
        while let Some(lead) = onsets.first() {
            let (place, cause) = (lead.place(), self.cause(board, kind, lead));
            let sides = sides(board, lead);
            // What began at another upgrade has another cause, however near.
            let goes_with = |onset: &Onset, place: usize| {
                onset.place() == place
                    || onset.place().abs_diff(place) <= NEAR
                        && !board.planned(&onset.track).contains(&onset.base.end)
            };
            let harm = harm(kind);
            let kin = troubles(board, watch, harm).find(|trouble| {
                let is_new_step =
                    onsets.iter().any(|onset| trouble.is_about(&self.dataset[onset.id]));
                !is_new_step
                    && board.place(&trouble.since).is_some_and(|since| goes_with(lead, since))
            });
            let kin = kin.map(|trouble| trouble.alert.clone());
            let together = Vec::from_iter(onsets.extract_if(.., |onset| goes_with(onset, place)));
            sightings.push(Sighting { kin, sides, ..self.sighting(board, cause, &together) });
        }
        sightings
    }

    fn cause(&self, board: &Tracks, kind: AlertKind, onset: &Onset) -> Cause {
        let runs =
            Vec::from_iter(onset.track.places.iter().map(|&place| board.history.runs[place]));
        let (before, after) = (&runs[onset.base.clone()], &runs[onset.base.end..]);
        let note = if kind == AlertKind::Failure {
            board.newest().entries.iter().find_map(|entry| match entry.status {
                Status::Failed(fault) | Status::Skipped(fault) if entry.benchmark == onset.id => {
                    let fault = &self.dataset[fault];
                    Some(format!("{}: {}", fault.code, fault.reason.lines().next().unwrap_or("")))
                }
                _ => None,
            })
        } else {
            let observed =
                fact_shifts(before, after).into_iter().filter(|shift| shift.name.is_observed());
            Some(words::list_up_to(2, observed)).filter(|note| !note.is_empty())
        };
        Cause { note, ..Cause::between(kind, runs[onset.base.end - 1], after[0]) }
    }

    fn sighting(&self, board: &Tracks, cause: Cause, onsets: &[Onset]) -> Sighting {
        let harm = harm(cause.kind);
        let trouble = |onset: &Onset| {
            let benchmark = &self.dataset[onset.id];
            Trouble {
                alert: String::new(),
                harm,
                gpu_uuid: board.gpu_uuid.map(Into::into),
                benchmark: benchmark.name.clone(),
                version: benchmark.version,
                size: benchmark.size.clone(),
                level: onset.level,
                loss: onset.loss,
                since: board.history.runs[onset.place()].id.clone(),
                found: board.newest().id.clone(),
                confirmed: false,
            }
        };
        let worst = onsets.iter().max_by(|left, right| left.loss.total_cmp(&right.loss));
        let worst = worst.filter(|_| harm == Harm::Slower).and_then(|onset| {
            let benchmark = &self.dataset[onset.id];
            // It is stored as JSON, which has no infinity.
            let change = (loss_sign(benchmark.better)? * onset.loss).exp_m1().min(f64::MAX);
            Some((benchmark.name.clone(), onset.loss, change))
        });
        let troubles = onsets.iter().map(trouble).collect();
        Sighting { cause, kin: None, troubles, worst, sides: <_>::default() }
    }
}

fn harm(kind: AlertKind) -> Harm {
    if kind == AlertKind::Failure { Harm::Failing } else { Harm::Slower }
}

fn troubles<'w>(board: &Tracks, watch: &'w Watch, harm: Harm) -> impl Iterator<Item = &'w Trouble> {
    let own = move |trouble: &&Trouble| {
        trouble.harm == harm && board.has_gpu(trouble.gpu_uuid.as_deref())
    };
    watch.troubles.iter().filter(own)
}

fn sides(board: &Tracks, Onset { track, base, .. }: &Onset) -> [Vec<String>; 2] {
    let before = &track.places[base.start.max(base.end.saturating_sub(SIDE_RUNS))..base.end];
    [before, &track.places[base.end..]].map(|places| {
        let runs = places.iter().take(SIDE_RUNS).map(|&place| &board.history.runs[place].id);
        let device = format!("device={}", board.history.device);
        [device].into_iter().chain(runs.map(|run| format!("run={run}"))).collect()
    })
}
