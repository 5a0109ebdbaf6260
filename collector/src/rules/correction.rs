//! Corrections of a run's facts, and how they are undone.

use std::collections::{BTreeMap, BTreeSet};

use warpwatch_protocol::{FactName, Facts, fact};

/// The value for each fact, or `None` for its absence.
pub type Labels = BTreeMap<FactName, Option<String>>;

pub enum Correction {
    Label(Labels),
    /// Takes back the latest change of each of these facts, or with none the latest `Label`.
    Unlabel(BTreeSet<FactName>),
    /// With the reason, or with `None` to have the runs judged again.
    Ignore(Option<String>),
}

/// What a correction changes in a run.
#[derive(Clone, PartialEq)]
pub struct Correctable {
    pub facts: Facts,
    /// What each `Label` replaced, the latest last.
    pub replaced: Vec<Labels>,
}

impl Correctable {
    pub fn apply(&mut self, correction: &Correction, sent: &Facts) {
        match correction {
            Correction::Label(labels) => {
                let replaced = self.set(labels.clone());
                if !replaced.is_empty() {
                    self.replaced.push(replaced);
                }
            }
            Correction::Unlabel(names) => {
                let earlier = self.take_earlier(names, sent);
                self.set(earlier);
            }
            Correction::Ignore(reason) => {
                self.set([(fact::NOT_JUDGED.clone(), reason.clone())].into());
            }
        }
    }

    /// Gives the values that it replaced.
    fn set(&mut self, labels: Labels) -> Labels {
        let mut replaced = Labels::new();
        for (name, value) in labels {
            let old = match value.clone() {
                Some(value) => self.facts.insert(name.clone(), value),
                None => self.facts.remove(&name),
            };
            if old != value {
                replaced.insert(name, old);
            }
        }
        replaced
    }

    /// Before the first correction that is on record lie the facts that were sent.
    fn take_earlier(&mut self, names: &BTreeSet<FactName>, sent: &Facts) -> Labels {
        if names.is_empty() {
            let all = self.facts.keys().chain(sent.keys()).filter(|&name| name != fact::NOT_JUDGED);
            let as_sent = || all.map(|name| (name.clone(), sent.get(name).cloned())).collect();
            return self.replaced.pop().unwrap_or_else(as_sent);
        }
        let mut earlier = Labels::new();
        for name in names {
            let recorded = self.replaced.iter_mut().rev().find_map(|step| step.remove(name));
            earlier.insert(name.clone(), recorded.unwrap_or_else(|| sent.get(name).cloned()));
        }
        self.replaced.retain(|step| !step.is_empty());
        earlier
    }
}
