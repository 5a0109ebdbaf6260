//! Named values about a device at the time of a run.

use std::collections::BTreeMap;

use crate::FactName;

/// A fact that could not be read is absent.
pub type Facts = BTreeMap<FactName, String>;

/// The part that a fact plays in a comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FactKind {
    /// Must match between the two sides.
    Hardware,
    /// Tells one unit from another of the same model.
    Identity,
    /// A version of the platform or of a library.
    Software,
    /// A setting, or a state that was observed. It may explain a change, and never causes a refusal.
    Condition,
    /// Any other name: the user's own.
    Label,
}

impl FactName {
    pub fn kind(&self) -> FactKind {
        match self.as_str() {
            "gpu" | "gpu_arch" | "cpu" | "arch" | "board" | "soc" => FactKind::Hardware,
            "gpu_uuid" | "serial" | "hostname" => FactKind::Identity,
            "driver" | "cuda" | "cuda_driver_api" | "nvrtc" | "cublas" | "cudnn" | "cufft"
            | "l4t" | "kernel" | "os" | "vbios" | "agent" => FactKind::Software,
            // Power modes switch off cores and multiprocessors, and reservations change the visible memory.
            "cpu_cores" | "gpu_sms" | "memory" | "gpu_memory" => FactKind::Condition,
            "power_mode" | "power_limit" | "emc_cap" | "watchdog" | "governor" | "persistence"
            | "ecc" | "compute_mode" | "pcie_link" | "simd" | "throttled" | "disturbed" => {
                FactKind::Condition
            }
            name if name.ends_with("_path") => FactKind::Software,
            name if name.starts_with("env.")
                || ["_clock", "_governor", "_temperature"]
                    .iter()
                    .any(|end| name.ends_with(end)) =>
            {
                FactKind::Condition
            }
            _ => FactKind::Label,
        }
    }

    /// Whether this condition is read off the running device, and so varies with nothing changed.
    pub fn is_observed(&self) -> bool {
        let name = self.as_str();
        matches!(name, "throttled" | "disturbed" | "memory" | "pcie_link")
            || name.ends_with("_clock")
            || name.ends_with("_temperature")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facts_are_classed_by_name() {
        for (name, kind) in [
            ("CPU", FactKind::Hardware),
            ("gpu_uuid", FactKind::Identity),
            ("cudnn_path", FactKind::Software),
            ("gpu_sms", FactKind::Condition),
            ("emc_clock", FactKind::Condition),
            ("env.CUDA_LAUNCH_BLOCKING", FactKind::Condition),
            ("commit", FactKind::Label),
        ] {
            assert_eq!(name.parse::<FactName>().unwrap().kind(), kind, "{name}");
        }
    }
}
