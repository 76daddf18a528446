//! Prints a search's answer, and writes its files.

use std::fmt::Write as _;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use oarsman::{Error, Result, Standing};
use oarsman_exec::files::write_whole;
use oarsman_model::JobId;
use oarsman_optimize::flowshop::Shop;
use oarsman_optimize::tsp::Instance;
use oarsman_optimize::{Cost, Order};
use rustix::fs::{Access, access};
use serde::Serialize;
use serde_json::Value;

use super::exploring::Explored;
use super::{Settings, picture};
use crate::text::{self, say};

pub enum Subject {
    Tour(Instance),
    Schedule(Shop),
}

/// The search's costs are whole numbers of 10 to the minus this.
#[derive(Clone, Copy)]
pub struct Unit(pub u32);

#[derive(Serialize)]
struct Answer<'a> {
    cost: Option<Value>,
    /// Counted from 1.
    solution: Option<Vec<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<Vec<&'a str>>,
    proved: bool,
    bound: Value,
    gap: Option<f64>,
    nodes: u64,
    seconds: f64,
    job: Option<String>,
}

impl Unit {
    /// Rounds down, but not for the last bit of a decimal fraction.
    pub fn count(self, cost: f64) -> Cost {
        let units = cost * 10f64.powi(self.0 as i32);
        (units + units.abs() * 1e-15).floor().clamp(-1e18, 1e18) as Cost
    }

    fn json(self, cost: Cost) -> Value {
        if self.0 == 0 { cost.into() } else { (cost as f64 / 10f64.powi(self.0 as i32)).into() }
    }

    pub fn text(self, cost: Cost) -> String {
        self.json(cost).to_string()
    }
}

/// By what share of its cost the best solution may still be beaten.
pub fn gap(standing: &Standing<Order>) -> Option<f64> {
    standing.best.as_ref().map(|&(cost, _)| (cost - standing.bound) as f64 / cost.abs().max(1) as f64)
}

/// Before the search, which may take days.
pub fn check_outputs(input: &Path, settings: &Settings) -> Result<()> {
    let identity = |path: &Path| path.metadata().map(|it| (it.dev(), it.ino())).ok();
    for path in settings.out.iter().chain(&settings.svg) {
        let refusal = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("cannot write {}: {cause}", path.display()))
        };
        if identity(path).is_some() && identity(path) == identity(input) {
            return Err(refusal(&"it is the input"));
        } else if path.metadata().is_ok_and(|it| !it.is_file()) {
            return Err(refusal(&"it is not a regular file"));
        }
        let absolute = std::path::absolute(path)?;
        let folder = absolute.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(&absolute);
        if !folder.is_dir() {
            return Err(refusal(&format!("{} is not a folder", folder.display())));
        }
        access(folder, Access::WRITE_OK).map_err(|error| refusal(&std::io::Error::from(error)))?;
    }
    match settings.out.as_ref().zip(settings.svg.as_ref()) {
        Some((out, svg)) if std::path::absolute(out)? == std::path::absolute(svg)? => {
            Err(Error::invalid("--out and --svg name the same file"))
        }
        _ => Ok(()),
    }
}

/// The files are written even if nobody reads stdout.
pub fn give(
    subject: &Subject,
    explored: &Explored,
    settings: &Settings,
    unit: Unit,
    time: Duration,
) -> Result<()> {
    let mut standing = explored.standing.clone();
    if let (Subject::Tour(_), Some((_, order))) = (subject, &mut standing.best) {
        let first = order.iter().position(|&city| city == 0).unwrap_or(0);
        order.rotate_left(first);
    }
    let best = standing.best.as_ref();
    let names = if let Subject::Tour(instance) = subject { instance.names.as_ref() } else { None };
    let answer = Answer {
        cost: best.map(|&(cost, _)| unit.json(cost)),
        solution: best.map(|(_, order)| order.iter().map(|item| item + 1).collect()),
        names: names
            .zip(best)
            .map(|(names, (_, order))| order.iter().map(|&city| &*names[city as usize]).collect()),
        proved: standing.proved,
        bound: unit.json(standing.bound),
        gap: gap(&standing),
        nodes: standing.nodes,
        seconds: time.as_secs_f64(),
        job: explored
            .job
            .filter(|job| !standing.proved || matches!(job, JobId::Served(_)))
            .map(|job| job.to_string()),
    };
    let mut out = text::stdout();
    let printed = if settings.json {
        text::write_json(&mut out, &answer)
    } else {
        out.write_all(answer.for_people(settings, time).as_bytes())
    };
    let printed = printed.and_then(|()| out.flush());
    match best {
        Some((cost, order)) => write_files(subject, order, &unit.text(*cost), standing.proved, settings)?,
        None if settings.out.is_some() || settings.svg.is_some() => {
            say!("there is no solution, so no file was written")
        }
        None => {}
    }
    Ok(printed?)
}

impl Answer<'_> {
    fn for_people(&self, settings: &Settings, time: Duration) -> String {
        let most = text::or_dash(settings.upper_bound);
        let mut lines = match (&self.cost, self.proved) {
            (Some(cost), true) => format!("cost      {cost}, proved optimal\n"),
            (Some(cost), false) => format!("cost      {cost}, not proved optimal\n"),
            (None, true) => format!("cost      above {most}, proved\n"),
            (None, false) => format!("cost      none found of at most {most}\n"),
        };
        if !self.proved {
            let gap = self.gap.map(|gap| format!(", a gap of {:.2}%", 100.0 * gap));
            _ = writeln!(lines, "bound     {}{}", self.bound, gap.unwrap_or_default());
        }
        _ = writeln!(lines, "nodes     {}\ntime      {}", self.nodes, text::duration(time));
        let numbered = || {
            self.solution.as_ref().map(|order| order.iter().map(u32::to_string).collect::<Vec<_>>().join(" "))
        };
        let solution = self.names.as_ref().map(|names| text::printable(&names.join(", "))).or_else(numbered);
        lines.extend(solution.map(|solution| format!("solution  {solution}\n")));
        lines
    }
}

fn write_files(
    subject: &Subject,
    order: &Order,
    cost: &str,
    proved: bool,
    settings: &Settings,
) -> Result<()> {
    // The search's record goes once these are written, so they must be durable.
    let write = |path: &Path, content: String| {
        write_whole(&std::path::absolute(path)?, false, |file| {
            file.write_all(content.as_bytes()).and_then(|()| file.sync_all())
        })?
        .sync()
    };
    let verdict = if proved { "proved optimal" } else { "not proved optimal" };
    if let Some(path) = &settings.out {
        let content = match subject {
            Subject::Tour(_) => tour_file(order, cost, verdict),
            Subject::Schedule(shop) => schedule_file(shop, order),
        };
        write(path, content)?;
    }
    if let Some(path) = &settings.svg {
        let drawn = match subject {
            Subject::Tour(instance) => {
                picture::tour(instance, order, &format!("Tour of {}: cost {cost}, {verdict}", cities(order)))
            }
            Subject::Schedule(shop) => picture::schedule(shop, order, &format!("Makespan {cost}, {verdict}")),
        };
        write(path, drawn.map_err(Error::engine)?)?;
    }
    Ok(())
}

fn cities(order: &Order) -> String {
    if order.len() == 1 { "1 city".into() } else { format!("{} cities", order.len()) }
}

fn tour_file(order: &Order, cost: &str, verdict: &str) -> String {
    let cities: String = order.iter().map(|city| format!("{}\n", city + 1)).collect();
    format!(
        "NAME : tour\nCOMMENT : cost {cost}, {verdict}\nTYPE : TOUR\nDIMENSION : {}\nTOUR_SECTION\n{cities}-1\nEOF\n",
        order.len()
    )
}

fn schedule_file(shop: &Shop, order: &Order) -> String {
    let mut rows = String::from("job,machine,start,end\n");
    for (&job, ends) in order.iter().zip(shop.ends(order)) {
        for (machine, (end, time)) in (1..).zip(ends.iter().zip(shop.times(job))) {
            _ = writeln!(rows, "{},{machine},{},{end}", job + 1, end - time);
        }
    }
    rows
}
