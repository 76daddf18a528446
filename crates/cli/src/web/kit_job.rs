//! The task of a kit job that came over HTTP: it runs the kit's command here, within the order's limits.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use clap::Args;
use oarsman::{Error, Result};
use oarsman_exec::files::files_at;
use oarsman_exec::linux::own_program;
use oarsman_web::kits::{ORDER, OUT, Order};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::text;

const BETWEEN_COUNTS: Duration = Duration::from_millis(100);
const REPORT: &str = "report.json";
const STATE: &str = "state";

#[derive(Args)]
pub struct KitJob {}

impl KitJob {
    /// The worker ends whatever this leaves running.
    pub fn perform(self) -> Result<ExitCode> {
        let order: Order = serde_json::from_slice(&fs::read(ORDER)?).map_err(Error::invalid)?;
        for (resource, most) in [(Resource::Data, order.memory), (Resource::Core, 0)] {
            let most = Some(getrlimit(resource).current.map_or(most, |present| present.min(most)));
            setrlimit(resource, Rlimit { current: most, maximum: most }).map_err(Error::engine)?;
        }
        [OUT, STATE].into_iter().try_for_each(fs::create_dir_all)?;
        let mut kit = Command::new(own_program());
        kit.args(&order.arguments)
            .env("OARSMAN_DIR", std::path::absolute(STATE)?)
            .stdout(File::create(REPORT)?);
        let mut kit = kit.env_remove("OARSMAN_CONNECT").env_remove("OARSMAN_TOKEN").spawn()?;
        let status = loop {
            let status = kit.try_wait()?;
            if written(OUT) + written(REPORT) > order.output_bytes {
                drop(kit.kill().and_then(|()| kit.wait()));
                let most = text::bytes(order.output_bytes);
                return Err(Error::invalid(format!("the job wrote more than its quota of {most}")));
            }
            match status {
                Some(status) => break status,
                None => std::thread::sleep(BETWEEN_COUNTS),
            }
        };
        fs::rename(REPORT, Path::new(OUT).join(REPORT))?;
        match status.code() {
            // Only a task that succeeds brings its files back, and with 1 the kit has done all but some of its inputs.
            Some(0 | 1) => Ok(ExitCode::SUCCESS),
            Some(code) => Ok(ExitCode::from(code as u8)),
            None => Err(Error::engine(format!(
                "the kit ended with {status}; it may use {} of memory",
                text::bytes(order.memory)
            ))),
        }
    }
}

/// A file may vanish while the kit runs, which fails this count and not the next.
fn written(path: &str) -> u64 {
    files_at(Path::new("."), path.as_bytes())
        .map_or(0, |files| files.iter().map(|(_, file)| file.len()).sum())
}
