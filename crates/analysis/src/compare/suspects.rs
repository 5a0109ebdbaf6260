//! What changed beside a loss, and which of those changes most likely made it.

use std::collections::{BTreeMap, BTreeSet};

use warpwatch_protocol::{BenchmarkName, FactKind, FactName, Layer, Property, fact};

use super::{
    failures::Rise,
    groups::{Group, Groups, Member},
    layers::PLATFORM,
    losses::{Loss, surest},
    row::Row,
    speeds::{Coverage, Speeds},
};
use crate::{
    data::{Board, ClockShortfall, Dataset, Finding, Processor, Shift, fact_shifts, typical},
    parallel::each_board,
    profile::TimeLost,
    stats::{Role, Sides, most_common},
};

/// The label that says which side a run is of, as in a stored paste. It differs whatever the cause.
pub const SIDE: &str = "side";
/// The most boards whose measured clocks are looked at.
const CLOCKED_BOARDS: usize = 20;

#[derive(Debug, Clone, PartialEq)]
pub enum Suspect {
    /// The workload's command or source changed, and its version did not.
    Edited(BenchmarkName),
    Clock(ClockShortfall),
    /// The head met throttling or other work, for these reasons, and the base did not.
    Warning {
        fact: FactName,
        reasons: Vec<String>,
    },
    Fact(Shift),
    /// Registers, an algorithm or the like.
    Details {
        benchmark: BenchmarkName,
        shifts: Vec<Shift<String>>,
    },
}

/// The likeliest causes, of which none is likelier than another, and the other changes in order.
#[derive(Debug, Clone, Default)]
pub struct Suspects {
    pub likeliest: Vec<Suspect>,
    pub others: Vec<Suspect>,
}

impl Suspects {
    /// Of the packages that changed, the one in which the lost time lies is the likeliest. None is likely where
    /// it lies in other code.
    pub(super) fn preferring(
        mut self,
        time_lost: &TimeLost,
        ruled_out: &BTreeSet<FactName>,
    ) -> Self {
        let is_it = |suspect: &Suspect| matches!(suspect, Suspect::Fact(shift) if time_lost.lies_in(&shift.name));
        let is_package = |suspect: &Suspect| matches!(suspect, Suspect::Fact(shift) if shift.name.package().is_some());
        let has_it = self.likeliest.iter().any(is_it);
        let is_ruled_out = |suspect: &mut Suspect| {
            if matches!(suspect, Suspect::Fact(shift) if ruled_out.contains(&shift.name)) {
                true
            } else if has_it {
                !is_it(suspect)
            } else {
                is_package(suspect) && time_lost.has_an_owner()
            }
        };
        let others = Vec::from_iter(self.likeliest.extract_if(.., is_ruled_out));
        self.others.splice(..0, others);
        self
    }
}

#[derive(Debug, Clone, serde::Serialize)]
pub struct ChangedFact {
    /// The most common change among the devices.
    #[serde(flatten)]
    pub shift: Shift,
    pub devices: usize,
    /// Those of them on which it changed in another way.
    #[serde(skip)]
    pub otherwise: usize,
}

/// Rows that lost or fail, of which the first is the one to explain, and the boards on which they do.
pub struct Harm<'a> {
    rows: Vec<&'a Row>,
    pub boards: BTreeSet<&'a Board>,
    /// What changed only on the other boards is no cause of the first.
    boards_of_first: BTreeSet<&'a Board>,
}

impl<'a> Harm<'a> {
    pub fn of_surest(losses: &[Loss<'a>]) -> Self {
        let boards_of_first = losses.first().map(|loss| loss.boards.clone()).unwrap_or_default();
        let beside_first = surest(losses).filter(|loss| !loss.boards.is_disjoint(&boards_of_first));
        Self {
            rows: beside_first.map(|loss| loss.row).collect(),
            boards_of_first,
            boards: surest(losses).flat_map(|loss| &loss.boards).copied().collect(),
        }
    }

    pub fn of_failures(rows: &'a [Row]) -> Self {
        let rows = Vec::from_iter(rows.iter().filter(|row| row.rise_in_failures() == Rise::Shown));
        let failing = |row: &&'a Row| row.boards_with(Finding::Failed);
        Self {
            boards: rows.iter().flat_map(failing).collect(),
            boards_of_first: rows.iter().take(1).flat_map(failing).collect(),
            rows,
        }
    }
}

/// The facts that changed on each board of the head: against its own base, or else a typical one.
pub struct BoardShifts<'a> {
    dataset: &'a Dataset,
    boards: BTreeMap<&'a Board, (&'a Member<'a>, Vec<Shift>)>,
}

impl<'a> BoardShifts<'a> {
    pub fn new(dataset: &'a Dataset, groups: &'a Groups<'a>) -> Self {
        let mut boards = BTreeMap::new();
        for group in groups.counted() {
            let is_refused = groups.compared.is_empty();
            let typical = typical(if is_refused {
                groups.apart.iter().flat_map(Group::base_runs).collect()
            } else {
                group.base_runs()
            });
            let of_member = |member: &'a Member<'a>| {
                let base = if member.ran_both() { &member.runs.base } else { &typical };
                member
                    .ran(Role::Head)
                    .then(|| (member, fact_shifts(Sides::new(base, &member.runs.head))))
            };
            for (member, shifts) in each_board(&group.members, of_member).flatten() {
                // A device is in several classes if its runs name two models of GPU and no UUID.
                let (_, known) = boards.entry(&member.board).or_insert((member, Vec::new()));
                known.extend(shifts.into_iter().filter(|shift| shift.name.as_str() != SIDE));
            }
        }
        Self { dataset, boards }
    }

    /// Somewhere in a fleet a temperature always differs, so an observed fact counts only where it
    /// changed on half of the boards, or on half of those that lost.
    pub fn changed_facts(&self, lost: &BTreeSet<&Board>) -> Vec<ChangedFact> {
        let telling = self.on(lost);
        let mut facts = tally(self.boards.values().flat_map(|(_, shifts)| shifts));
        facts.retain(|ChangedFact { shift, devices, .. }| {
            !shift.name.is_observed()
                || 2 * devices >= self.boards.len()
                || telling.iter().any(|other| other.name == shift.name)
        });
        facts
    }

    /// The facts that changed on these boards.
    fn on(&self, boards: &BTreeSet<&Board>) -> Vec<Shift> {
        let known = boards.iter().filter_map(|board| self.boards.get(board));
        let mut facts = tally(known.flat_map(|(_, shifts)| shifts));
        facts.retain(|fact| !fact.shift.name.is_observed() || 2 * fact.devices >= boards.len());
        facts.into_iter().map(|fact| fact.shift).collect()
    }

    /// Whether a setting changed that slows a host, or its cores ran at under half of their clock.
    pub fn has_cause_on_host(&self, board: &Board) -> bool {
        let Some((member, shifts)) = self.boards.get(board) else { return false };
        let clock = self.dataset.clock_shortfall(&member.runs.head, Processor::Cpu);
        shifts.iter().any(|shift| !shift.name.is_observed() && shift.name.explains(Layer::Cpu) > 1)
            || clock.is_some_and(|clock| clock.measured < 0.5 * clock.reported)
    }

    pub fn suspects(&self, harm: &Harm) -> Suspects {
        let Harm { rows, boards_of_first: boards, .. } = harm;
        let Some(&first) = rows.first() else { return Suspects::default() };
        let members = boards.iter().filter_map(|board| self.boards.get(board)).take(CLOCKED_BOARDS);
        let mut clocks =
            members.map(|(member, _)| self.dataset.clock_shortfalls(&member.runs.head));
        let clocks = clocks.find(|clocks| !clocks.is_empty()).unwrap_or_default();
        let mut ranked =
            Vec::from_iter(clocks.into_iter().map(|clock| (Rank::Clock, Suspect::Clock(clock))));
        if first.is_edited() {
            ranked.push((Rank::Edit, Suspect::Edited(first.subject.benchmark.clone())));
        }
        let shifts = self.on(boards);
        let speeds = Speeds::new(self.dataset, first, boards, |board| {
            self.boards.get(board).map(|(member, shifts)| (*member, &shifts[..]))
        });
        for shift in &shifts {
            let reasons = new_reasons(shift);
            // Another version of a library always lies at another path, which is then no second cause.
            let is_path = shifts.iter().any(|version| shift.name.is_path_of(&version.name));
            // Nor does any harm come of a disturbance that has ended.
            let is_relief = fact::WARNINGS.contains(&&shift.name) && reasons.is_empty();
            ranked.push(if is_path || is_relief {
                (Rank::Aside, Suspect::Fact(shift.clone()))
            } else if reasons.is_empty() {
                (
                    rank(&shift.name, rows, speeds.coverage(&shift.name)),
                    Suspect::Fact(shift.clone()),
                )
            } else {
                (Rank::Warning, Suspect::Warning { fact: shift.name.clone(), reasons })
            });
        }
        if harm.boards != *boards {
            let mut elsewhere = self.on(&harm.boards);
            elsewhere.retain(|other| shifts.iter().all(|shift| shift.name != other.name));
            ranked.extend(elsewhere.into_iter().map(|shift| (Rank::Aside, Suspect::Fact(shift))));
        }
        if let Some(&row) = rows.iter().find(|row| {
            !row.details.is_empty() && !row.is_edited() && row.subject.measure.is_none()
        }) {
            let rank = if std::ptr::eq(row, first) { Rank::Details } else { Rank::Aside };
            ranked.push((
                rank,
                Suspect::Details {
                    benchmark: row.subject.benchmark.clone(),
                    shifts: row.details.clone(),
                },
            ));
        }
        ranked.sort_by_key(|&(rank, _)| std::cmp::Reverse(rank));
        let best = ranked
            .iter()
            .take_while(|(rank, _)| *rank == ranked[0].0 && *rank > Rank::Aside)
            .count();
        let mut suspects = ranked.into_iter().map(|(_, suspect)| suspect);
        Suspects { likeliest: suspects.by_ref().take(best).collect(), others: suspects.collect() }
    }
}

/// How well a change explains a loss, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// It is listed and not blamed, as a label is for a loss in the platform.
    Aside,
    /// Many of the slow runs lack the change.
    Partial,
    /// A version or setting that is not known to touch the layer.
    Other,
    Details,
    /// In this order: how the change fits the slow runs, the fact table's rank for the layer, and
    /// whether the fact is the benchmark's own library.
    Known {
        coverage: Coverage,
        strength: usize,
        is_own_library: bool,
    },
    Warning,
    Clock,
    Edit,
}

fn rank(name: &FactName, rows: &[&Row], coverage: Coverage) -> Rank {
    match rank_of_kind(name, rows, coverage) {
        Rank::Other | Rank::Details | Rank::Known { .. } if coverage == Coverage::Partial => {
            Rank::Partial
        }
        Rank::Other if coverage == Coverage::Exact => {
            Rank::Known { coverage, strength: 0, is_own_library: false }
        }
        rank => rank,
    }
}

fn rank_of_kind(name: &FactName, rows: &[&Row], coverage: Coverage) -> Rank {
    let subject = &rows[0].subject;
    if name.is(Property::Work) {
        return Rank::Edit;
    }
    if name == fact::COMMAND {
        return Rank::Aside;
    }
    if name.kind() == FactKind::Label {
        // What the user labels is their own code, which is as likely a cause as any version.
        let platform_lost =
            rows.iter().any(|row| row.subject.layer.is_some_and(|layer| PLATFORM.contains(&layer)));
        return if platform_lost {
            Rank::Aside
        } else {
            Rank::Known { coverage, strength: 1, is_own_library: false }
        };
    }
    if let Some((command, _)) = name.package()
        && subject.benchmark.as_str() != command
        && !subject.benchmark.as_str().starts_with(&format!("{command}."))
    {
        return Rank::Aside;
    }
    if is_version_of_own_library(name, &subject.benchmark) {
        return Rank::Known { coverage, strength: 3, is_own_library: true };
    }
    let is_another_library =
        name.library().zip(subject.benchmark.library()).is_some_and(|(one, other)| one != other);
    let is_path_in_suite = name.is(Property::Path) && subject.layer != Some(Layer::Application);
    match name.explains(subject.layer.unwrap_or(Layer::Application)) {
        0 if name.is_observed() => Rank::Aside,
        0 => Rank::Other,
        _ if is_another_library || is_path_in_suite => Rank::Details,
        strength => Rank::Known { coverage, strength, is_own_library: false },
    }
}

fn is_version_of_own_library(name: &FactName, benchmark: &BenchmarkName) -> bool {
    let Some(library) = name.library() else { return false };
    let is_probed = benchmark.library() == Some(library) && name == library.fact();
    is_probed || fact::of_workload(benchmark, library.fact()).is_ok_and(|loaded| loaded == *name)
}

/// The reasons of a warning that the head has and the base has not.
fn new_reasons(Shift { name, from, to }: &Shift) -> Vec<String> {
    let Some(to) = to.as_deref().filter(|_| fact::WARNINGS.contains(&name)) else {
        return Vec::new();
    };
    let old = Vec::from_iter(from.iter().flat_map(|warning| fact::reasons(warning)));
    fact::reasons(to).filter(|reason| !old.contains(reason)).map(String::from).collect()
}

fn tally<'a>(shifts: impl Iterator<Item = &'a Shift>) -> Vec<ChangedFact> {
    let mut facts: BTreeMap<&FactName, Vec<&Shift>> = BTreeMap::new();
    shifts.for_each(|shift| facts.entry(&shift.name).or_default().push(shift));
    let fact = |shifts: Vec<&Shift>| {
        let shift = most_common(shifts.iter().copied())?;
        let otherwise = shifts.iter().filter(|other| **other != shift).count();
        Some(ChangedFact { shift: shift.clone(), devices: shifts.len(), otherwise })
    };
    facts.into_values().filter_map(fact).collect()
}
