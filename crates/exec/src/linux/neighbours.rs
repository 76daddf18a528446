//! Measures how much of a worker's CPUs and memory other programs are using.

use std::time::Instant;

use oarsman_model::Resources;
use oarsman_model::worker::Vitals;
use procfs::{CurrentSI, KernelStats};

use super::{ProcessTable, vitals};

/// The weight of the newest reading. A neighbour's burst of a second or two takes no slot away.
const SMOOTHING: f32 = 0.4;

pub struct Neighbours {
    /// What the worker offers without having been told to; zero for what was stated.
    yielding: Resources,
    last: Option<(Instant, u64, u64)>,
    busy_cpus: f32,
}

impl Neighbours {
    pub fn of(yielding: Resources) -> Self {
        Self { yielding, last: None, busy_cpus: 0.0 }
    }

    /// Reads every process's state, so call it only now and then.
    pub fn measure(&mut self) -> Vitals {
        let vitals = vitals();
        let Some(kernel) =
            (self.yielding != Resources::default()).then(KernelStats::current).and_then(Result::ok)
        else {
            return vitals;
        };
        let (own_ticks, own_memory) = ProcessTable::fresh().own_use();
        // Time that was niced gives way to tasks by itself.
        let (now, all_ticks) = (Instant::now(), kernel.total.user + kernel.total.system);
        if let Some((then, all_before, own_before)) = self.last.replace((now, all_ticks, own_ticks)) {
            let ticks =
                all_ticks.saturating_sub(all_before).saturating_sub(own_ticks.saturating_sub(own_before));
            let cpus = ticks as f32 / procfs::ticks_per_second() as f32 / (now - then).as_secs_f32();
            self.busy_cpus += (cpus - self.busy_cpus) * SMOOTHING;
        }
        // On a node that is shared out, neighbours have CPUs of their own.
        let offered = self.yielding.cpus.as_f64() as f32;
        let cpus_elsewhere =
            (self.busy_cpus - (kernel.cpu_time.len() as f32 - offered)).min(offered).max(0.0);
        let memory_elsewhere = self.yielding.memory.saturating_sub(vitals.free_memory + own_memory);
        Vitals { cpus_elsewhere, memory_elsewhere, ..vitals }
    }
}
