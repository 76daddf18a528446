//! Hands out a worker's resources, slot numbers and GPU devices.

use std::collections::BTreeSet;

use oarsman_model::{Amount, Resources};

/// What one running task has.
#[derive(Clone, Debug, Default)]
pub struct Grant {
    /// The lowest number, from 1, that no other running task has. A set-up has 0.
    pub slot: u32,
    pub resources: Resources,
    /// Places in the worker's list of devices.
    pub gpus: Vec<usize>,
}

pub(super) struct Allocator {
    free: Resources,
    free_by_gpu: Vec<Amount>,
    freed_slots: BTreeSet<u32>,
    slots_made: u32,
}

impl Allocator {
    pub fn new(capacity: Resources) -> Self {
        let free_by_gpu = vec![Amount::ONE; capacity.gpus.rounded_up() as usize];
        Self { free: capacity, free_by_gpu, freed_slots: BTreeSet::new(), slots_made: 0 }
    }

    pub fn allocate(&mut self, request: Resources) -> Option<Grant> {
        if !self.free.fits(&request) {
            return None;
        }
        let (devices, share) = (request.gpus.rounded_up() as usize, request.gpus.min(Amount::ONE));
        let mut gpus: Vec<usize> =
            (0..self.free_by_gpu.len()).filter(|&gpu| self.free_by_gpu[gpu] >= share).collect();
        if gpus.len() < devices {
            return None;
        }
        // The fullest device first, which keeps whole ones free.
        gpus.sort_by_key(|&gpu| self.free_by_gpu[gpu]);
        gpus.truncate(devices);
        gpus.iter().for_each(|&gpu| self.free_by_gpu[gpu] = self.free_by_gpu[gpu].minus(share));
        self.free.take(&request, 1);
        let slot = self.freed_slots.pop_first().unwrap_or_else(|| {
            self.slots_made += 1;
            self.slots_made
        });
        Some(Grant { slot, resources: request, gpus })
    }

    pub fn release(&mut self, Grant { slot, resources, gpus }: Grant) {
        self.free.give_back(&resources);
        let share = resources.gpus.min(Amount::ONE);
        gpus.into_iter().for_each(|gpu| self.free_by_gpu[gpu] = self.free_by_gpu[gpu].plus(share));
        self.freed_slots.insert(slot);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus(amount: &str) -> Resources {
        Resources { gpus: amount.parse().unwrap(), ..Resources::cpus(1) }
    }

    #[test]
    fn fractions_share_a_device_and_leave_the_other_whole() {
        let mut allocator = Allocator::new(Resources { gpus: Amount::whole(2), ..Resources::cpus(8) });
        let [a, b, c] = ["0.5", "0.5", "1"].map(|amount| allocator.allocate(gpus(amount)).unwrap());
        assert_eq!([&a.gpus, &b.gpus, &c.gpus], [&[0], &[0], &[1]]);
        assert!(allocator.allocate(gpus("0.25")).is_none());
        allocator.release(a);
        let next = allocator.allocate(gpus("0.25")).unwrap();
        assert_eq!((next.slot, next.gpus), (1, vec![0]));
    }
}
