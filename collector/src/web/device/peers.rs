//! Where each of a device's boards stands among its peers.

use std::slice;

use anyhow::Result;
use warpwatch_analysis::{
    data::{Board, Counted, Dataset, Selection},
    fleet::{Peers, may_be_peers, standings},
};
use warpwatch_protocol::{DeviceName, Facts, Property, fact};

use super::histories::Choice;
use crate::{
    select,
    store::Device,
    web::{Site, known::Known, site::Extent},
};

/// A fleet within both limits is read as `outliers` reads it. In a larger one, an even sample stands for the peers.
const MOST_PEERS: usize = 200;
const MOST_RUNS: i64 = 20_000;
const RUNS_OF_A_PEER: usize = 5;

#[derive(Default)]
pub struct Standings {
    /// One for each history.
    pub peers: Vec<Option<Peers>>,
    pub sampled_from: Option<usize>,
    pub counted: Counted,
}

pub async fn find(site: &Site, device: &DeviceName, histories: &[Choice]) -> Result<Standings> {
    let alike = {
        let known = site.known().await?;
        let is_small = known.devices.len() <= MOST_PEERS
            && known.devices.values().map(|(one, _)| one.runs).sum::<i64>() <= MOST_RUNS;
        (!is_small).then(|| alike(&known, device, histories))
    };
    let sampled_from = alike.as_ref().filter(|all| all.len() > MOST_PEERS).map(|all| all.len() + 1);
    let load = async {
        let store = &site.store;
        let Some(alike) = &alike else {
            let (all, depth) = (Selection::default(), select::for_the_present());
            return Ok(store.select_latest(slice::from_ref(&all), &depth).await?);
        };
        let count = alike.len().min(MOST_PEERS);
        let sample = (0..count).map(|place| &alike[place * alike.len() / count]);
        let devices = Vec::from_iter(sample.chain([device]).cloned());
        Ok(store.load_part(store.latest_of(&devices, RUNS_OF_A_PEER).await?).await?)
    };
    let (policy, device) = (site.policy.clone(), device.clone());
    let runs = Vec::from_iter(histories.iter().map(|history| history.last.run.clone()));
    let analysis = move |dataset: &Dataset| {
        let peers = standings(&policy, dataset, &device, &runs);
        let counted = Counted::of(&Vec::from_iter(dataset.histories().iter().map(Board::from)));
        Ok(Standings { peers, sampled_from, counted })
    };
    site.analyse(Extent::Device, load, analysis).await
}

/// The other devices that may have a GPU which is a peer of one of these.
fn alike(known: &Known, device: &DeviceName, histories: &[Choice]) -> Vec<DeviceName> {
    let with_host = |history: &Choice| {
        let mut of_the_host = Facts::clone(&history.facts);
        of_the_host.retain(|name, _| !name.is(Property::OfGpu));
        (history.facts.clone(), of_the_host)
    };
    let own = Vec::from_iter(histories.iter().map(with_host));
    let is_alike = |other: &&Device| {
        let gpus = known.catalogue.gpus(&other.device);
        own.iter().any(|(facts, of_the_host)| {
            let has_the_model =
                gpus.len() > 1 && gpus.iter().any(|one| one.gpu.as_ref() == facts.get(fact::GPU));
            may_be_peers(if has_the_model { of_the_host } else { facts }, &other.facts)
        })
    };
    let others =
        known.devices.values().map(|(other, _)| other).filter(|other| other.device != *device);
    others.filter(is_alike).map(|other| other.device.clone()).collect()
}
