//! The order in which a device made its runs. Everything that speaks of "the latest" goes by it.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use jiff::{SignedDuration, Timestamp};
use warpwatch_protocol::InstallationId;

use super::dataset::{Dataset, Record};

/// A clock before 2007, the year of CUDA's first release, was never set. Boards wake in 1970, 1980 or 2000.
const CLOCK_SET: Timestamp = Timestamp::constant(1_167_609_600, 0);
/// Nor was one that is ten years ahead of the collector's.
const FAR_AHEAD: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
/// No result waits this long on a device. A board without a battery wakes at the date of its image.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(2 * 365 * 24);
/// Corrections and time zones move a clock by less than this.
const SLACK: SignedDuration = SignedDuration::from_hours(24);

/// What tells when a run was made.
#[derive(Debug, Clone)]
pub struct Stamp {
    /// By the device's clock.
    pub time: Option<Timestamp>,
    pub installation: Option<InstallationId>,
    pub sequence: Option<u64>,
    /// By the collector's clock, where there is a collector.
    pub received: Option<Timestamp>,
    /// Whether its device sent it. A file may be of any age.
    pub delivered: bool,
}

/// When a run counts as made, and then its own time, which orders a file that is dated ahead.
type Key = [Timestamp; 2];

impl Stamp {
    /// The indices of one device's runs, which are given in order of arrival, oldest first.
    ///
    /// Within an installation only the sequence number counts, since clocks jump. Otherwise runs go
    /// by time. No run is later than its arrival, and one without a believable time follows the run that
    /// arrived before it.
    pub fn order(runs: &[Self]) -> Vec<usize> {
        let mut series: Vec<Vec<usize>> = Vec::new();
        let mut installations = HashMap::new();
        for (index, run) in runs.iter().enumerate() {
            let own = match run.sequence {
                Some(_) => *installations.entry(&run.installation).or_insert(series.len()),
                None => series.len(),
            };
            series.resize_with(series.len().max(own + 1), Vec::new);
            series[own].push(index);
        }
        let mut keys = vec![[Timestamp::MIN; 2]; runs.len()];
        // The last arrival and the last key of the installation that began before.
        let mut earlier: Option<(usize, Key)> = None;
        for own in &mut series {
            let (first, last) = (own[0], own[own.len() - 1]);
            own.sort_by_key(|&index| runs[index].sequence);
            let before = first.checked_sub(1).map_or([Timestamp::MIN; 2], |index| keys[index]);
            let rising = rising_keys(&Vec::from_iter(own.iter().map(|&at| &runs[at])), before);
            let (end, mut floor) = (rising[rising.len() - 1], [Timestamp::MIN; 2]);
            // A board that was just reinstalled may start with a stale clock.
            if runs[first].sequence.is_some()
                && let Some((arrived, key)) = earlier.replace((last, end))
                && arrived < first
                && key <= end
            {
                floor = key;
            }
            own.iter().zip(rising).for_each(|(&index, key)| keys[index] = key.max(floor));
        }
        let mut order = series.concat();
        order.sort_by_key(|&index| keys[index]);
        order
    }

    /// True only where this run, on its arrival, goes after a device's latest one and moves no other.
    /// That is the usual case, and spares a store from reading the rest.
    pub fn follows(&self, latest: &Self) -> bool {
        match (latest.sequence, self.sequence) {
            (Some(before), Some(own)) => {
                let is_set_back = |(own, before): (Timestamp, Timestamp)| own < before;
                let clocks = self.plausible_time().zip(latest.plausible_time());
                before < own
                    && self.plausible_time().is_some() == latest.plausible_time().is_some()
                    && !clocks.is_some_and(is_set_back)
                    && self.installation == latest.installation
                    && self.key().is_some() == latest.key().is_some()
            }
            (None, None) => latest.key().is_some() && latest.key() <= self.key(),
            _ => false,
        }
    }

    /// When each of one device's runs was made. That is its own time, unless its clock was unset, ahead
    /// or set back. Such a run gets the latest time at which it can have been made: that of the
    /// installation's next run with a good clock, or else its arrival.
    pub fn times(runs: &[Self]) -> Vec<Option<Timestamp>> {
        let mut times = Vec::from_iter(runs.iter().map(Self::time_alone));
        let mut installations = HashMap::<_, Vec<_>>::new();
        for (index, run) in runs.iter().enumerate().filter(|(_, run)| run.sequence.is_some()) {
            installations.entry(&run.installation).or_default().push(index);
        }
        for mut own in installations.into_values() {
            own.sort_by_key(|&index| runs[index].sequence);
            let mut latest = CLOCK_SET;
            let mut undated = Vec::new();
            for index in own {
                match runs[index].plausible_time() {
                    Some(time) if latest.duration_since(time) < SLACK => {
                        latest = latest.max(time);
                        for earlier in undated.drain(..) {
                            times[earlier] = Option::min(times[earlier], Some(time));
                        }
                    }
                    _ => {
                        times[index] = runs[index].time.and(runs[index].received);
                        undated.push(index);
                    }
                }
            }
        }
        times
    }

    /// As [`times`](Self::times), where no other run is known.
    pub fn time_alone(&self) -> Option<Timestamp> {
        self.plausible_time().or(self.time.and(self.received))
    }

    fn plausible_time(&self) -> Option<Timestamp> {
        let time = self.time.filter(|&time| time >= CLOCK_SET)?;
        let wait = self.received.unwrap_or(time).duration_since(time);
        (wait > -SLACK && (wait < LONGEST_WAIT || !self.delivered)).then_some(time)
    }

    fn key(&self) -> Option<Key> {
        let time = self.time.filter(|&time| time >= CLOCK_SET)?;
        let received = self.received.unwrap_or(time);
        (time.duration_since(received) < FAR_AHEAD).then_some([time.min(received), time])
    }
}

/// For the runs of one installation in sequence, or for one run that has none.
fn rising_keys(runs: &[&Stamp], before: Key) -> Vec<Key> {
    let timed = runs.iter().rposition(|run| run.key().is_some());
    let last = timed.and_then(|index| runs[index].key());
    let mut key = runs.iter().find_map(|run| run.key()).unwrap_or(before);
    let next = |(index, run): (usize, &&Stamp)| {
        let own = match run.received {
            // Without a collector's clock, only a later run shows that a clock was ahead.
            None => run.key().min(last),
            Some(received) if run.sequence.is_some() && Some(index) > timed => Some([received; 2]),
            Some(_) => run.key(),
        };
        key = key.max(own.unwrap_or(key));
        key
    };
    runs.iter().enumerate().map(next).collect()
}

impl Dataset {
    /// As [`push`](Self::push), for a store that has put all runs of the device in
    /// [order](Stamp::order). A part of them then stands as it does in the whole.
    pub fn push_placed(&mut self, record: Record, place: i64) {
        self.places.push(place);
        self.push(record);
    }

    /// The place that a store gave a run. It rises with the order of its device's runs.
    pub fn place_of(&self, run: &Record) -> Option<i64> {
        self.places.get(self.records().element_offset(run)?).copied()
    }

    /// One device's runs, given by their ascending indices, oldest first.
    pub(crate) fn in_order(&self, indices: &[usize]) -> Vec<&Record> {
        let records = self.records();
        let mut order = indices.to_vec();
        if self.places.len() == records.len() {
            order.sort_by_key(|&index| self.places[index]);
        } else {
            let stamps = indices.iter().map(|&index| {
                let Record { time, ref installation, sequence, .. } = records[index];
                let installation = installation.clone();
                Stamp { time, installation, sequence, received: None, delivered: false }
            });
            order = Stamp::order(&Vec::from_iter(stamps)).iter().map(|&at| indices[at]).collect();
        }
        order.into_iter().map(|index| &records[index]).collect()
    }

    /// Each device's runs by their indices, for [`in_order`](Self::in_order), sorted by device.
    pub(crate) fn by_device(&self) -> Vec<Vec<usize>> {
        let mut devices: HashMap<_, Vec<_>, RandomState> = HashMap::default();
        for (index, record) in self.records().iter().enumerate() {
            devices.entry(&record.device).or_default().push(index);
        }
        let mut devices = Vec::from_iter(devices);
        devices.sort_unstable_by_key(|&(device, _)| device);
        devices.into_iter().map(|(_, indices)| indices).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Days count from 2021. A negative one is an unset clock.
    fn stamp(place: Option<(&str, u64)>, made: i64, received: i64) -> Stamp {
        let day = |day: i64| Timestamp::from_second(1_609_459_200 + 86_400 * day).unwrap();
        Stamp {
            time: Some(if made < 0 { Timestamp::UNIX_EPOCH } else { day(made) }),
            installation: place.map(|(installation, _)| installation.parse().unwrap()),
            sequence: place.map(|(_, sequence)| sequence),
            received: Some(day(received)),
            delivered: place.is_some(),
        }
    }

    #[test]
    fn wrong_clocks_and_late_imports_do_not_hide_the_latest_run() {
        let [a, b] = ["a", "b"].map(|name| move |sequence| Some((name, sequence)));
        let order = |runs: &[_]| {
            let stamps = runs.iter().map(|&(place, made, received)| stamp(place, made, received));
            Stamp::order(&Vec::from_iter(stamps))
        };
        let between = [(a(1), 10, 10), (a(2), 30, 30), (None, 20, 31), (None, 5, 31)];
        assert_eq!(order(&between), [3, 0, 2, 1]);
        let unset_clock = [(a(1), -1, 10), (None, 5, 11), (a(2), -1, 12)];
        assert_eq!(order(&unset_clock), [1, 0, 2]);
        let reinstalled = [(a(1), 10, 10), (a(2), 11, 11), (b(1), 0, 12), (b(2), 13, 13)];
        assert_eq!(order(&reinstalled), [0, 1, 2, 3]);
        let side_by_side = [(a(1), 10, 10), (b(1), 11, 11), (a(2), 12, 12), (b(2), 13, 13)];
        assert_eq!(order(&side_by_side), [0, 1, 2, 3]);
        let dated_ahead = [(None, 901, 10), (None, 900, 10), (None, 11, 11)];
        assert_eq!(order(&dated_ahead), [1, 0, 2]);
        let no_time = [(a(1), 10, 10), (None, -1, 11), (a(2), 12, 12)];
        assert_eq!(order(&no_time), [0, 1, 2]);
    }

    #[test]
    fn a_wrong_clock_never_makes_a_run_older_than_it_is() {
        let days = |runs: &[(i64, i64)]| {
            let stamps = (1..).zip(runs);
            let stamps =
                stamps.map(|(at, &(made, received))| stamp(Some(("a", at)), made, received));
            let first = stamp(None, 0, 0).time.unwrap();
            let day = |time: Option<Timestamp>| time.unwrap().duration_since(first).as_hours() / 24;
            Vec::from_iter(Stamp::times(&Vec::from_iter(stamps)).into_iter().map(day))
        };
        assert_eq!(days(&[(10, 300), (200, 300)]), [10, 200], "a long time offline");
        assert_eq!(days(&[(10, 50), (-1, 50), (30, 50), (-1, 50)]), [10, 30, 30, 50], "unset");
        assert_eq!(days(&[(40, 40), (5, 41), (6, 42), (43, 43)]), [40, 41, 42, 43], "set back");
        assert_eq!(days(&[(900, 10), (11, 11)]), [10, 11], "ahead");
        assert_eq!(days(&[(1, 1000), (2, 1001)]), [1000, 1001], "the date of its image");
    }

    #[test]
    fn a_run_that_follows_the_latest_goes_last_and_moves_no_other() {
        let (mut random, mut followed) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let (mut runs, mut order) = (Vec::new(), Vec::new());
            for arrival in 0..8 {
                let installation = ["a", "b", "c", ""][random.usize(..4)];
                let place = (!installation.is_empty()).then(|| (installation, random.u64(..9)));
                runs.push(stamp(place, random.i64(-4..14), 5 + arrival as i64));
                let next = Stamp::order(&runs);
                if order.last().is_some_and(|&latest| runs[arrival].follows(&runs[latest])) {
                    assert_eq!(next, [order, vec![arrival]].concat(), "{runs:#?}");
                    followed += 1;
                }
                order = next;
            }
        }
        assert!(followed > 500, "{followed}");
    }
}
