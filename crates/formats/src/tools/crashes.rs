//! The lines with which a process dies before it has printed a result.

use warpwatch_protocol::crash::Sign;

pub const LLAMA: &str = r"^\w+: error: (?:failed|unable) to (?:load|create|run) ";
pub const OLLAMA: &str = r"^Error: .*(?:runner|running the model)";
pub const ONNX_RUNTIME: &str = r"^Run failed:";

pub fn is_crash(line: &str) -> bool {
    Sign::of(line).is_some() || pattern!(LLAMA, "|", OLLAMA, "|", ONNX_RUNTIME).is_match(line)
}
