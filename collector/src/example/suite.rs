//! What the simulated devices measure.

use anyhow::Result;
use warpwatch_protocol::{
    Code, Estimate, Fault, Layer, Measurement, Outcome, Quartiles, Series,
    Unit::{self, BytesPerSecond, FlopsPerSecond, Seconds},
};

use super::{Day, Kind};

/// The name, layer and unit, a desktop's and a module's value, and the deviation between runs.
const BENCHMARKS: [(&str, Layer, Unit, f64, f64, f64); 23] = [
    ("gpu.fma.f32", Layer::Arithmetic, FlopsPerSecond, 2.9e13, 1.3e12, 0.002),
    ("gpu.fma.f16", Layer::Arithmetic, FlopsPerSecond, 5.8e13, 2.6e12, 0.002),
    ("gpu.fma.sweep.rate", Layer::Arithmetic, FlopsPerSecond, 6.1e12, 1.1e12, 0.004),
    ("gpu.fma.block.32", Layer::Arithmetic, FlopsPerSecond, 1.5e13, 0.7e12, 0.003),
    ("gpu.fma.block.128", Layer::Arithmetic, FlopsPerSecond, 2.8e13, 1.25e12, 0.003),
    ("gpu.fma.block.256", Layer::Arithmetic, FlopsPerSecond, 2.85e13, 1.27e12, 0.003),
    ("gpu.fma.block.1024", Layer::Arithmetic, FlopsPerSecond, 2.5e13, 1.1e12, 0.003),
    ("gpu.sustained.rate", Layer::Arithmetic, FlopsPerSecond, 2.75e13, 1.24e12, 0.004),
    ("gpu.mem.copy", Layer::Memory, BytesPerSecond, 4.5e11, 5.9e10, 0.003),
    ("gpu.mem.triad", Layer::Memory, BytesPerSecond, 4.6e11, 6.0e10, 0.003),
    ("gpu.transfer.pinned.h2d", Layer::Transfer, BytesPerSecond, 2.4e10, 1.9e10, 0.01),
    ("gpu.transfer.pinned.d2h", Layer::Transfer, BytesPerSecond, 2.5e10, 1.9e10, 0.01),
    ("gpu.launch.sync", Layer::DriverCalls, Seconds, 7.4e-6, 3.1e-5, 0.015),
    ("gpu.fma.sweep.overhead", Layer::DriverCalls, Seconds, 7.9e-6, 3.3e-5, 0.02),
    ("gpu.alloc.64m", Layer::DriverCalls, Seconds, 1.3e-4, 2.4e-3, 0.03),
    ("gpu.startup.context", Layer::StartUp, Seconds, 0.11, 0.35, 0.03),
    ("gpu.compiler.frozen.chain", Layer::Compiler, FlopsPerSecond, 2.8e13, 1.25e12, 0.002),
    ("gpu.cublas.sgemm.square", Layer::Library, FlopsPerSecond, 2.2e13, 1.0e12, 0.004),
    ("gpu.cublas.sgemm.large_k", Layer::Library, FlopsPerSecond, 1.2e13, 6.0e11, 0.005),
    ("gpu.cudnn.3x3", Layer::Library, FlopsPerSecond, 2.6e13, 1.1e12, 0.005),
    ("gpu.app.training_step", Layer::Application, Seconds, 1.9e-4, 1.1e-3, 0.01),
    ("cpu.fma.all", Layer::Cpu, FlopsPerSecond, 9.0e11, 1.4e11, 0.008),
    ("cpu.mem.triad.all", Layer::Cpu, BytesPerSecond, 4.8e10, 2.6e10, 0.01),
];
/// Between devices of one kind.
const DEVIATION: f64 = 0.008;

pub fn measure(day: &Day) -> Result<Vec<Measurement>> {
    let mut device = fastrand::Rng::with_seed(day.seed());
    let mut run = fastrand::Rng::with_seed(day.seed() << 32 | u64::from(day.day));
    let mut measurements = Vec::new();
    for (name, layer, unit, desktop, module, deviation) in BENCHMARKS {
        let luck = DEVIATION * normal(&mut device) + deviation * normal(&mut run);
        let value = day.either(desktop, module) * effect(day, name) * luck.exp();
        let outcome = match name {
            "gpu.cudnn.3x3" if day.has_broken_library() => Outcome::from(Fault::new(
                Code::WrongOutput,
                "output 4117 is 0.25 where 0.81 is right (simulated)",
            )),
            "gpu.cudnn.3x3" if day.kind == Kind::Desktop => {
                Fault::new(Code::Unavailable, "cuDNN is not installed (simulated)").into()
            }
            _ => Outcome::Ok(Estimate {
                samples: Some(100),
                quartiles: Some(Quartiles {
                    q1: value * (1.0 - deviation),
                    q3: value * (1.0 + deviation),
                }),
                ..value.into()
            }),
        };
        let series = if name == "gpu.sustained.rate" { warming_up(day, value) } else { Vec::new() };
        let measurement = Measurement::new(name.parse()?, unit, outcome);
        measurements.push(Measurement { layer: Some(layer), series, ..measurement });
    }
    Ok(measurements)
}

/// The factor by which what happened to a device changes a value.
fn effect(day: &Day, benchmark: &str) -> f64 {
    let (driver, toolkit, memory) = match benchmark {
        "gpu.launch.sync" | "gpu.fma.sweep.overhead" => (1.25, 1.0, 1.0),
        "gpu.cublas.sgemm.large_k" => (1.0, 0.83, 0.9),
        "gpu.app.training_step" => (1.09, 1.045, 1.08),
        _ if benchmark.contains(".mem.") || benchmark.contains(".transfer.") => (1.0, 1.0, 0.76),
        _ => (1.0, 1.0, 1.0),
    };
    let causes = [
        (driver, day.has_new_driver()),
        (toolkit, day.has_new_toolkit()),
        (memory, day.has_slow_memory()),
    ];
    causes.into_iter().filter_map(|(factor, applies)| applies.then_some(factor)).product()
}

/// A minute in which the GPU warms, and then gives up a little clock.
fn warming_up(day: &Day, last_rate: f64) -> Vec<Series> {
    let warmth = || (0..20).map(|window| 1.0 - (-window as f32 / 6.0).exp());
    let speed = || warmth().map(|warmth| 1.05 - 0.14 * (warmth - 0.6).max(0.0));
    let series = |name: &str, unit, values| Series { name: name.into(), unit, step: 3.0, values };
    vec![
        series("rate", FlopsPerSecond, speed().map(|speed| speed * last_rate as f32).collect()),
        series("clock", Unit::Hertz, speed().map(|speed| speed * day.either(2.4e9, 6e8)).collect()),
        series(
            "temperature",
            Unit::Other("°C".into()),
            warmth().map(|warmth| 44.0 + 28.0 * warmth).collect(),
        ),
    ]
}

/// Nearly so: the sum of twelve even draws.
fn normal(random: &mut fastrand::Rng) -> f64 {
    (0..12).map(|_| random.f64()).sum::<f64>() - 6.0
}
