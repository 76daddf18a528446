//! Reads a job file. Each `[[job]]` holds the options of `submit`, so both go through the same parser.

use std::collections::HashMap;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, FromArgMatches};
use oarsman::{Error, JobForm, Result};
use oarsman_inputs::split_command;
use oarsman_model::JobId;
use oarsman_model::client::NewJob;
use serde::Deserialize;
use toml::{Table, Value};

use super::submit::{Draft, ServedOptions, served_id};

const LARGEST_FILE: u64 = 256 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JobFile {
    /// Settings for each job that does not have its own.
    #[serde(default)]
    defaults: Table,
    job: Vec<Table>,
}

/// Returns the jobs with every parent before its dependents, and the place among them of each job of the file.
pub fn read(path: &Path) -> Result<(Vec<Draft>, Vec<usize>)> {
    read_drafts(path).and_then(in_order).map_err(|error| error.about(path.display()))
}

fn read_drafts(path: &Path) -> Result<Vec<Draft>> {
    if path.metadata().is_ok_and(|file| file.len() > LARGEST_FILE) {
        return Err(Error::invalid(format!("a job file has at most {} MiB", LARGEST_FILE >> 20)));
    }
    let JobFile { defaults, job: tables } =
        toml::from_str(&std::fs::read_to_string(path).map_err(Error::invalid)?).map_err(Error::invalid)?;
    if defaults.contains_key("name") {
        return Err(Error::invalid("`name` belongs in a [[job]], not in [defaults]"));
    }
    // A number in `after` is the id of an earlier job.
    if let Some(name) = tables.iter().find_map(|table| table.get("name").filter(|name| !name.is_str())) {
        return Err(Error::invalid(format!("the name {name} needs quotes")));
    }
    let mut places = HashMap::new();
    for (place, name) in
        tables.iter().enumerate().filter_map(|(place, table)| Some((place, table.get("name")?.as_str()?)))
    {
        if places.insert(name.to_owned(), place).is_some() {
            return Err(Error::invalid(format!("two jobs are named `{name}`")));
        }
    }
    let mut parser = parser();
    let mut draft_of = |table: Table| {
        let mut settings = defaults.clone();
        settings.extend(table);
        draft(settings, &mut parser, |name| match places.get(name) {
            Some(&place) => Ok(Parent::InFile(place)),
            None => served_id(name).map(Parent::Submitted).map_err(|_| {
                Error::invalid(format!("it waits for `{name}`, and no job in the file has that name"))
            }),
        })
    };
    let drafts = tables.into_iter().enumerate().map(|(place, table)| {
        let label = table.get("name").and_then(Value::as_str);
        let label = label.map_or_else(|| (place + 1).to_string(), |name| format!("`{name}`"));
        draft_of(table).map_err(|error: Error| error.about(format!("job {label}")))
    });
    drafts.collect()
}

/// A job in JSON has the keys of one in a file. This is the program's [`oarsman::BuildJob`].
pub fn build_job(form: &JobForm) -> Result<NewJob> {
    let settings = Table::try_from(form).map_err(Error::invalid)?;
    draft(settings, &mut parser(), |id| served_id(id).map(Parent::Submitted))?.into_whole()
}

enum Parent {
    InFile(usize),
    Submitted(JobId),
}

fn parser() -> clap::Command {
    ServedOptions::augment_args(clap::Command::new("job")).no_binary_name(true).disable_help_flag(true)
}

fn draft(
    settings: Table,
    parser: &mut clap::Command,
    find: impl Fn(&str) -> Result<Parent>,
) -> Result<Draft> {
    let arguments = arguments(settings, parser)?;
    let mut matches = parser.try_get_matches_from_mut(arguments).map_err(refusal)?;
    let options = ServedOptions::from_arg_matches_mut(&mut matches).map_err(refusal)?;
    let mut draft = Draft::new(options.build(false)?)?;
    for (names, in_file, by_id) in [
        (&options.after, &mut draft.after, &mut draft.spec.after),
        (&options.after_each, &mut draft.after_each, &mut draft.spec.after_each),
    ] {
        for name in names {
            match find(name)? {
                Parent::InFile(place) => in_file.push(place),
                Parent::Submitted(id) => by_id.push(id),
            }
        }
    }
    Ok(draft)
}

/// The command line that these settings stand for.
fn arguments(mut settings: Table, parser: &clap::Command) -> Result<Vec<String>> {
    let mut words =
        settings.remove("command").map_or(Ok(Vec::new()), |command| words_of("command", command))?;
    let groups = match settings.remove("inputs") {
        Some(Value::Array(groups)) if groups.first().is_some_and(Value::is_array) => groups,
        inputs => inputs.into_iter().collect(),
    };
    for group in groups {
        words.extend([":::".into()].into_iter().chain(words_of("inputs", group)?));
    }
    let known = |option: &str| parser.get_arguments().find(|known| known.get_long() == Some(&option[2..]));
    let is_flag = |option: &str| known(option).is_some_and(|known| !known.get_action().takes_values());
    let mut arguments = Vec::new();
    for (key, value) in settings {
        let option = format!("--{}", key.replace('_', "-"));
        match value {
            _ if option == "--dry-run" => {
                return Err(Error::invalid("`dry-run` belongs on the command line"));
            }
            Value::Boolean(false) if is_flag(&option) => {}
            Value::Boolean(true) if is_flag(&option) => arguments.push(option),
            Value::Boolean(_) if known(&option).is_some() => {
                return Err(Error::invalid(format!("`{key}` takes a value, not true or false")));
            }
            // The parser refuses it, and knows what is similar.
            _ if known(&option).is_none() => arguments.push(option),
            Value::Table(pairs) => {
                for (name, value) in pairs {
                    arguments.push(format!("{option}={name}={}", text(&key, value)?));
                }
            }
            values => {
                arguments.extend(texts(&key, values)?.into_iter().map(|value| format!("{option}={value}")))
            }
        }
    }
    Ok([arguments, vec!["--".into()], words].concat())
}

/// On the command line that they join, a `:::` among them would start a group of inputs.
fn words_of(key: &str, value: Value) -> Result<Vec<String>> {
    let words = texts(key, value)?;
    match split_command(words.iter().map(Into::into).collect()).1.first() {
        None => Ok(words),
        Some(marker) => Err(Error::invalid(format!("`{key}` cannot hold `{}`", marker.display())).with_help(
            "for every combination write `inputs = [[1, 2], [3, 4]]`; `from` names a file of inputs",
        )),
    }
}

fn texts(key: &str, value: Value) -> Result<Vec<String>> {
    match value {
        Value::Array(values) => values.into_iter().map(|value| text(key, value)).collect(),
        value => Ok(vec![text(key, value)?]),
    }
}

fn text(key: &str, value: Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Array(_) | Value::Table(_) => Err(Error::invalid(format!("`{key}` is nested too deeply"))),
        value => Ok(value.to_string()),
    }
}

fn refusal(error: clap::Error) -> Error {
    let key = |kind| error.get(kind).map(|option| option.to_string().trim_start_matches("--").to_owned());
    let Some(unknown) = key(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument)
    else {
        let text = error.to_string();
        let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
        return Error::invalid(cause.replace("'--", "'"));
    };
    Error::invalid(format!("there is no key `{unknown}`")).with_help(match key(ContextKind::SuggestedArg) {
        Some(similar) => format!("did you mean `{similar}`?"),
        None => "a job's keys are `command`, `inputs` and the long options of `oarsman submit`".into(),
    })
}

fn in_order(drafts: Vec<Draft>) -> Result<(Vec<Draft>, Vec<usize>)> {
    let parents = |job: usize| drafts[job].after.iter().chain(&drafts[job].after_each).copied();
    let mut dependents = vec![Vec::new(); drafts.len()];
    (0..drafts.len()).for_each(|job| parents(job).for_each(|parent| dependents[parent].push(job)));
    let mut unplaced_parents: Vec<usize> = (0..drafts.len()).map(|job| parents(job).count()).collect();
    let mut ready: std::collections::BTreeSet<usize> =
        (0..drafts.len()).filter(|&job| unplaced_parents[job] == 0).collect();
    let (mut places, mut placed) = (vec![0; drafts.len()], 0);
    while let Some(job) = ready.pop_first() {
        (places[job], placed) = (placed, placed + 1);
        for &dependent in &dependents[job] {
            unplaced_parents[dependent] -= 1;
            ready.extend((unplaced_parents[dependent] == 0).then_some(dependent));
        }
    }
    if let Some(mut job) = unplaced_parents.iter().position(|&count| count > 0) {
        // Going up from a job that is stuck must come round to one that is on the circle.
        while std::mem::replace(&mut places[job], usize::MAX) != usize::MAX {
            job = parents(job).find(|&parent| unplaced_parents[parent] > 0).unwrap_or(job);
        }
        return Err(Error::invalid(format!(
            "job `{}` waits for itself, in a circle",
            drafts[job].spec.name.as_deref().unwrap_or_default()
        )));
    }
    let mut ordered: Vec<(usize, Draft)> = places.iter().copied().zip(drafts).collect();
    ordered.sort_by_key(|(place, _)| *place);
    let renumber = |(_, mut draft): (usize, Draft)| {
        draft.after.iter_mut().chain(&mut draft.after_each).for_each(|parent| *parent = places[*parent]);
        draft
    };
    Ok((ordered.into_iter().map(renumber).collect(), places))
}
