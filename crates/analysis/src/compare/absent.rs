//! The devices that did not run the head. One that an upgrade has killed has no slow run to show.

use std::collections::{BTreeSet, HashMap};

use foldhash::fast::RandomState;
use warpwatch_protocol::DeviceName;

use super::{
    groups::{Groups, Member},
    request::Request,
};
use crate::{data::Dataset, parallel::each_board, stats::Role};

/// An expected device needs runs of the head, and something to hold them against. So does each of the boards
/// that take turns under its name.
pub(super) fn unreported(dataset: &Dataset, request: &Request, groups: &Groups) -> Vec<DeviceName> {
    let reported = groups.members().filter(|member| member.ran(Role::Head));
    let mut reported = BTreeSet::from_iter(reported.map(|member| &member.board.device));
    for Member { board, .. } in groups.members().filter(|member| !member.ran(Role::Head)) {
        if let Some(serial) = &board.serial
            && request.policy.expect.contains(&board.device)
            && dataset.serials_in_turn(&board.device).contains(serial)
        {
            reported.remove(&board.device);
        }
    }
    request.policy.expect.iter().filter(|device| !reported.contains(device)).cloned().collect()
}

/// Those that ran the base, and of which nothing has been heard since the first run of the head.
pub(super) fn silent(dataset: &Dataset, groups: &Groups) -> Vec<DeviceName> {
    let classes = groups.compared.iter().chain(&groups.apart);
    let members = classes.clone().flat_map(|group| &group.members);
    let began =
        members.clone().flat_map(|member| &member.runs.head).filter_map(|run| run.time).min();
    let mut silent = BTreeSet::new();
    for Member { board, .. } in members.clone().filter(|member| !member.ran(Role::Head)) {
        if dataset
            .last_heard
            .get(&board.device)
            .zip(began)
            .is_some_and(|(&heard, began)| heard < began)
        {
            silent.insert(&board.device);
        }
    }
    let with_head = members.filter(|member| member.ran(Role::Head)).map(|member| &member.board);
    for board in with_head.chain(classes.flat_map(|group| &group.head_only)) {
        silent.remove(&board.device);
    }
    silent.into_iter().cloned().collect()
}

/// The only devices whose [`last_heard`](Dataset::last_heard) a comparison reads: all but those whose run
/// that arrived last is plainly of the head. Each run of the dataset must be of a side.
pub fn may_be_silent<'a>(dataset: &'a Dataset, request: &Request) -> Vec<&'a DeviceName> {
    let mut last_runs = HashMap::<_, _, RandomState>::default();
    last_runs.extend(dataset.records().iter().map(|run| (&run.device, run)));
    let last_runs = Vec::from_iter(last_runs.into_values());
    let in_doubt =
        each_board(&last_runs, |run| request.sides.base.matches(run).then_some(&run.device));
    in_doubt.flatten().collect()
}
