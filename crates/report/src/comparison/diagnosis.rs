//! The diagnosis: one sentence that says what, how much, where and why, and then the evidence.

use std::collections::{BTreeMap, BTreeSet};

use warpwatch_analysis::{
    compare::{
        Caveat, Certainty, ChangedFact, Comparison, Doubt, Failures, Hardware, Locus, Loss, Method,
        PLATFORM, Rise, Row, Suspect, Suspects, Untested, Verdict, loci, losses, steady_layers,
    },
    data::{Board, Finding, Shift},
    profile::Breakdown,
    stats::Sides,
};
use warpwatch_protocol::{Better, Layer, Measure, Unit, fact};

use super::{
    gain::Gain,
    no_loss::{self, UNCONFIRMED},
    row,
};
use crate::{
    names::{self, RowNames, shortened},
    time_lost, words,
};

/// Few boards are named; more are counted.
const NAMED_BOARDS: usize = 5;

/// The first is the headline.
pub fn sentences(comparison: &Comparison) -> Vec<String> {
    let sentences = match &comparison.hardware {
        Hardware::Refused(confounders) => vec![refusal(confounders)],
        _ => Writer::new(comparison).sentences(),
    };
    sentences.into_iter().map(|sentence| sentence + ".").collect()
}

pub fn caveat(caveat: &Caveat) -> String {
    match caveat {
        Caveat::HeadFailed => "The head failed.".into(),
        Caveat::OutputDiffers => "The output differs.".into(),
        Caveat::Undecided => "It was interrupted before it was decided.".into(),
        Caveat::RunsLacking => "It was interrupted before it had made all its runs.".into(),
        Caveat::LastValueSkipped => "The last value could not be measured.".into(),
        Caveat::StageMayBeBroken => "Whether the command still does its work is not known.".into(),
        Caveat::SignOfCrash(line) => format!("The head may have crashed, though it exited with 0: only it printed {line:?}."),
        Caveat::NoDirection(name) => format!("{name} was not judged, because its unit does not say which way is better."),
        Caveat::FiguresLeftOut => "Some figures were left out, and a loss may be among them: compare them by themselves, or remove them.".into(),
        Caveat::FailedOnBothSides => "The commands may not have done their work.".into(),
    }
}

/// What one execution of each side suggests. `None` without a large loss and its cause.
pub fn first_cause(comparison: &Comparison) -> Option<String> {
    let (loss, breakdown) = comparison.first_cause()?;
    let cause = time_lost::sentences(breakdown).into_iter().next()?;
    Some(format!(
        "Unconfirmed, after one execution a side: {} {}. {cause}.",
        names::short(&loss.row.subject.benchmark),
        moved(&loss)
    ))
}

fn other_output(lines: &Sides<Option<String>>) -> String {
    let quoted = lines
        .as_ref()
        .map(|line| line.as_ref().map(|line| format!("{:?}", shortened(line.trim(), 200))));
    match quoted {
        Sides { base: Some(base), head: Some(head) } => {
            format!("The output differs: the base prints {base}, and the head {head}")
        }
        Sides { base: Some(base), .. } => {
            format!("The output differs: only the base prints {base}")
        }
        Sides { head, .. } => {
            format!("The output differs: only the head prints {}", head.unwrap_or_default())
        }
    }
}

/// The report has shown both lines, and the user knows that they differ.
fn is_other_command(suspect: &Suspect) -> bool {
    matches!(suspect, Suspect::Fact(shift) if shift.name == *fact::COMMAND)
}

fn refusal(confounders: &[Shift]) -> String {
    let differences = confounders.iter().map(|Shift { name, from, to }| {
        let [from, to] = [from, to].map(|value| value.as_deref().unwrap_or("unknown"));
        format!("{name} ({from} against {to})")
    });
    format!(
        "The sides differ in {}, so a change could come from the hardware",
        words::list(differences)
    )
}

/// Its sentences come without their full stops.
struct Writer<'a> {
    comparison: &'a Comparison,
    losses: Vec<Loss<'a>>,
    /// With a size where not all sizes lost.
    loss_names: RowNames<'a>,
}

impl<'a> Writer<'a> {
    fn new(comparison: &'a Comparison) -> Self {
        let rows = &comparison.benchmarks;
        Self {
            comparison,
            losses: losses(rows, &comparison.time_lost),
            loss_names: RowNames::differing_in(rows, |row| (row.certainty, row.newly_fails())),
        }
    }

    fn sentences(&self) -> Vec<String> {
        let Comparison {
            benchmarks,
            hardware,
            loss_suspects,
            failure_suspects,
            slower_host,
            unreported,
            ..
        } = self.comparison;
        let is_shown = self.losses.first().is_some_and(|loss| loss.certainty == Certainty::Shown);
        let mut sentences = Vec::from_iter(
            self.failures(Rise::Shown).map(|text| text + &self.because(failure_suspects)),
        );
        // A slower host casts doubt on every loss that is only likely, and so comes before it.
        if !is_shown {
            sentences.extend(self.host());
        }
        let first_loss = self.first_loss().map(|text| text + &self.because(loss_suspects));
        sentences.extend(first_loss.map(|text| text + &self.on_other_hardware()));
        sentences.extend(self.time_lost());
        sentences.extend(self.package());
        sentences.extend(self.failures(Rise::Likely));
        sentences.extend(self.problem(
            self.comparison.doubted(Doubt::Missing),
            Finding::Missing,
            "is missing",
            "are missing",
        ));
        if !unreported.is_empty() {
            sentences.push(format!("No comparable runs came from {}", words::devices(unreported)));
        }
        let follows_others = !sentences.is_empty();
        sentences.extend(self.other_work());
        if self.losses.is_empty() && slower_host.is_none() {
            sentences.push(no_loss::sentence(self.comparison, follows_others) + &self.silent());
        }
        if let Some((place, sentence)) = self.edited() {
            sentences.insert(place, sentence);
        }
        if let Some(output) = &self.comparison.output {
            let has_regressed = benchmarks.iter().any(Row::regressed);
            sentences.insert(if has_regressed { sentences.len() } else { 0 }, other_output(output));
        }
        if let Some((headline, gain)) = sentences.first_mut().zip(self.gain()) {
            *headline += &format!(". {gain}");
        }
        sentences.extend(self.mended());
        sentences.extend(self.rises());
        if let Hardware::Overridden(confounders) = hardware {
            let facts = words::list(confounders.iter().map(|shift| &shift.name));
            sentences.push(format!(
                "The sides differ in {facts}, which may be the cause; the refusal was overridden"
            ));
        }
        sentences.extend(self.other_losses());
        sentences.extend(self.layers());
        sentences.extend(self.meanwhile());
        if is_shown {
            sentences.extend(self.host());
        }
        if !hardware.is_overridden() {
            sentences.extend(self.different_devices());
        }
        sentences.extend(self.layers_not_tested());
        sentences
    }

    fn different_devices(&self) -> Option<String> {
        let rows = self.comparison.benchmarks.iter();
        let unpaired = rows.clone().filter(|row| row.method == Method::Observational);
        let classes = BTreeSet::from_iter(unpaired.map(|row| &row.class));
        classes.first()?;
        let opening = if rows.clone().all(|row| classes.contains(&row.class)) {
            "The sides".into()
        } else {
            format!("On {}, the sides", words::list_up_to(3, classes))
        };
        Some(format!("{opening} ran on different devices, which may differ for other reasons"))
    }

    /// It is a part of the headline, unless a regression matters more.
    fn gain(&self) -> Option<String> {
        if self.comparison.verdict() == Verdict::Regression {
            return None;
        }
        let rows = &self.comparison.benchmarks;
        let gain = Gain::largest(rows)?;
        Some(
            gain.clause(&RowNames::differing_in(rows, |row| row.verdict))
                + &self.place(&gain.boards),
        )
    }

    /// It is a part of a pass's headline, since those devices may have died of the upgrade.
    fn silent(&self) -> String {
        let silent = &self.comparison.silent;
        if silent.is_empty() || self.comparison.verdict() != Verdict::Pass {
            return String::new();
        }
        format!(
            ", but {} {} been silent since the roll-out began ({})",
            words::count(silent.len(), "device"),
            if silent.len() == 1 { "has" } else { "have" },
            words::list_up_to(3, silent)
        )
    }

    /// ` on 3 of 200 devices (a, b and c)`; nothing where there is only one.
    fn place(&self, boards: &BTreeSet<&Board>) -> String {
        let head = &self.comparison.sides.head;
        let all = words::boards(head.devices, head.counted);
        match boards.len() {
            some if some == 0 || head.devices == 1 => String::new(),
            some if some == head.devices => format!(" on all {all}"),
            some @ ..=NAMED_BOARDS => format!(" on {some} of {all} ({})", words::devices(boards)),
            some => format!(" on {some} of {all}"),
        }
    }

    /// What only failed in the base, which is what a reader looks for after a fix or a rollback.
    fn mended(&self) -> Option<String> {
        let Comparison { untested, benchmarks, .. } = self.comparison;
        let mended = untested.iter().find_map(|untested| match untested {
            Untested::Mended(mended) => Some(mended),
            _ => None,
        })?;
        let names = names::among(mended.iter().map(|one| &one.subject), benchmarks);
        let verb = if names.len() > 1 { "work" } else { "works" };
        let place = self.place(&mended.iter().flat_map(|one| &one.boards).collect());
        Some(format!("{} failed in the base{place}, and now {verb}", words::list_up_to(3, names)))
    }

    /// `a and b newly fail (timeout: ...) on 2 of 9 devices (c and d)`.
    fn problem<'r>(
        &self,
        rows: impl Iterator<Item = &'r Row> + Clone,
        verdict: Finding,
        singular: &str,
        plural: &str,
    ) -> Option<String> {
        let problem = rows.clone().next()?.problem.as_ref()?;
        let names = names::among(rows.clone().map(|row| &row.subject), &self.comparison.benchmarks);
        let place = self.place(&rows.flat_map(|row| row.boards_with(verdict)).collect());
        let verb = if names.len() > 1 { plural } else { singular };
        let reason = row::reason(problem);
        let code = problem.fault().map(|fault| fault.code.to_string());
        // A reason that opens with its code need not say it twice.
        let code = code.filter(|code| !reason.starts_with(&format!("{code}: ")));
        let parts = code.as_deref().into_iter().chain(reason.lines().next());
        let reason =
            shortened(&Vec::from_iter(parts.filter(|part| !part.is_empty())).join(": "), 200);
        Some(format!("{} {verb} ({reason}){place}", words::list_up_to(3, names)))
    }

    fn failures(&self, rise: Rise) -> Option<String> {
        let rows = self.comparison.failing(rise);
        let first = rows.clone().next()?;
        let Sides { base, head } = first.failures?.rates;
        let (singular, plural) = match rise {
            Rise::Shown if base.failed == 0 => ("newly fails", "newly fail"),
            Rise::Shown => ("fails more often", "fail more often"),
            _ => ("may fail more often", "may fail more often"),
        };
        let share = |side: Failures| {
            format!(
                "{} of {} ({:.0}%)",
                side.failed,
                words::count(side.runs as usize, "run"),
                100.0 * side.share()
            )
        };
        let which = if rows.clone().count() > 1 {
            format!("{} failed ", RowNames::new(&self.comparison.benchmarks).of(first))
        } else {
            String::new()
        };
        let before =
            if base.runs > 0 { format!(", against {} before", share(base)) } else { String::new() };
        Some(format!(
            "{}: {which}in {}{before}",
            self.problem(rows, Finding::Failed, singular, plural)?,
            share(head)
        ))
    }

    fn other_work(&self) -> Option<String> {
        self.comparison.other_work().next()?;
        // Beside a loss, the work is named as its cause.
        Some(if self.losses.is_empty() {
            format!(
                "The sides did different work: {}",
                words::list_up_to(3, self.comparison.other_work().map(words::shift))
            )
        } else {
            "The sides did different work".into()
        })
    }

    /// With its place. Where an edited workload lost, that is said before anything else is blamed.
    fn edited(&self) -> Option<(usize, String)> {
        let edited = self.comparison.edited();
        let is_blamed = matches!(self.comparison.loss_suspects.likeliest[..], [Suspect::Edited(_)]);
        if edited.is_empty() || (is_blamed && edited.len() == 1) {
            return None;
        }
        let has_lost = self.losses.iter().any(|loss| edited.contains(&loss.row.subject.benchmark));
        let sentence = format!(
            "The command or source of {} was edited without a new version, so the sides may not do the same work",
            words::list(edited)
        );
        Some((if has_lost && !is_blamed { 0 } else { 1 }, sentence))
    }

    fn lost_time(&self) -> impl Iterator<Item = &Breakdown> {
        self.comparison.time_lost.breakdowns.iter().filter(|breakdown| breakdown.is_loss)
    }

    fn has_lost_time(&self) -> bool {
        self.lost_time().next().is_some()
    }

    /// Where the time went. A profile's total is given where no single entry has led with a loss.
    fn time_lost(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for breakdown in self.lost_time().take(3) {
            if self.losses.is_empty() {
                sentences.push(format!(
                    "The profile takes {} longer in all",
                    Unit::Seconds.human(breakdown.net_loss())
                ));
            }
            let mut opening = match &breakdown.command {
                _ if self.lost_time().count() == 1 => String::new(),
                Some(command) => format!("For {command} on {}: ", breakdown.class),
                None => format!("On {}: ", breakdown.class),
            };
            sentences.extend(
                time_lost::sentences(breakdown)
                    .iter()
                    .map(|sentence| std::mem::take(&mut opening) + sentence),
            );
        }
        sentences
    }

    /// The package that changed, and in which the lost time lies.
    fn package(&self) -> Option<String> {
        let Comparison { facts, time_lost, .. } = self.comparison;
        let changed = facts.iter().find(|fact| time_lost.lies_in(&fact.shift.name))?;
        Some(format!(
            "Most of the lost time lies in {}, whose version changed",
            changed.shift.name.package()?.1
        ))
    }

    /// What the commands use more of, and that is not judged.
    fn rises(&self) -> Option<String> {
        let rows = &self.comparison.benchmarks;
        let owner =
            |row: &Row| row.subject.measure?.owner(&row.subject.benchmark).map(String::from);
        // A command that runs for longer takes more CPU time and energy, which is no news.
        let follows_a_loss = |row: &Row| {
            row.subject.unit != Unit::Bytes
                && rows.iter().any(|wall| {
                    wall.regressed()
                        && Some(wall.subject.benchmark.to_string()) == owner(row)
                        && wall.change.map(|change| 1.5 * change) > row.change
                })
        };
        let risen =
            Vec::from_iter(rows.iter().filter(|row| row.has_risen() && !follows_a_loss(row)));
        let is_one_command = risen.iter().all(|row| owner(row) == owner(risen[0]));
        let clause = |row: &&Row| {
            let what = match row.subject.measure? {
                Measure::PeakMemory => "peak memory on the host",
                Measure::PeakGpuMemory => "peak memory on the GPU",
                Measure::Energy => "energy",
                Measure::CpuTime => "CPU time",
                _ => "time on the GPU",
            };
            let of = if is_one_command { String::new() } else { format!(" of {}", owner(row)?) };
            let [base, head] = [row.base?, row.head?].map(|value| row.subject.unit.human(value));
            Some(format!("{what}{of} rose from {base} to {head}"))
        };
        (!risen.is_empty()).then(|| words::capital(&words::list(risen.iter().filter_map(clause))))
    }

    fn host(&self) -> Option<String> {
        let host = self.comparison.slower_host.as_ref()?;
        let others = Vec::from_iter(host.explains.iter().filter(|name| !name.is_cpu_probe()));
        let effect = match others.is_empty() {
            true => "only the CPU's own benchmarks lost with it".into(),
            false => {
                format!("that is enough to explain the loss in {}", words::list_up_to(3, others))
            }
        };
        Some(format!(
            "The host of {} was slower during the head ({} changed by {}), and {effect}",
            words::list(&host.devices),
            host.probe,
            words::signed(host.change),
        ))
    }

    /// The surest and largest loss.
    fn first_loss(&self) -> Option<String> {
        let loss = self.losses.first()?;
        let (name, place) = (self.loss_names.of(loss.row), self.place(&loss.boards));
        let layer = loss
            .row
            .subject
            .layer
            .filter(|layer| PLATFORM.contains(layer) && loss.share.is_none())
            .map(names::layer_noun);
        Some(match (loss.certainty, layer) {
            (Certainty::Shown, Some(layer)) => {
                format!("{} {} in {name}{place}", words::capital(layer), moved(loss))
            }
            (Certainty::Shown, None) => format!("{name} {}{place}", moved(loss)),
            (Certainty::Likely, _) => {
                format!("A loss is likely but not confirmed: {name} {}{place}", moved(loss))
            }
            _ => format!("{UNCONFIRMED}{name} {}{place}{}", moved(loss), spread(loss)),
        })
    }

    fn because(&self, suspects: &Suspects) -> String {
        let mut likeliest = Vec::from_iter(suspects.likeliest.iter().map(clause));
        let is_package = |suspect: &Suspect| matches!(suspect, Suspect::Fact(shift) if shift.name.package().is_some());
        if likeliest.is_empty()
            && suspects.others.iter().any(|other| is_other_command(other) || is_package(other))
        {
            return String::new();
        }
        if likeliest.is_empty() {
            return ", which is unexplained: no recorded version or setting changed".into();
        }
        if likeliest.len() > 3 {
            let more = likeliest.drain(2..).count();
            likeliest.push(format!("one of {more} other facts changed"));
        }
        let shown = self.comparison.benchmarks.iter().any(Row::regressed);
        format!(
            ", {} because {}",
            if shown { "most likely" } else { "perhaps" },
            likeliest.join(" or ")
        )
    }

    /// The losses after the first: those that are shown, and those that are not.
    fn other_losses(&self) -> impl Iterator<Item = String> {
        let losses = &self.losses;
        // Pairs stop at the first loss that is shown, when a small change in another says nothing.
        let is_cut_short = |loss: &Loss| {
            self.comparison.is_interleaved
                && loss.certainty == Certainty::Untested
                && losses[0].certainty == Certainty::Shown
        };
        // The time lost has told of a profile's entries.
        let is_told =
            |loss: &Loss| (loss.share.is_some() && self.has_lost_time()) || is_cut_short(loss);
        let (shown, unsure): (Vec<_>, Vec<_>) = (self.by_benchmark().into_iter().skip(1))
            .filter(|alike| !is_told(alike[0]))
            .partition(|alike| alike[0].certainty == Certainty::Shown);
        let one = move |alike: Vec<&Loss>| {
            let boards = boards_of(&alike);
            let place =
                if boards == losses[0].boards { String::new() } else { self.place(&boards) };
            let name = self.loss_names.of(alike[0].row);
            format!("{name} {}{place}{}", moved_at_most(&alike), spread(alike[0]))
        };
        let lists = [("Also slower", shown), ("Also unconfirmed", unsure)].into_iter();
        lists.filter(|(_, losses)| !losses.is_empty()).map(move |(title, losses)| {
            format!("{title}: {}", words::list_up_to(3, losses.into_iter().map(one)))
        })
    }

    /// The losses of one benchmark that are equally sure, on all hardware classes. Both lists keep their order.
    fn by_benchmark(&self) -> Vec<Vec<&Loss<'a>>> {
        let (mut groups, mut places) = (Vec::<Vec<_>>::new(), BTreeMap::new());
        for loss in &self.losses {
            let key = (&loss.row.subject.benchmark, self.loss_names.of(loss.row), loss.certainty);
            let place = *places.entry(key).or_insert(groups.len());
            groups.resize_with(places.len(), Vec::new);
            groups[place].push(loss);
        }
        groups
    }

    /// It is a part of the headline, which would otherwise count one class's devices against the whole fleet.
    fn on_other_hardware(&self) -> String {
        let mut others = self.by_benchmark().into_iter().next().unwrap_or_default();
        others.retain(|loss| loss.row.class != self.losses[0].row.class);
        if others.is_empty() {
            return String::new();
        }
        format!(
            ". On other hardware it {}{}",
            moved_at_most(&others),
            self.place(&boards_of(&others))
        )
    }

    /// The layers that held, and what the pattern points to. A profile's entries have no such pattern.
    fn layers(&self) -> Vec<String> {
        let (rows, mut sentences) = (&self.comparison.benchmarks, Vec::new());
        if self.losses.first().is_none_or(|loss| loss.share.is_some()) {
            return sentences;
        }
        let steady = steady_layers(rows);
        if let Some(&first) = steady.first() {
            let mut held = rows
                .iter()
                .filter(|row| row.subject.layer.is_some_and(|layer| steady.contains(&layer)));
            let state = if held.all(|row| row.verdict == Finding::Same) {
                "unchanged"
            } else {
                "no slower"
            };
            let is_plural = steady.len() > 1
                || matches!(first, Layer::Transfer | Layer::DriverCalls | Layer::Library);
            let layers =
                words::list_up_to(PLATFORM.len(), steady.into_iter().map(names::layer_noun));
            sentences.push(words::capital(&format!(
                "{layers} {} {state}",
                if is_plural { "are" } else { "is" }
            )));
        }
        let loci = if self.has_lost_time() { Vec::new() } else { loci(rows, &self.losses) };
        // Throttling and other work can slow any layer, so the pattern says less beside them.
        let is_warned =
            matches!(self.comparison.loss_suspects.likeliest[..], [Suspect::Warning { .. }, ..]);
        let subject = if loci.len() > 1 { "part of the loss" } else { "the loss" };
        for (place, &locus) in loci.iter().enumerate() {
            let opening = match place {
                0 if is_warned => "going by the layers alone, ",
                0 if self.losses[0].certainty != Certainty::Shown => "if it is real, ",
                _ => "",
            };
            sentences
                .push(words::capital(&format!("{opening}{subject} is {}", whereabouts(locus))));
        }
        sentences
    }

    /// What else changed.
    fn meanwhile(&self) -> Option<String> {
        let Comparison { loss_suspects, failure_suspects, facts, .. } = self.comparison;
        let head = &self.comparison.sides.head;
        let all = words::boards(head.devices, head.counted);
        let clause = |suspect: &Suspect| {
            let is_its = |fact: &&ChangedFact| matches!(suspect, Suspect::Fact(shift) if shift.name == fact.shift.name);
            match facts.iter().find(is_its).filter(|fact| fact.devices < head.devices) {
                Some(fact) => format!("{} on {} of {all}", clause(suspect), fact.devices),
                None => clause(suspect),
            }
        };
        let others: Vec<_> = if !self.losses.is_empty() {
            loss_suspects
                .others
                .iter()
                .filter(|suspect| !is_other_command(suspect))
                .map(clause)
                .collect()
        } else if self.has_lost_time() && self.comparison.failing(Rise::Shown).next().is_none() {
            facts.iter().map(|fact| words::shift(&fact.shift)).collect()
        } else {
            failure_suspects
                .others
                .iter()
                .filter(|suspect| !is_other_command(suspect))
                .map(clause)
                .collect()
        };
        (!others.is_empty()).then(|| format!("Meanwhile {}", words::list_up_to(4, others)))
    }

    /// The platform's layers that no benchmark probed, if the runs are of a suite that could have.
    fn layers_not_tested(&self) -> Option<String> {
        let rows = &self.comparison.benchmarks;
        let tested = BTreeSet::from_iter(
            rows.iter().filter(|row| row.change.is_some()).filter_map(|row| row.subject.layer),
        );
        let untested = Vec::from_iter(
            PLATFORM.iter().copied().filter(|layer| !tested.contains(layer)).map(names::layer_noun),
        );
        let is_suite = tested.contains(&Layer::Arithmetic)
            || rows.iter().any(|row| row.subject.benchmark.layer().is_some());
        (is_suite && !self.comparison.is_interleaved && !tested.is_empty() && !untested.is_empty())
            .then(|| format!("Not tested: {}", words::list_up_to(PLATFORM.len(), untested)))
    }
}

fn boards_of<'a>(losses: &[&Loss<'a>]) -> BTreeSet<&'a Board> {
    losses.iter().flat_map(|loss| &loss.boards).copied().collect()
}

fn moved(loss: &Loss) -> String {
    moved_at_most(&[loss])
}

/// Of some losses of one benchmark, the largest first.
fn moved_at_most(losses: &[&Loss]) -> String {
    let Loss { row, change, .. } = losses[0];
    let has_others = losses.iter().any(|other| other.row.class != row.class);
    let size =
        |change| format!("{}{}", if has_others { "up to " } else { "" }, words::size(change));
    match (*change, row.subject.better, &row.subject.unit) {
        (None, _, unit) => {
            format!("rose from zero to {}", unit.human(row.head.unwrap_or_default()))
        }
        (Some(-1.0), ..) if !has_others => "fell to zero".into(),
        (Some(change), Better::Higher, _) => format!("fell {}", size(change)),
        (Some(change), _, Unit::Seconds) => format!("slowed by {}", size(change)),
        (Some(change), ..) => format!("rose by {}", size(change)),
    }
}

/// How an untested change compares with the spread that its runs report of themselves.
fn spread(loss: &Loss) -> &'static str {
    match loss.is_within_samples() {
        None => "",
        Some(true) => " (within the spread of its samples)",
        Some(false) => " (well beyond the spread of its samples)",
    }
}

/// It can follow "because".
fn clause(suspect: &Suspect) -> String {
    match suspect {
        Suspect::Edited(name) => {
            format!("the command or source of {name} was edited without a new version")
        }
        Suspect::Clock(shortfall) => words::clock(shortfall),
        Suspect::Warning { fact, reasons } => {
            let state = if fact == fact::THROTTLED {
                "was throttled"
            } else {
                "shared the device with other work"
            };
            format!("the head {state} ({})", words::list(reasons))
        }
        Suspect::Fact(shift) => words::shift(shift),
        Suspect::Details { benchmark, shifts } => format!(
            "{} in {}",
            words::list_up_to(3, shifts.iter().map(words::shift)),
            names::short(benchmark)
        ),
    }
}

/// It ends the sentence "The loss is ...".
fn whereabouts(locus: Locus) -> &'static str {
    match locus {
        Locus::WholeBoard => {
            "on the whole board, which points to its power mode, power supply or cooling"
        }
        Locus::WholeGpu => {
            "on the whole GPU, which points to another process on it, or its power or heat"
        }
        Locus::GpuMemory => "in the memory, which points to its clock or settings",
        Locus::TensorCores => {
            "in the tensor cores, which points to the power limit or heat, and not to a library"
        }
        Locus::GpuCores => {
            "in the GPU's cores, which points to their clock, or to the code that was generated"
        }
        Locus::Host => "on the host, not on the GPU",
        Locus::Link => "in the link between host and GPU, not in the GPU's memory",
        Locus::GeneratedCode => "in the generated code, not in the hardware",
        Locus::LibraryCode => "in the library, not in the GPU: warpwatch's own kernels held steady",
        Locus::HostSideCalls => "in host-side calls, not in kernels",
        Locus::ProcessStart => {
            "paid once by each process, which points to the JIT cache or persistence mode"
        }
        Locus::AfterPauses => "in work that follows a pause, which points to idle clocks",
        Locus::Workload => "in the workload itself, since the platform is unchanged",
    }
}
