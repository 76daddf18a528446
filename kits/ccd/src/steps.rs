//! The seam between the kit and whatever runs its steps.

use std::collections::VecDeque;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;

/// Does steps of one kind of work. Each may be done again, with the same effect.
pub trait Work: Sized + 'static {
    const NAME: &str;
    type Settings: Clone + Serialize + DeserializeOwned;
    type Step: Serialize + DeserializeOwned + Send;
    type Outcome: Serialize + DeserializeOwned;

    fn new(settings: Self::Settings) -> Self;

    fn perform(&mut self, step: Self::Step) -> Result<Self::Outcome>;
}

/// Has steps done, in any order.
pub trait Crew<W: Work> {
    /// `ticket` comes back with the outcome.
    fn send(&mut self, ticket: usize, step: W::Step);

    /// Waits for an outcome. There is none if no step is open, and the outer error ends all work.
    fn receive(&mut self) -> Result<Option<(usize, Result<W::Outcome>)>>;

    /// Whether more steps should be sent before the next wait.
    fn has_room(&mut self) -> bool;

    /// The outcomes of all `steps`, in their order.
    fn map(&mut self, steps: impl IntoIterator<Item = W::Step>) -> Result<Vec<Result<W::Outcome>>> {
        steps.into_iter().enumerate().for_each(|(ticket, step)| self.send(ticket, step));
        let mut outcomes = std::iter::from_fn(|| self.receive().transpose()).collect::<Result<Vec<_>>>()?;
        outcomes.sort_by_key(|(ticket, _)| *ticket);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }
}

/// Does the steps in this thread.
pub struct Here<W: Work> {
    work: W,
    open: VecDeque<(usize, W::Step)>,
}

impl<W: Work> Here<W> {
    pub fn new(settings: &W::Settings) -> Result<Self> {
        Ok(Self { work: W::new(settings.clone()), open: VecDeque::new() })
    }
}

impl<W: Work> Crew<W> for Here<W> {
    fn send(&mut self, ticket: usize, step: W::Step) {
        self.open.push_back((ticket, step));
    }

    fn receive(&mut self) -> Result<Option<(usize, Result<W::Outcome>)>> {
        Ok(self.open.pop_front().map(|(ticket, step)| (ticket, self.work.perform(step))))
    }

    fn has_room(&mut self) -> bool {
        self.open.is_empty()
    }
}
