//! Searches, with no head start, so that each is a job.

use std::time::Duration;

use oarsman::{Cost, ErrorKind, Failure, Frontier, Goal, Options, Search, SearchOptions, Standing};
use serde::{Deserialize, Serialize};

use crate::support::{Sandbox, until};

crate::tests![
    each_goal_is_met,
    a_cutoff_and_a_known_solution_are_heeded,
    a_stopped_search_goes_on_where_it_was,
    a_killed_runner_loses_no_node,
    a_panic_ends_the_search_unproved,
];

const DEPTH: u32 = 18;
const LEAVES: u32 = 1 << DEPTH;
const NODES: u64 = 2 * LEAVES as u64 - 1;

/// A binary tree whose nodes are numbered from 1, level by level.
pub struct Bits(Twist);

/// What happens at one leaf.
#[derive(Serialize, Deserialize)]
pub enum Twist {
    None,
    /// Until there is a file `go`, it puts itself back.
    Linger,
    DieOnce,
    Panic,
}

fn cost_of(leaf: u32) -> Cost {
    leaf.wrapping_mul(2_654_435_761).into()
}

impl Search for Bits {
    const NAME: &str = "bits";
    type Problem = Twist;
    type Node = u32;
    type Solution = u32;

    fn set_up(twist: Twist) -> Result<Self, Failure> {
        Ok(Self(twist))
    }

    fn root(&self) -> u32 {
        1
    }

    fn branch(&mut self, node: u32, frontier: &mut Frontier<Self>) {
        if node == LEAVES + LEAVES / 3 {
            match self.0 {
                Twist::Linger if std::fs::metadata("go").is_err() => {
                    frontier.push(node);
                    return;
                }
                Twist::DieOnce if std::fs::File::create_new("died").is_ok() => std::process::exit(7),
                Twist::Panic => panic!("overboard"),
                _ => {}
            }
        }
        if node >= LEAVES {
            frontier.found(cost_of(node), || node);
        } else {
            frontier.push(2 * node);
            frontier.push(2 * node + 1);
        }
    }
}

fn options(sandbox: &Sandbox, goal: Goal) -> SearchOptions<u32> {
    let options = SearchOptions::from(goal);
    SearchOptions {
        head_start: Duration::ZERO,
        job: Options { folder: sandbox.options().folder, ..options.job },
        ..options
    }
}

fn search(sandbox: &Sandbox, options: SearchOptions<u32>, twist: Twist) -> oarsman::Result<Standing<u32>> {
    sandbox.pool().search_with::<Bits>(options, &twist)?.finish()
}

fn optimum() -> (Cost, u32) {
    (LEAVES..2 * LEAVES).map(|leaf| (cost_of(leaf), leaf)).min().unwrap()
}

fn each_goal_is_met(sandbox: &Sandbox) {
    let least = search(sandbox, options(sandbox, Goal::Minimize), Twist::None).unwrap();
    assert_eq!(
        least,
        Standing { best: Some(optimum()), bound: optimum().0, nodes: NODES, solutions: 0, proved: true }
    );
    let all = sandbox.pool().search::<Bits>(&Twist::None, Goal::Count).unwrap();
    assert_eq!((all.best, all.solutions, all.nodes, all.proved), (None, LEAVES.into(), NODES, true));
    let one = search(sandbox, options(sandbox, Goal::FindOne), Twist::None).unwrap();
    assert!(
        one.proved && one.nodes < 100 && one.best.is_some_and(|(cost, leaf)| cost == cost_of(leaf)),
        "{one:?}"
    );
}

fn a_cutoff_and_a_known_solution_are_heeded(sandbox: &Sandbox) {
    let below = |cutoff, goal| {
        search(sandbox, SearchOptions { cutoff: Some(cutoff), ..options(sandbox, goal) }, Twist::None)
            .unwrap()
    };
    let cheap = (LEAVES..2 * LEAVES).filter(|&leaf| cost_of(leaf) < 1 << 30).count();
    assert_eq!(below(1 << 30, Goal::Count).solutions, cheap as u64);
    let none = below(optimum().0, Goal::FindOne);
    assert_eq!((none.best, none.nodes, none.proved), (None, NODES, true));
    let known = SearchOptions { known: Some((-1, 0)), ..options(sandbox, Goal::Minimize) };
    assert_eq!(search(sandbox, known, Twist::None).unwrap().best, Some((-1, 0)));
}

fn a_stopped_search_goes_on_where_it_was(sandbox: &Sandbox) {
    let (pool, mut named) = (sandbox.pool(), options(sandbox, Goal::Count));
    named.job.name = Some("bits".into());
    let mut first = pool.search_with::<Bits>(named.clone(), &Twist::Linger).unwrap();
    until(|| first.standing().unwrap().solutions > 0);
    assert!(!first.stop().unwrap().proved);
    std::fs::write(sandbox.path("go"), "").unwrap();
    let second = pool.search_with::<Bits>(named, &Twist::Linger).unwrap();
    assert!(second.is_resumed());
    let standing = second.finish().unwrap();
    assert_eq!((standing.solutions, standing.proved), (LEAVES.into(), true));
}

fn a_killed_runner_loses_no_node(sandbox: &Sandbox) {
    let standing = search(sandbox, options(sandbox, Goal::Count), Twist::DieOnce).unwrap();
    assert!(sandbox.path("died").exists());
    assert_eq!((standing.solutions, standing.nodes, standing.proved), (LEAVES.into(), NODES, true));
}

fn a_panic_ends_the_search_unproved(sandbox: &Sandbox) {
    let error = search(sandbox, options(sandbox, Goal::Count), Twist::Panic).unwrap_err();
    assert!(error.kind == ErrorKind::TaskFailed && error.message.contains("overboard"), "{error}");
}
