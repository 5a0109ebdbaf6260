//! `completions`: a script that completes the commands in a shell.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, print};

#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        // The generator panics if its reader leaves.
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut Cli::command(),
            "warpwatch-collector",
            &mut script,
        );
        // For bash, clap_complete 4.6 spells the hyphen in a program's name in two ways that must agree.
        let script = String::from_utf8(script)?;
        print(script.replace("warpwatch__subcmd__collector", "warpwatch__collector").trim_end())?;
        Ok(ExitCode::SUCCESS)
    }
}
