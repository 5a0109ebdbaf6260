//! The boards that are slower than their peers.

use std::collections::BTreeMap;

use serde::Serialize;
use warpwatch_analysis::{
    data::{Counted, Shift},
    fleet::{LEAST_PEERS, Outlier, Outliers},
};

use super::clocks::{WithOutliers, possible_causes};
use crate::{Document, Report, words};

impl Report for Outliers {
    fn document(&self) -> Document {
        let mut document = Document::default();
        let judged =
            self.groups.iter().filter(|group| group.judged).flat_map(|group| &group.ranking);
        let judged = Vec::from_iter(judged.map(|standing| &standing.board));
        let among = words::boards(judged.len(), Counted::of(judged.iter().copied()));
        let (mut boards, mut by_board) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for outlier in &self.outliers {
            let own = by_board.entry(&outlier.board).or_default();
            if own.is_empty() {
                boards.push(&outlier.board);
            }
            own.push(outlier);
        }
        document.paragraph(match boards.len() {
            _ if judged.is_empty() => format!("No device can be judged: that takes {LEAST_PEERS} with the same hardware and versions."),
            0 => format!("No outlier among {among}."),
            some => format!("{} among {among}: {}.", words::count(some, "outlier"), words::list(&boards)),
        });
        let values = |outlier: &Outlier| {
            [outlier.value, outlier.median].map(|value| outlier.subject.unit.human(value))
        };
        for board in boards {
            let own = &by_board[board];
            document.heading(format!("{board}, among its peers on {}", own[0].group));
            let differs = own[0].facts.iter().map(|Shift { name, from, to }| {
                let [from, to] = [from, to].map(|value| value.as_deref().unwrap_or("absent"));
                format!("{name} is {to}, and {from} on its peers")
            });
            document.paragraph(possible_causes(
                &own[0].clocks,
                differs,
                "no recorded fact differs",
            ));
            let rows = own.iter().map(|outlier| {
                let [value, median] = values(outlier);
                [
                    outlier.subject.benchmark.to_string(),
                    value,
                    median,
                    words::signed(outlier.change),
                ]
            });
            document.table(&["benchmark", ">value", ">peers' median", ">change"], rows);
        }
        let unconfirmed = self.unconfirmed.iter().map(|outlier| {
            format!(
                "{}: {} {} in {}",
                outlier.board,
                outlier.subject.benchmark,
                words::signed(outlier.change),
                words::count(outlier.runs, "run")
            )
        });
        document.list("Unconfirmed: run these devices again", unconfirmed);
        for group in self.groups.iter().filter(|group| !group.judged && !group.ranking.is_empty()) {
            document.heading(format!("Ranked only, slowest first: {}", group.name));
            let rows = group.ranking.iter().map(|standing| {
                [
                    standing.board.to_string(),
                    standing.subject.benchmark.to_string(),
                    words::signed(standing.change),
                ]
            });
            document.table(&["device", "worst benchmark", ">against the median"], rows);
        }
        let alone = self.groups.iter().filter(|group| group.ranking.is_empty());
        document.list("One device alone, with no peer", alone.map(|group| group.name.clone()));
        document.paragraph(words::tolerances(&self.tolerances));
        document
    }

    fn json(&self) -> impl Serialize {
        WithOutliers::new(self, &self.outliers, &self.unconfirmed)
    }
}
