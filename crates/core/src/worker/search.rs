//! Passes a search's steps up, and its best solution and requests to split to the runners.

use std::time::Duration;

use oarsman_model::search::{Advice, Finding, Incumbent};
use oarsman_model::{AttemptId, JobId};

use super::attempts::{Attempt, REPORT_DELAY};
use super::{Effect, SETUP, Worker};

impl Worker {
    pub(super) fn handle_finding(&mut self, id: JobId, finding: Finding) {
        match finding {
            // It is a solution whoever holds the task by now.
            Finding::Solution(found) => {
                if self.learn_best(id, found) {
                    self.report_within(id, Duration::ZERO);
                }
            }
            Finding::Step(step) => {
                let is_claimed = self.attempts.get(&(id, step.task)).is_some_and(Attempt::is_claimed);
                let Some(job) = self.jobs.get_mut(&id).filter(|_| is_claimed) else { return };
                let (weight, delay) =
                    (step.weight(), if step.parts.is_empty() { REPORT_DELAY } else { Duration::ZERO });
                job.news.steps.push(step);
                self.spend_credit(weight);
                self.report_within(id, delay);
            }
        }
    }

    /// Every later report carries it, so the runners may prune with it at once. Returns whether it is news.
    pub(super) fn learn_best(&mut self, id: JobId, found: Incumbent) -> bool {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| found.beats(job.best.as_ref())) else {
            return false;
        };
        job.best = Some(found);
        let running: Vec<AttemptId> = self.attempts_of(id, 0..SETUP).map(|attempt| attempt.id).collect();
        running.into_iter().for_each(|attempt| self.advise_cutoff(attempt));
        true
    }

    pub(super) fn advise_cutoff(&mut self, attempt: AttemptId) {
        let best = self.jobs.get(&attempt.job).and_then(|job| job.best.as_ref());
        self.effects.extend(best.map(|best| Effect::Advise(attempt, Advice::Cutoff(best.cost))));
    }

    /// A subproblem that has gone on for long without a split is likely to be large, so those give first.
    pub(super) fn split(&mut self, id: JobId, parts: u32) {
        let running = self.attempts.range_mut((id, 0)..(id, SETUP)).map(|(_, attempt)| attempt);
        let mut givers: Vec<&mut Attempt> = running.filter(|attempt| attempt.ending.is_none()).collect();
        givers.sort_by_key(|attempt| attempt.split_at);
        let count = givers.len() as u32;
        for (place, attempt) in (0..parts).zip(givers) {
            attempt.split_at = self.now;
            self.effects
                .push_back(Effect::Advise(attempt.id, Advice::Split((parts - place).div_ceil(count))));
        }
    }
}
