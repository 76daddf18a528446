//! Lays a job's figures out for people.

use std::io::{self, Write};
use std::time::Duration;

use tabwriter::TabWriter;

use super::figures::{Faults, Figures};
use crate::text::{self, count, seconds};

const LONGEST_BAR: u64 = 40;

pub fn write(out: &mut impl Write, figures: &Figures) -> io::Result<()> {
    let Figures { id, state, succeeded, total, .. } = figures;
    let mut out = TabWriter::new(out);
    writeln!(out, "job {id}: {state}")?;
    let (Some(speedup), Some(efficiency)) = (figures.speedup, figures.efficiency) else {
        writeln!(out, "  no attempt has a time yet")?;
        return out.flush();
    };
    let note = if figures.is_partial { "; the results of others are no longer kept" } else { "" };
    writeln!(out, "  tasks\t{succeeded} of {total} succeeded{note}")?;
    writeln!(out, "  time\t{} on {}", seconds(figures.seconds), count(figures.slots as u64, "slot"))?;
    writeln!(
        out,
        "  work\t{}, the longest task {}",
        seconds(figures.work_seconds),
        seconds(figures.longest_seconds)
    )?;
    writeln!(out, "  speed-up\t{speedup:.2}")?;
    writeln!(
        out,
        "  efficiency\t{:.1}%, with slots idle for {}",
        efficiency * 100.0,
        seconds(figures.idle_seconds)
    )?;
    if let Some(imbalance) = figures.imbalance {
        writeln!(out, "  imbalance\t{:.1}%", imbalance * 100.0)?;
    }
    writeln!(out, "  faults\t{}", faults(&figures.faults))?;

    writeln!(out, "\nWORKER\tSLOTS\tSUCCEEDED\tBUSY")?;
    for it in &figures.workers {
        writeln!(
            out,
            "{}\t{}\t{}\t{}",
            text::printable(&it.name),
            it.slots,
            it.succeeded,
            seconds(it.busy_seconds)
        )?;
    }
    if let Some(most) = figures.histogram.iter().map(|bin| bin.tasks).max() {
        writeln!(out, "\nTASK TIME\tTASKS")?;
        for bin in &figures.histogram {
            let [from, below] = [bin.from_seconds, bin.below_seconds].map(Duration::from_secs_f64);
            let bar = "#".repeat((bin.tasks * LONGEST_BAR).div_ceil(most) as usize);
            let width = most.to_string().len();
            writeln!(out, "{}", format!("{from:?} to {below:?}\t{:width$} {bar}", bin.tasks).trim_end())?;
        }
    }
    out.flush()
}

fn faults(faults: &Faults) -> String {
    let attempts = |number, kind, time| {
        (number > 0).then(|| format!("{} in {}", seconds(time), count(number, &format!("{kind} attempt"))))
    };
    let parts = [
        attempts(faults.failed_attempts, "failed", faults.failed_seconds),
        attempts(faults.interrupted_attempts, "interrupted", faults.interrupted_seconds),
        (faults.lost_seconds > 0.0).then(|| format!("{} on lost workers", seconds(faults.lost_seconds))),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}
