//! Builds a job from its options, refusing what is wrong before anything runs.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use oarsman::{Directory, Error, Result};
use oarsman_exec::files::as_path;
use oarsman_exec::find_program;
use oarsman_inputs::{InputOptions, split_command};
use oarsman_model::template::{self, PathTemplate, Template};
use oarsman_model::{Amount, Destination, JobSpec, OutputOptions, Repeats, Resources, Work};

use super::{Feed, JobOptions};
use crate::text::{printable, say};

pub struct Job {
    pub spec: JobSpec,
    pub feed: Feed,
}

impl JobOptions {
    /// `unnamed` gives the inputs when the options name none.
    pub fn build(&self, unnamed: impl FnOnce(bool) -> Option<Feed>) -> Result<Job> {
        let (command, groups) = split_command(self.words.clone());
        let command: Vec<Vec<u8>> = command.into_iter().map(OsString::into_vec).collect();
        match (command.is_empty(), self.sources.commands.is_some()) {
            (true, false) => {
                return Err(Error::invalid("there is no command").with_help(
                    "name one, as in `gzip {} ::: *.csv`; for a file of shell lines use --commands",
                ));
            }
            (false, true) => {
                return Err(Error::invalid("--commands takes no command: each of its lines is one"));
            }
            _ => {}
        }
        let paths = [&self.stdout, &self.stderr].into_iter().flatten().map(|path| path.as_bytes());
        let wanted_columns = command
            .iter()
            .map(Vec::as_slice)
            .chain(paths)
            .flat_map(template::names_in_braces)
            .chain(self.scheduling.columns())
            .collect();
        let mut feed =
            self.open_feed(&self.sources.with_groups(groups, wanted_columns), &command, unnamed)?;
        let inputs = feed.inputs().clone();
        let options = self.template_options(&inputs);
        let template = if command.is_empty() {
            Template::shell_lines(options.shell)
        } else {
            Template::parse(&command, &options)?
        };
        let destination = |path: &Option<OsString>| -> Result<Destination> {
            let Some(path) = path else { return Ok(Destination::Printed) };
            let template = PathTemplate::parse(path.as_bytes(), &options)?;
            Ok(template.fixed_path().map_or(Destination::FileEach(template), Destination::OneFile))
        };
        let (keep_order, tag, line_buffer) = (self.keep_order, self.tag, self.line_buffer);
        let spec = JobSpec {
            name: self.name.clone(),
            origin: Directory::origin()?,
            env: self.env.clone(),
            request: self.request()?,
            cpus_stated: self.cpus.is_some(),
            time_request: self.time_request,
            timeout: self.timeout,
            retries: self.retries,
            max_failures: self.max_failures,
            max_running: self.jobs,
            priority: self.priority,
            scheduling: self.scheduling.scheduling(),
            repeats: Repeats::chosen(self.idempotent, self.at_most_once),
            setup: self.setup.clone().map(OsString::into_vec),
            output: OutputOptions {
                keep_order,
                tag,
                line_buffer,
                stdout: destination(&self.stdout)?,
                stderr: destination(&self.stderr)?,
            },
            ..JobSpec::new(
                Work::Command(template),
                inputs.clone(),
                self.folder()?.into_os_string().into_vec(),
            )
        };
        if let Some(survey) = self.scheduling.survey(&spec, &Directory::from_env()?.state)? {
            feed.add_survey(survey);
        }
        Ok(Job { spec, feed })
    }

    pub fn template_options<'a>(&'a self, inputs: &'a oarsman_model::Inputs) -> template::Options<'a> {
        let [shell, replace] =
            [&self.shell, &self.replace].map(|text| text.as_deref().map(OsStrExt::as_bytes));
        template::Options { shell, replace, width: inputs.width(), columns: &inputs.columns }
    }

    fn open_feed(
        &self,
        sources: &InputOptions,
        command: &[Vec<u8>],
        unnamed: impl FnOnce(bool) -> Option<Feed>,
    ) -> Result<Feed> {
        if sources.names_a_source() {
            return if self.once {
                Err(Error::invalid("--once takes no inputs"))
            } else {
                Feed::open(sources)
            };
        }
        let needs_inputs = Template::parse(command, &self.template_options(&Default::default())).is_err();
        let is_at_terminal = std::io::stdin().is_terminal();
        if self.once {
            return Ok(Feed::single_task());
        }
        if let Some(feed) =
            unnamed(needs_inputs).or_else(|| (is_at_terminal && !needs_inputs).then(Feed::single_task))
        {
            return Ok(feed);
        }
        if is_at_terminal {
            say!("reading inputs from the terminal, one on each line; Ctrl-D ends them");
        }
        Feed::open(sources)
    }

    fn folder(&self) -> Result<PathBuf> {
        let folder = std::path::absolute(self.cwd.as_deref().unwrap_or(Path::new(".")));
        Ok(folder.map_err(|error| Error::invalid(format!("--cwd: {error}")))?.components().collect())
    }

    fn request(&self) -> Result<Resources> {
        let gpus = self.gpus.unwrap_or_default();
        if gpus > Amount::ONE && !gpus.is_whole() {
            return Err(Error::invalid(format!(
                "--gpus {gpus}: a task takes whole GPUs, or a fraction of one"
            )));
        }
        let named = self.resource.iter().cloned().collect();
        Ok(Resources { cpus: self.cpus.unwrap_or(Amount::ONE), memory: self.mem.unwrap_or(0), gpus, named })
    }
}

/// Whether the job's folder and programs are on this machine.
pub fn check_programs(spec: &JobSpec) -> Result<()> {
    let folder = as_path(&spec.folder);
    if !folder.is_dir() {
        return Err(Error::invalid(format!("there is no folder {}", folder.display())));
    }
    let stated_path = spec.env.iter().rfind(|(name, _)| name == b"PATH").map(|(_, value)| value.clone());
    let search_path = stated_path.or_else(|| std::env::var_os("PATH").map(OsString::into_vec));
    // A set-up may well build or install the program.
    let mut programs =
        spec.template().into_iter().flat_map(Template::programs).filter(|_| spec.setup.is_none());
    let Some(missing) = programs.find(|name| find_program(name, search_path.as_deref(), folder).is_none())
    else {
        return Ok(());
    };
    let name = printable(&String::from_utf8_lossy(missing));
    Err(match (folder.join(as_path(missing)).is_file(), missing.contains(&b'/')) {
        (true, true) => {
            Error::invalid(format!("{name} is not executable")).with_help(format!("chmod +x {name}"))
        }
        (true, false) => Error::invalid(format!("{name}: command not found"))
            .with_help(format!("for the file in this folder, write ./{name}")),
        (false, _) => Error::invalid(format!("{name}: command not found")),
    })
}
