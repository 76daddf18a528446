//! The policies: in which order a job's tasks go, and whether its storage caps it.

use oarsman_model::{JobSpec, PolicyName};

pub(super) trait Policy: Sync {
    fn name(&self) -> PolicyName;

    fn puts_longest_first(&self) -> bool {
        true
    }

    fn heeds_storage(&self) -> bool {
        false
    }
}

/// First come, first served.
struct Fcfs;
/// Longest job first.
struct Ljf;
/// Contention reduction: no more tasks at once than the storage can feed, so that other jobs get the slots.
struct Cr {
    keeps_order: bool,
}

impl Policy for Fcfs {
    fn name(&self) -> PolicyName {
        PolicyName::Fcfs
    }

    fn puts_longest_first(&self) -> bool {
        false
    }
}

impl Policy for Ljf {
    fn name(&self) -> PolicyName {
        PolicyName::Ljf
    }
}

impl Policy for Cr {
    fn name(&self) -> PolicyName {
        PolicyName::Cr
    }

    fn puts_longest_first(&self) -> bool {
        !self.keeps_order
    }

    fn heeds_storage(&self) -> bool {
        true
    }
}

pub(super) fn choose(spec: &JobSpec, of_head: PolicyName, has_costs: bool) -> &'static dyn Policy {
    // Whoever runs one task at a time, or prints in order, is likely to count on the order.
    let wants_order = spec.output.keep_order || spec.max_running == Some(1);
    match Some(spec.scheduling.policy).filter(|&own| own != PolicyName::Auto).unwrap_or(of_head) {
        PolicyName::Fcfs => &Fcfs,
        PolicyName::Ljf => &Ljf,
        PolicyName::Auto if spec.scheduling.storage.is_some() && wants_order => &Cr { keeps_order: true },
        PolicyName::Auto if spec.scheduling.storage.is_none() => {
            if has_costs && !wants_order {
                &Ljf
            } else {
                &Fcfs
            }
        }
        PolicyName::Auto | PolicyName::Cr => &Cr { keeps_order: false },
    }
}
