//! What each mark on a run, and each pattern of slower and steady layers, points to.

use warpwatch_protocol::Layer::{self, *};

use crate::{Shift, words};

pub struct Rule {
    /// All of these are slower.
    pub slower: &'static [Layer],
    /// None of these is slower. Unless the list is empty, one at least was seen to hold steady.
    pub steady: &'static [Layer],
    /// Every slower benchmark of those layers has a name that starts so.
    pub named: &'static str,
    pub says: &'static str,
    /// Parts of the names of the facts that can cause this pattern, the likeliest first.
    pub suspects: &'static [&'static str],
}

/// A fact with which the agent marks a run that did not have the device at its best.
pub struct Mark {
    pub fact: &'static str,
    pub cause: &'static str,
}

/// These can slow any layers, so one that is new in the head comes before every rule.
pub const MARKS: &[Mark] = &[
    Mark { fact: "disturbed", cause: "other work on the device" },
    Mark { fact: "throttled", cause: "throttling" },
];

const KERNELS: &[Layer] = &[Arithmetic, Memory];
pub const PLATFORM: &[Layer] =
    &[Arithmetic, Memory, Transfer, DriverCalls, StartUp, Compiler, Library, Cpu];

/// In order. A rule is passed over once earlier ones have accounted for all of its slower layers.
pub const RULES: &[Rule] = &[
    Rule {
        slower: &[Arithmetic, Memory, Cpu],
        steady: &[],
        named: "",
        says: "The whole board is slower, which points to its power mode, power supply or cooling",
        suspects: &["power", "throttled", "disturbed", "_temperature", "_clock", "governor"],
    },
    Rule {
        slower: &[Arithmetic, Memory],
        steady: &[],
        named: "",
        says: "The whole GPU is slower, which points to another process on it, or its power or heat",
        suspects: &["disturbed", "power", "throttled", "_temperature", "_clock", "driver"],
    },
    Rule {
        slower: &[Memory],
        steady: &[Arithmetic],
        named: "",
        says: "That points to the memory's clock or settings",
        suspects: &["emc", "memory_clock", "ecc", "power_mode"],
    },
    Rule {
        slower: &[Arithmetic],
        steady: &[Memory],
        named: "",
        says: "That points to the GPU's core clock, or to the code that was generated",
        suspects: &["gpu_clock", "throttled", "power", "_temperature", "cuda", "driver"],
    },
    Rule {
        slower: &[Cpu],
        steady: KERNELS,
        named: "",
        says: "The loss is on the host, not on the GPU",
        suspects: &["cpu_", "governor", "power_mode", "disturbed", "kernel", "simd"],
    },
    Rule {
        slower: &[Transfer],
        steady: &[Memory],
        named: "",
        says: "The loss is in the link between host and GPU, not in the GPU's memory",
        suspects: &["pcie", "kernel", "driver"],
    },
    Rule {
        slower: &[Compiler],
        steady: KERNELS,
        named: "",
        says: "The loss is in the generated code, not in the hardware",
        suspects: &["nvrtc", "cuda", "driver"],
    },
    Rule {
        slower: &[Library],
        steady: KERNELS,
        named: "",
        says: "The loss is in the library, not in the GPU: warpwatch's own kernels held steady",
        suspects: &["cudnn", "cublas", "cufft", "cuda", "l4t"],
    },
    Rule {
        slower: &[DriverCalls],
        steady: KERNELS,
        named: "",
        says: "The loss is in host-side calls, not in kernels",
        suspects: &["driver", "cuda", "watchdog", "env.", "kernel", "governor", "cpu"],
    },
    Rule {
        slower: &[StartUp],
        steady: KERNELS,
        named: "",
        says: "The cost is paid once a process, which points to the JIT cache or persistence mode",
        suspects: &["env.", "persistence", "driver"],
    },
    Rule {
        slower: &[Application],
        steady: KERNELS,
        named: "gpu.paced.",
        says: "Only work that follows a pause is slower, which points to idle clocks",
        suspects: &["governor", "_clock", "power_mode", "persistence"],
    },
    Rule {
        slower: &[Application],
        steady: PLATFORM,
        named: "",
        says: "The loss is in the workload itself; the platform is unchanged",
        suspects: &["_path", "governor"],
    },
];

/// The sentences and the suspects of the marks that are new among these facts, then of these rules.
pub fn conclude(facts: &[Shift], rules: &[&Rule]) -> (Vec<String>, Vec<&'static str>) {
    let gained = |mark: &'static Mark| {
        let Shift { from, to, .. } = facts.iter().find(|shift| shift.name.as_str() == mark.fact)?;
        let is_new = |reason: &&str| {
            !from.iter().flat_map(|from| from.split(", ")).any(|old| old == *reason)
        };
        let reasons = words::list(to.as_ref()?.split(", ").filter(is_new));
        (!reasons.is_empty()).then(|| (mark.fact, format!("{} ({reasons})", mark.cause)))
    };
    let (mut suspects, causes): (Vec<_>, Vec<_>) = MARKS.iter().filter_map(gained).unzip();
    let subject = if rules.len() > 1 { "Part of the loss" } else { "The loss" };
    let mut says = Vec::from_iter(rules.iter().map(|rule| rule.says.replace("The loss", subject)));
    if !causes.is_empty() {
        if let Some(first) = says.first_mut() {
            first[..1].make_ascii_lowercase();
            first.insert_str(0, "Going by the layers alone, ");
        }
        let causes = causes.join(" or ");
        says.insert(
            0,
            format!("The first suspect is {causes}, which the head met and the base did not"),
        );
    }
    suspects.extend(rules.iter().flat_map(|rule| rule.suspects));
    (says, suspects)
}

pub fn noun(layer: Layer) -> &'static str {
    match layer {
        Arithmetic => "arithmetic",
        Memory => "bandwidth",
        Transfer => "transfers",
        DriverCalls => "driver calls",
        StartUp => "start-up",
        Compiler => "compiled code",
        Library => "libraries",
        Application => "applications",
        Cpu => "the CPU",
    }
}
