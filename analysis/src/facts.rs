//! The facts that people name first, and those that they never do.

use warpwatch_protocol::FactName;

/// A device's hardware is known by the first of these that it has.
pub const MAIN_HARDWARE: [&str; 3] = ["board", "gpu", "cpu"];
/// Where these change together, the earlier one is named first, since it brings the later ones.
pub const MAIN_VERSIONS: [&str; 3] = ["l4t", "driver", "cuda"];

/// Its place among the main versions. Every other fact comes after them.
pub fn version_rank(name: &FactName) -> usize {
    MAIN_VERSIONS.iter().take_while(|&&main| main != name.as_str()).count()
}

/// Where a library lies. That counts as software, and is no version.
pub fn is_path(name: &FactName) -> bool {
    name.as_str().ends_with("_path")
}
