//! What if I had these workers, this storage, these failures, this policy? Answers a scenario file.
//!
//! ```
//! let text = r#"
//!     workers = [{ count = [1, 4] }]
//!     job = [{ name = "fit", tasks = 40, time = "1m" }]
//! "#;
//! let trials = text.parse::<oarsman_sim::what_if::Scenario>()?.run()?;
//! assert_eq!(trials[1].speed_up.round(), 4.0);
//! # Ok::<(), String>(())
//! ```

mod checks;
mod file;
mod play;
mod trial;
mod values;
mod work;

use std::str::FromStr;

use file::File;
pub use trial::{JobTrial, Trial};
use work::Work;

/// A scenario file that has been checked, with its tasks generated.
pub struct Scenario {
    file: File,
    /// For each job.
    work: Vec<Work>,
}

impl FromStr for Scenario {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let file: File = toml::from_str(text).map_err(|error| error.to_string().trim_end().to_owned())?;
        file.check()?;
        let work = file.jobs.iter().map(|job| Work::generate(job, &file)).collect();
        let scenario = Self { file, work };
        scenario.check_size()?;
        Ok(scenario)
    }
}

impl Scenario {
    /// A trial for each number of workers, under each policy. The same file always gives the same trials.
    pub fn run(&self) -> Result<Vec<Trial>, String> {
        let (mut trials, mut steps_left) = (Vec::new(), checks::MOST_STEPS);
        for pool in self.file.pools() {
            for &policy in &self.file.policies {
                let cluster = self
                    .play(&pool, policy.0, &mut steps_left)
                    .map_err(|cause| format!("with {} workers under {}: {cause}", pool.len(), policy.0))?;
                trials.push(self.measure(&cluster, &pool, policy.0));
            }
        }
        Ok(trials)
    }
}
