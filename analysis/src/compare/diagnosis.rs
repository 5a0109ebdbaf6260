//! The paragraph that heads a comparison: what moved, what held, and what changed beside it.

use std::collections::BTreeSet;

use warpwatch_protocol::{Better, FactKind, Layer, Unit};

use super::{
    Board, Comparison, DeviceRow, Finding, Method, Row, Subject,
    rules::{self, PLATFORM, RULES, Rule, noun},
};
use crate::{
    Shift,
    stats::Sample,
    words::{self, capital},
};

/// Without enough runs for a test, a loss is spoken of only from this size.
const NOTABLE: f64 = 0.05;
/// Few boards are named; more are counted.
const NAMED_BOARDS: usize = 5;
const UNCONFIRMED: &str = "Unconfirmed, for want of data: ";

/// What changed on the boards that lost.
pub struct Evidence {
    pub facts: Vec<Shift>,
    pub clocks: Vec<String>,
}

/// Whether the row has a ratio and no test of it.
fn untried(row: &Row) -> bool {
    row.judged && row.change.is_some() && row.interval.is_none()
}

/// Whether the row is slower, or looks so on too little data.
pub fn lost(row: &Row) -> bool {
    let loss = row.change.and_then(|change| row.subject.loss(change));
    row.verdict == Finding::Slower
        || row.devices.iter().any(|device| device.suspect)
        || untried(row) && loss > Some(row.tolerance.max(NOTABLE))
}

/// Whether the row's own interval shows a clear loss, which is too weak for one test among many.
pub fn likely_lost(row: &Row) -> bool {
    let clear = |end| row.subject.loss(end) > Some(row.tolerance.max(NOTABLE));
    row.verdict == Finding::Inconclusive
        && row.interval.is_some_and(|ends| ends.into_iter().all(clear))
}

fn held(row: &Row) -> bool {
    !lost(row) && (untried(row) || row.verdict >= Finding::Same)
}

/// The boards on which a row lost or failed.
pub fn affected(row: &Row) -> Vec<&DeviceRow> {
    let singled_out = |device: &&DeviceRow| device.verdict <= Finding::Slower || device.suspect;
    let named = Vec::from_iter(row.devices.iter().filter(singled_out));
    if named.is_empty() { row.devices.iter().collect() } else { named }
}

pub fn diagnose(report: &Comparison, evidence: &Evidence) -> String {
    let rows = &report.benchmarks;
    let mut sentences = Vec::new();
    if report.overridden {
        let facts = words::list(&report.confounders);
        sentences.push(format!(
            "The sides differ in {facts}, which may be the cause; the refusal was overridden"
        ));
    }
    let failing = Vec::from_iter(rows.iter().filter(|row| row.newly_fails()));
    sentences.extend(problem(report, &failing, Finding::Failed, ["newly fails", "newly fail"]));
    sentences.extend(report.replacements.iter().take(3).map(|pair| {
        let [base, head] = [pair.base, pair.head].map(|seconds| Unit::Seconds.human(seconds));
        let effect = match pair.change {
            1.0.. => format!("{:.0} times slower", pair.change + 1.0),
            change => words::signed(change),
        };
        format!(
            "{} was likely replaced by {} ({} calls each): {base} became {head} a call, {effect}",
            pair.from, pair.to, pair.calls
        )
    }));
    let missing = Vec::from_iter(report.missing());
    let losses = Vec::from_iter(rows.iter().filter(|row| lost(row)));
    let suspects = if losses.is_empty() {
        sentences.push(no_loss(rows, sentences.len() > usize::from(report.overridden)));
        Vec::new()
    } else {
        let (says, suspects) = rules::conclude(&evidence.facts, &matching_rules(rows));
        sentences.push(movements(report, &losses));
        sentences.extend(says);
        suspects
    };
    if !losses.is_empty() || !failing.is_empty() || !report.replacements.is_empty() {
        sentences.push(causes(&losses, evidence, &suspects));
    }
    sentences.extend(problem(report, &missing, Finding::Missing, ["is missing", "are missing"]));
    if !report.unreported.is_empty() {
        sentences.push(format!("No comparable runs came from {}", words::list(&report.unreported)));
    }
    if rows.iter().any(|row| row.method == Method::Observational) && !report.overridden {
        sentences.push("This is observational: the sides ran on different devices".into());
    }
    let tested = BTreeSet::from_iter(
        rows.iter().filter(|row| row.change.is_some()).filter_map(|row| row.subject.layer),
    );
    let untested = Vec::from_iter(PLATFORM.iter().filter(|layer| !tested.contains(layer)));
    if !untested.is_empty() && !tested.is_empty() {
        let layers = untested.into_iter().map(|&layer| noun(layer));
        sentences.push(format!("Not tested: {}", words::list_up_to(PLATFORM.len(), layers)));
    }
    sentences.join(". ") + "."
}

/// Failures or absences, with the reason for the first.
fn problem(
    report: &Comparison,
    rows: &[&Row],
    verdict: Finding,
    verbs: [&str; 2],
) -> Option<String> {
    let problem = rows.first()?.problem.as_ref()?;
    let names = BTreeSet::from_iter(rows.iter().map(|row| &row.subject.benchmark));
    let boards = rows.iter().flat_map(|row| row.devices_with(verdict));
    let verb = verbs[usize::from(names.len() > 1)];
    let code = problem.code.map(|code| code.to_string());
    let reason = code.as_deref().into_iter().chain(problem.reason.lines().next());
    let reason = Vec::from_iter(reason).join(": ");
    Some(format!("{} {verb}{} ({reason:.200})", words::list_up_to(3, names), place(report, boards)))
}

/// ` on 3 of 200 devices (a, b and c)`; nothing where there is only one.
fn place<'a>(report: &Comparison, devices: impl Iterator<Item = &'a DeviceRow>) -> String {
    let boards: BTreeSet<&Board> = devices.map(|device| &device.board).collect();
    match (boards.len(), report.head.devices) {
        (_, 1) => String::new(),
        (some, all) if some < all && some <= NAMED_BOARDS => {
            format!(" on {some} of {all} devices ({})", words::list(boards))
        }
        (some, all) => format!(" on {some} of {all} devices"),
    }
}

fn no_loss(rows: &[Row], other_trouble: bool) -> String {
    let compared = Vec::from_iter(rows.iter().filter(|row| row.judged && row.change.is_some()));
    let count = |verdict| compared.iter().filter(|row| row.verdict == verdict).count();
    let nothing = if other_trouble { "nothing else" } else { "nothing" };
    if compared.is_empty() {
        return capital(&format!("{nothing} could be compared"));
    }
    if compared.iter().all(|row| untried(row)) {
        return format!("{UNCONFIRMED}{nothing} looks more than {} slower", words::size(NOTABLE));
    }
    let kinds = [
        (Finding::Same, "the same"),
        (Finding::Faster, "faster"),
        (Finding::Inconclusive, "undecided"),
    ];
    let counts = kinds.iter().filter(|(verdict, _)| count(*verdict) > 0);
    let counts = words::list(counts.map(|(verdict, word)| format!("{} {word}", count(*verdict))));
    let tally = format!("of {}, {counts}", words::count(compared.len(), "benchmark"));
    let likely = compared.iter().filter(|row| likely_lost(row));
    let likely =
        Vec::from_iter(likely.map(|row| format!("{} {}", row.subject.benchmark, moved(row))));
    if !likely.is_empty() {
        let likely = words::list_up_to(3, likely);
        return format!(
            "A loss is likely, in runs that vary too much to confirm it: {likely}. {}",
            capital(&tally)
        );
    }
    let mut sentence = capital(&format!("{nothing} was found slower: {tally}"));
    let open = compared.iter().filter(|row| row.verdict == Finding::Inconclusive);
    let open =
        open.filter_map(|row| Some((row, row.largest_loss.filter(|&loss| loss > row.tolerance)?)));
    let widest = open.max_by(|left, right| {
        (left.0.doubt.is_some(), left.1)
            .partial_cmp(&(right.0.doubt.is_some(), right.1))
            .unwrap_or(std::cmp::Ordering::Equal)
    });
    if let Some((row, loss)) = widest {
        sentence += &format!(
            ". The data still allow {} a loss of {}",
            row.subject.benchmark,
            words::size(loss)
        );
    }
    sentence
}

/// The change on the boards that lost, which a class's mean would dilute.
fn change_where_lost(row: &Row) -> f64 {
    match row.change {
        Some(change)
            if row.class_verdict == Finding::Slower
                && 2 * affected(row).len() > row.devices.len() =>
        {
            change
        }
        _ => Sample::from_iter(affected(row).iter().filter_map(|device| device.change)).median(),
    }
}

/// One clause for each slower layer, the worst first, and one for those that held.
fn movements(report: &Comparison, losses: &[&Row]) -> String {
    let mut ranked =
        Vec::from_iter(losses.iter().map(|&row| (row.subject.rank(change_where_lost(row)), row)));
    ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
    let mut layers: Vec<Vec<&Row>> = Vec::new();
    for (_, row) in ranked {
        match layers.iter_mut().find(|rows| rows[0].subject.layer == row.subject.layer) {
            Some(rows) => rows.push(row),
            None => layers.push(vec![row]),
        }
    }
    let confirmed = losses.iter().any(|row| row.verdict == Finding::Slower);
    let only = confirmed && losses.len() == 1 && report.benchmarks.len() > 1;
    let clause = |(index, rows): (usize, &Vec<&Row>)| {
        let Subject { benchmark: name, layer, .. } = &rows[0].subject;
        let moved = moved(rows[0]) + &place(report, rows.iter().flat_map(|row| affected(row)));
        let mut seen = BTreeSet::from([name]);
        let others =
            rows.iter().map(|row| &row.subject.benchmark).filter(|&other| seen.insert(other));
        let mut rest = words::list_up_to(2, others);
        if !rest.is_empty() {
            rest.insert_str(0, ", followed by ");
        }
        if confirmed && rows[0].verdict != Finding::Slower {
            rest += ", unconfirmed";
        }
        match layer.filter(|layer| PLATFORM.contains(layer)).map(noun) {
            Some(noun) if index == 0 && confirmed => {
                format!("{} {moved} in {name}{rest}", capital(noun))
            }
            Some(noun) => format!("{noun} {moved} in {name}{rest}"),
            None if only => format!("Only {name} is slower: it {moved}"),
            None => format!("{name} {moved}{rest}"),
        }
    };
    let clauses = layers.iter().enumerate().map(clause).chain(steady_clause(&report.benchmarks));
    format!("{}{}", if confirmed { "" } else { UNCONFIRMED }, Vec::from_iter(clauses).join("; "))
}

fn moved(row: &Row) -> String {
    let verb = match (row.subject.better, &row.subject.unit) {
        (Better::Higher, _) => "fell",
        (_, Unit::Seconds) => "slowed by",
        _ => "rose by",
    };
    format!("{verb} {}", words::size(change_where_lost(row)))
}

fn steady_clause(rows: &[Row]) -> Option<String> {
    let steady =
        Vec::from_iter(PLATFORM.iter().copied().filter(|&layer| is_steady(rows, &[layer])));
    let plural = noun(*steady.first()?).ends_with('s') || steady.len() > 1;
    let gained = in_layers(rows, &steady).any(|row| row.verdict == Finding::Faster || untried(row));
    let layers = words::list_up_to(PLATFORM.len(), steady.iter().map(|&layer| noun(layer)));
    let state = if gained { "no slower" } else { "unchanged" };
    Some(format!("{layers} {} {state}", if plural { "are" } else { "is" }))
}

fn in_layers<'a>(rows: &'a [Row], layers: &'a [Layer]) -> impl Iterator<Item = &'a Row> {
    rows.iter().filter(|row| row.subject.layer.is_some_and(|layer| layers.contains(&layer)))
}

fn is_steady(rows: &[Row], layers: &[Layer]) -> bool {
    in_layers(rows, layers).any(held)
        && !in_layers(rows, layers).any(|row| lost(row) || row.newly_fails())
}

fn matching_rules(rows: &[Row]) -> Vec<&'static Rule> {
    let mut accounted = BTreeSet::<Layer>::new();
    let matches = |rule: &&Rule| {
        let applies = rule.slower.iter().all(|&layer| in_layers(rows, &[layer]).any(lost))
            && in_layers(rows, rule.slower)
                .all(|row| !lost(row) || row.subject.benchmark.as_str().starts_with(rule.named))
            && (rule.steady.is_empty() || is_steady(rows, rule.steady))
            && !rule.slower.iter().all(|layer| accounted.contains(layer));
        accounted.extend(rule.slower.iter().filter(|_| applies));
        applies
    };
    RULES.iter().filter(matches).collect()
}

/// What changed, the likeliest cause first. A label can explain a loss in the user's own workload,
/// and merely names the sides of one in the platform.
fn causes(losses: &[&Row], evidence: &Evidence, suspects: &[&str]) -> String {
    let mut facts = Vec::from_iter(&evidence.facts);
    facts.sort_by_key(|shift| {
        let place = suspects.iter().position(|part| shift.name.as_str().contains(part));
        (place.unwrap_or(usize::MAX), shift.name.kind() == FactKind::Label)
    });
    let details = losses
        .iter()
        .find(|row| !row.details.is_empty())
        .map(|row| format!("in {}, {}", row.subject.benchmark, words::list_up_to(3, &row.details)));
    let in_platform =
        losses.iter().any(|row| row.subject.layer.is_some_and(|layer| PLATFORM.contains(&layer)));
    let explains = |shift: &&Shift| !in_platform || shift.name.kind() != FactKind::Label;
    let explained = facts.iter().any(explains) || details.is_some() || !evidence.clocks.is_empty();
    let facts = (!facts.is_empty()).then(|| words::list_up_to(4, facts));
    let clauses =
        Vec::from_iter(evidence.clocks.iter().cloned().chain(facts).chain(details)).join("; ");
    match (explained, clauses.is_empty()) {
        (true, _) => format!("Meanwhile {clauses}"),
        (false, true) => "The cause is unexplained: no recorded fact changed".into(),
        (false, false) => format!(
            "The cause is unexplained: {clauses}, but no recorded version or setting changed"
        ),
    }
}
