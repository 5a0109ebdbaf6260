//! What is to be compared.

use std::collections::BTreeSet;

use warpwatch_protocol::{FactName, Run};

use crate::{
    data::{Dataset, Policy, Selection},
    profile::Examined,
    stats::Sides,
};

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub sides: Sides<Selection>,
    pub policy: Policy,
    /// Compare where the sides differ in hardware, in place of refusing.
    pub allow_different_hardware: bool,
    /// What else the caller has seen of a command.
    pub examined: Option<Examined>,
    /// Facts that are no likely cause, by stacks that these runs no longer hold.
    pub ruled_out: BTreeSet<FactName>,
}

impl Request {
    pub fn new(sides: Sides<Selection>, policy: Policy) -> Self {
        Self { sides, policy, ..Self::default() }
    }

    /// For runs that are at hand, each of which has an id of its own.
    pub fn between(runs: Sides<&[Run]>, policy: Policy) -> (Dataset, Self) {
        let sides =
            runs.map(|runs| Selection::of_runs(runs.iter().map(|run| (&run.device, &run.id))));
        (runs.base.iter().chain(runs.head).collect(), Self::new(sides, policy))
    }
}
