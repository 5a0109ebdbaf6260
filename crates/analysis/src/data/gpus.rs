//! The GPUs that a device has measured. A run names only its own, so no run tells that one was taken out.

use jiff::Timestamp;
use serde::Serialize;

/// A GPU that none of a device's latest so many runs measured is forgotten.
const RUNS_OF_A_GPU: usize = 100;

#[derive(Debug, Clone, Serialize)]
pub struct SeenGpu {
    pub gpu_uuid: String,
    pub gpu: Option<String>,
    pub last_measured: Option<Timestamp>,
    /// A newer GPU has had a second turn, and this one none since that came.
    #[serde(skip)]
    pub is_replaced: bool,
    /// The device's runs since its first, and since its last.
    #[serde(skip)]
    age: usize,
    #[serde(skip)]
    runs_since: usize,
}

impl SeenGpu {
    pub fn is_latest(&self) -> bool {
        self.runs_since == 0
    }
}

/// Learns of a device's next run.
pub(super) fn note(
    seen: &mut Vec<SeenGpu>,
    uuid: &str,
    model: Option<&String>,
    time: Option<Timestamp>,
) {
    for gpu in seen.iter_mut() {
        gpu.age += 1;
        gpu.runs_since += 1;
    }
    let mut measured = SeenGpu {
        gpu_uuid: uuid.into(),
        gpu: model.cloned(),
        last_measured: time,
        is_replaced: false,
        age: 0,
        runs_since: 0,
    };
    match seen.iter().position(|gpu| gpu.gpu_uuid == uuid) {
        Some(place) => {
            measured.age = seen[place].age;
            measured.gpu = measured.gpu.or(seen[place].gpu.take());
            seen.iter_mut().for_each(|gpu| gpu.is_replaced |= gpu.runs_since > measured.age);
            seen[place] = measured;
        }
        None => seen.push(measured),
    }
    seen.retain(|gpu| gpu.runs_since < RUNS_OF_A_GPU);
}
