//! What a report does not cover, or leaves out.

use warpwatch_analysis::{
    compare::{Hidden, Redaction, Row, Untested},
    data::LeftOut,
};

use crate::{names, words};

pub fn line(untested: &Untested, rows: &[Row]) -> String {
    let (what, which) = match untested {
        Untested::OlderRuns(LeftOut { runs, latest }) => (
            words::count(*runs, "older run"),
            format!(
                "in a selection this large, each GPU counts with its latest {latest} of each suite and version; latest=N takes more"
            ),
        ),
        Untested::Copies(runs) => (
            words::count(*runs, "run"),
            "the same output, imported under other labels, counts once".into(),
        ),
        Untested::OtherHardware(classes) => {
            let mut classes = Vec::from_iter(
                classes
                    .iter()
                    .map(|(class, boards)| format!("{class} ({})", words::list_up_to(3, boards))),
            );
            classes.sort();
            ("hardware seen on one side only".into(), words::list(classes))
        }
        Untested::Boards(role, boards) => {
            (format!("devices that have not run the {}", role.name()), words::devices(boards))
        }
        Untested::OnOneSide(names) => ("measured on one side only".into(), words::list(names)),
        Untested::Mended(mended) => (
            "failed in the base, so there is no speed to compare".into(),
            words::list(names::among(mended.iter().map(|one| &one.subject), rows)),
        ),
        Untested::OfOtherAgent(names) => {
            ("not measured alike by the two sides' agents".into(), words::list(names))
        }
        Untested::Skipped(names) => ("skipped".into(), words::list(names)),
        Untested::FailingOnBothSides(subjects) => {
            ("failing on both sides".into(), words::list(names::among(subjects.iter(), rows)))
        }
        Untested::OtherLoop(names) => {
            ("the sides' steps may be those of different loops".into(), words::list(names))
        }
        Untested::Seldom(names) => ("measured in too few of the runs".into(), words::list(names)),
        Untested::GpuMeasures(reason) => ("the time on the GPU".into(), reason.clone()),
        Untested::ZeroTime(names) => {
            ("a time of zero, which may be no measurement".into(), words::list(names))
        }
        Untested::NoDirection(names) => {
            ("neither higher nor lower is known to be better".into(), words::list(names))
        }
        Untested::IdleTolerances(patterns) => {
            ("tolerances that match no benchmark".into(), words::list(patterns))
        }
    };
    format!("{what}: {which}")
}

/// The notice on an anonymous report.
pub fn redaction(Redaction { hidden, kept }: &Redaction) -> String {
    let mut hidden = Vec::from_iter(hidden.iter().map(|kind| match kind {
        Hidden::Labels => "the names and values of labels".into(),
        Hidden::VariableNames => "the names of environment variables".into(),
        Hidden::PackageNames => "the names of unknown packages".into(),
        Hidden::PrivateValues => "variables and programs".into(),
        Hidden::DeviceNames => "device names".into(),
        Hidden::RunIds => "run ids".into(),
        Hidden::Identities => "host names, serials and GPU ids".into(),
        Hidden::Paths => "paths".into(),
        Hidden::UnknownWords(fact) => format!("unknown words in {fact}"),
        Hidden::BenchmarkNames => "the names of your own benchmarks and kernels".into(),
        Hidden::SizesAndUnits => "unknown sizes and units".into(),
        Hidden::Details => "other details of measurements".into(),
        Hidden::Stacks => "the host's functions, and the time that they lost".into(),
        Hidden::FailureMessages => "the messages of failures".into(),
    }));
    hidden.sort();
    let kept = if kept.is_empty() {
        String::new()
    } else {
        format!(" Kept on request: {}.", words::list_up_to(usize::MAX, kept))
    };
    format!(
        "This report is anonymous: it keeps numbers, versions, hardware models, and the suite's, NVIDIA's and well-known packages' names. \
         Replaced or left out: {}.{kept}",
        hidden.join("; ")
    )
}
