//! Quartiles from the spread that a tool printed, taking its samples as normally distributed.

use warpwatch_protocol::{Measurement, Outcome, Quartiles, detail};

/// Standard deviations from the mean of a normal distribution to a quartile.
const QUARTILE: f64 = 0.6745;

#[derive(Clone, Copy)]
pub struct Spread {
    pub deviation: f64,
    /// The least and the greatest sample. No quartile lies outside them.
    pub bounds: Option<[f64; 2]>,
    source: &'static str,
}

impl Spread {
    pub fn deviation(deviation: f64) -> Self {
        Self { deviation, bounds: None, source: "deviation" }
    }

    pub fn interquartile(range: f64) -> Self {
        Self::deviation(range / 2.0 / QUARTILE)
    }

    /// The expected range of so many samples is twice the greatest one's normal score, by Blom's formula.
    pub fn range(bounds @ [least, greatest]: [f64; 2], samples: u64) -> Option<Self> {
        let count = samples as f64;
        let deviation = (greatest - least) / 2.0 / normal_score((count - 0.375) / (count + 0.25));
        (samples > 1).then_some(Self { deviation, bounds: Some(bounds), source: "range" })
    }

    /// From the distance between the median and a percentile above it.
    pub fn percentile(distance: f64, percent: f64) -> Option<Self> {
        let deviation = distance / normal_score(percent / 100.0);
        let spread = Self { deviation, bounds: None, source: "percentile" };
        (percent > 50.0 && percent < 100.0).then_some(spread)
    }

    pub fn within(self, bounds: Option<[f64; 2]>) -> Self {
        Self { bounds, ..self }
    }

    /// The measurement with quartiles, if its tool printed a deviation.
    pub fn add(mut measurement: Measurement, deviation: Option<f64>) -> Measurement {
        if let Some(deviation) = deviation {
            Self::deviation(deviation).apply(&mut measurement);
        }
        measurement
    }

    /// Gives the measurement quartiles around its value, unless it has real ones.
    pub fn apply(self, measurement: &mut Measurement) {
        if let Some(estimate) = measurement.estimate() {
            self.apply_around(estimate.value, measurement);
        }
    }

    /// For a value that is the best sample, and not their middle.
    pub fn apply_around(self, middle: f64, measurement: &mut Measurement) {
        // A few slow samples inflate a deviation, but cannot move the fastest one.
        let room = self.bounds.map(|[least, greatest]| (middle - least).min(greatest - middle));
        let half = (QUARTILE * self.deviation).min(room.unwrap_or(middle).max(0.0));
        if let Outcome::Ok(estimate) = &mut measurement.outcome
            && estimate.quartiles.is_none()
            && estimate.samples != Some(1)
            && self.deviation >= 0.0
            && (middle + half).is_finite()
        {
            estimate.quartiles = Some(Quartiles { q1: middle - half, q3: middle + half });
            measurement.details.insert(detail::SPREAD.into(), self.source.into());
        }
    }
}

/// The quantile of the standard normal distribution, by Tukey's lambda approximation.
fn normal_score(share: f64) -> f64 {
    4.91 * (share.powf(0.14) - (1.0 - share).powf(0.14))
}
