//! Solvers that threads share, for a service that gets the same few problems again and again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::Result;
use crate::problem::{Equilibrium, Problem, Request};
use crate::solver::Solver;
use crate::thermo::Thermo;

const MOST_IDLE: usize = 64;

/// Gives the same bits as [`solve`](crate::solve), in under half the time once it has seen a problem. A solver is taken
/// out while it works, so no call waits for another's.
pub struct Solvers {
    thermo: Arc<Thermo>,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    solvers: HashMap<Problem, Vec<Solver>>,
    count: usize,
}

impl Solvers {
    pub fn new(thermo: Arc<Thermo>) -> Self {
        Self { thermo, idle: Mutex::default() }
    }

    pub fn solve(&self, request: &Request) -> Result<Equilibrium> {
        let problem = request.problem();
        let known = self.lock().take(&problem);
        let mut solver = known.map_or_else(|| Solver::new(&self.thermo, &problem), Ok)?;
        let answer = solver.solve(request.temperature, request.pressure, &request.reactants.moles);
        // What is forgotten is dropped after the lock is let go.
        let _forgotten = self.lock().put(problem, solver);
        answer
    }

    fn lock(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Idle {
    fn take(&mut self, problem: &Problem) -> Option<Solver> {
        self.solvers.get_mut(problem)?.pop().inspect(|_| self.count -= 1)
    }

    /// Gives all that it held if there is no more room.
    fn put(&mut self, problem: Problem, solver: Solver) -> Option<Self> {
        let forgotten = (self.count.max(self.solvers.len()) >= MOST_IDLE).then(|| std::mem::take(self));
        self.solvers.entry(problem).or_default().push(solver);
        self.count += 1;
        forgotten
    }
}
