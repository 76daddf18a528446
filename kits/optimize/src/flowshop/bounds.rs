//! The one-machine bounds of sixteen children at a time, at both ends of a partial schedule.
//!
//! A node knows from when each machine is free, and its rest: its unplaced work and the time from then to the end. The
//! back of a schedule is the front of its mirror image, so times come in pairs: one for a machine, and one for the
//! machine that is as far from the last.

use std::ops::{Add, Sub};

use multiversion::multiversion;

pub(super) const LANES: usize = 16;
/// Machines that take no time fill their number up to a multiple of this.
pub(super) const MACHINES_AT_ONCE: usize = 4;
pub(super) type Pair<T> = [T; 2];

/// Half of the range stays free, because lanes of jobs that are placed already count them twice.
pub trait Time: Copy + Ord + Default + Into<u32> + Add<Output = Self> + Sub<Output = Self> + 'static {
    /// Saturates.
    fn of(time: u32) -> Self;

    fn bound(block: &mut Block<Self>, free: &[Pair<Self>], rests: &[Pair<Self>], cutoff: Self) -> Survey {
        bound_anywhere(block, free, rests, cutoff)
    }

    fn place(job: &Job<Self>, end: usize, free: &mut [Pair<Self>], rests: &mut [Pair<Self>]) {
        place_anywhere(job, end, free, rests);
    }
}

impl Time for u32 {
    fn of(time: u32) -> Self {
        time
    }
}

impl Time for u16 {
    #[inline]
    fn of(time: u32) -> Self {
        time.min(i16::MAX as u32) as u16
    }

    #[inline(always)]
    fn bound(block: &mut Block<Self>, free: &[Pair<Self>], rests: &[Pair<Self>], cutoff: Self) -> Survey {
        #[cfg(target_arch = "x86_64")]
        #[expect(unsafe_code)]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2.
            return unsafe { super::avx2::bound(block, free, rests, cutoff) };
        }
        bound_anywhere(block, free, rests, cutoff)
    }

    #[inline(always)]
    fn place(job: &Job<Self>, end: usize, free: &mut [Pair<Self>], rests: &mut [Pair<Self>]) {
        #[cfg(target_arch = "x86_64")]
        #[expect(unsafe_code)]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2.
            return unsafe { super::avx2::place(job, end, free, rests) };
        }
        place_anywhere(job, end, free, rests);
    }
}

pub struct Job<T> {
    pub times: Vec<Pair<T>>,
    /// The sum of its times on the earlier machines.
    pub heads: Vec<Pair<T>>,
}

/// Up to sixteen jobs, one in each lane.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block<T> {
    pub jobs: [u16; LANES],
    /// A bit for each lane that has a job, and for each whose job the latest node has not placed.
    pub used: u16,
    pub open: u16,
    /// Machine by machine.
    pub times: Vec<[Pair<T>; LANES]>,
    /// Of the latest node's children.
    pub bounds: [Pair<T>; LANES],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Survey {
    /// The open lanes whose bound is below the cutoff: at the front in the low half, and at the back in the high.
    pub survivors: u32,
    /// The sum of the open lanes' bounds at the back, less that at the front.
    pub lean: i64,
}

impl Survey {
    #[inline(always)]
    pub fn survivors(&self, end: usize) -> u16 {
        (self.survivors >> (LANES * end)) as u16
    }

    /// Positive if the back has fewer children, or as many with higher bounds.
    #[inline(always)]
    pub fn merit_of_back(&self) -> i64 {
        let [front, back] = [0, 1].map(|end| i64::from(self.survivors(end).count_ones()));
        ((front - back) << 48) + self.lean
    }
}

impl<T: Time> Job<T> {
    pub fn new(times: &[u32], machines: usize) -> Self {
        let time = |machine| T::of(times.get(machine).copied().unwrap_or(0));
        let times: Vec<_> =
            (0..machines).map(|machine| [time(machine), time(machines - 1 - machine)]).collect();
        let heads = times.iter().scan(Pair::<T>::default(), |sum, time| {
            Some(std::mem::replace(sum, [sum[0] + time[0], sum[1] + time[1]]))
        });
        Self { heads: heads.collect(), times }
    }
}

impl<T: Time> Block<T> {
    pub fn fill(&mut self, all: &[Job<T>], jobs: impl Iterator<Item = usize>) {
        self.times.resize(all[0].times.len(), Default::default());
        self.used = 0;
        for (lane, job) in (0..LANES).zip(jobs) {
            self.jobs[lane] = job as u16;
            self.used |= 1 << lane;
            self.times.iter_mut().zip(&all[job].times).for_each(|(lanes, &time)| lanes[lane] = time);
        }
        self.open = self.used;
    }
}

fn bound_anywhere<T: Time>(block: &mut Block<T>, free: &[Pair<T>], rests: &[Pair<T>], cutoff: T) -> Survey {
    sweep(&block.times, free, rests, &mut block.bounds);
    let mut survey = Survey::default();
    for lane in lanes_of(block.open) {
        let [front, back] = block.bounds[lane];
        survey.survivors |= (u32::from(front < cutoff) | u32::from(back < cutoff) << LANES) << lane;
        survey.lean += i64::from(back.into()) - i64::from(front.into());
    }
    survey
}

#[multiversion(targets("x86_64+avx2", "x86_64+sse4.2"))]
fn sweep<T: Time>(
    times: &[[Pair<T>; LANES]],
    free: &[Pair<T>],
    rests: &[Pair<T>],
    result: &mut [Pair<T>; LANES],
) {
    let [mut leaves, mut bounds] = [[Pair::<T>::default(); LANES]; 2];
    for ((times, free), rests) in times.iter().zip(free).zip(rests) {
        for lane in 0..LANES {
            for end in 0..2 {
                let starts = leaves[lane][end].max(free[end]);
                bounds[lane][end] = bounds[lane][end].max(starts + rests[end]);
                leaves[lane][end] = starts + times[lane][end];
            }
        }
    }
    *result = bounds;
}

fn place_anywhere<T: Time>(job: &Job<T>, end: usize, free: &mut [Pair<T>], rests: &mut [Pair<T>]) {
    let mut leaves = T::default();
    for (machine, (free, times)) in free.iter_mut().zip(&job.times).enumerate() {
        let starts = leaves.max(free[end]);
        rests[machine][end] = rests[machine][end] - times[end];
        let mirrored = &mut rests[rests.len() - 1 - machine][1 - end];
        *mirrored = *mirrored + (starts - free[end]);
        leaves = starts + times[end];
        free[end] = leaves;
    }
}

#[inline]
pub(super) fn lanes_of(mut mask: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_processor_gives_the_same_results_as_any() {
        let mut random = fastrand::Rng::with_seed(1);
        for machines in (4..80).step_by(MACHINES_AT_ONCE) {
            let mut times =
                || Job::<u16>::new(&(0..machines).map(|_| random.u32(..100)).collect::<Vec<_>>(), machines);
            let (mut free, mut rests, jobs): (_, _, Vec<_>) =
                (times().heads, vec![[150; 2]; machines], (0..LANES).map(|_| times()).collect());
            let mut block = Block::default();
            block.fill(&jobs, 0..LANES);
            block.open = random.u16(..);
            let mut twin = block.clone();
            assert_eq!(
                Time::bound(&mut block, &free, &rests, 150 + 55 * machines as u16),
                bound_anywhere(&mut twin, &free, &rests, 150 + 55 * machines as u16)
            );
            assert_eq!(block, twin);

            let (mut twin_free, mut twin_rests) = (free.clone(), rests.clone());
            let end = random.usize(..2);
            Time::place(&jobs[0], end, &mut free, &mut rests);
            place_anywhere(&jobs[0], end, &mut twin_free, &mut twin_rests);
            assert_eq!((free, rests), (twin_free, twin_rests));
        }
    }
}
