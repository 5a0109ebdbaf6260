//! Where one board stands among its peers, in every benchmark.

use serde::Serialize;
use warpwatch_protocol::{FactKind, Facts};

use super::{LEAST_PEERS, Peer, columns, is_platform, latest_runs, outliers, platform};
use crate::{Board, Dataset, History, Outlier, Outliers, Selection, Subject};

#[derive(Debug, Clone, Serialize)]
pub struct Peers {
    /// The boards with the same hardware and platform versions, this one included.
    pub devices: usize,
    /// False where they are too few for one to stand out.
    pub judged: bool,
    pub places: Vec<Place>,
    /// Where this board is confirmed as slower than the others.
    pub outliers: Vec<Outlier>,
    /// Where it stands out on too few runs to be sure.
    pub unconfirmed: Vec<Outlier>,
}

/// Each board counts with the median of its latest runs.
#[derive(Debug, Clone, Serialize)]
pub struct Place {
    #[serde(flatten)]
    pub subject: Subject,
    pub value: f64,
    /// Against the median.
    pub change: f64,
    pub min: f64,
    pub q1: f64,
    pub median: f64,
    pub q3: f64,
    pub max: f64,
}

/// Whether two runs leave it open that their boards are peers. A run knows only the libraries that
/// it loaded.
pub fn may_be_peers(one: &Facts, other: &Facts) -> bool {
    one.iter().all(|(name, value)| match other.get(name) {
        Some(theirs) if theirs == value => true,
        theirs => name.kind() != FactKind::Hardware && (theirs.is_none() || !is_platform(name)),
    })
}

/// None for a board that has no peer in the dataset.
pub(crate) fn peers(dataset: &Dataset, own: &History) -> Option<Peers> {
    let histories = dataset.histories();
    let peer = |history| Peer { history, runs: latest_runs(dataset, history, &[]) };
    let (board, mut peers) = (Board::from(own), vec![peer(own)]);
    let versions = platform(&peers[0].runs, &[]);
    let others =
        histories.iter().filter(|other| other.class == own.class && Board::from(*other) != board);
    peers.extend(others.map(peer).filter(|other| platform(&other.runs, &[]) == versions));
    let places = columns(dataset, &peers).into_iter().filter_map(|column| {
        let value = column.samples.first().filter(|(place, _)| *place == 0)?.1.median();
        let (all, last) = (&column.medians, column.medians.len() - 1);
        Some(Place {
            subject: (&dataset[column.id]).into(),
            value: value.exp(),
            change: (value - all.median()).exp_m1(),
            min: all.min().exp(),
            q1: all[last / 4].exp(),
            median: all.median().exp(),
            q3: all[last - last / 4].exp(),
            max: all.max().exp(),
        })
    });
    let places = Vec::from_iter(places);
    let Outliers { mut outliers, mut unconfirmed, .. } =
        outliers(dataset, &Selection::default(), &[]).ok()?;
    // A board whose hardware changed has several histories, which only their values tell apart.
    let is_own = |outlier: &Outlier| {
        outlier.board == board && places.iter().any(|place| place.value == outlier.value)
    };
    outliers.retain(is_own);
    unconfirmed.retain(is_own);
    let devices = peers.len();
    (devices > 1).then_some(Peers {
        devices,
        judged: devices >= LEAST_PEERS,
        places,
        outliers,
        unconfirmed,
    })
}
