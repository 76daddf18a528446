//! Explores the kit's trees on a pool.

use oarsman::{Failure, Search, Tasks};

use crate::{Brancher, Cost, Frontier, Order, flowshop, tsp};

pub fn register(tasks: Tasks) -> Tasks {
    tasks
        .with_search::<OnPool<tsp::HeldKarp>>()
        .with_search::<OnPool<tsp::Subtours>>()
        .with_search::<OnPool<flowshop::Narrow>>()
        .with_search::<OnPool<flowshop::Wide>>()
        .with_search::<OnPool<flowshop::Medium>>()
        .with_search::<OnPool<flowshop::Large>>()
}

pub struct OnPool<B>(B);

impl<B: Brancher> Search for OnPool<B> {
    const NAME: &str = B::NAME;
    type Problem = B::Problem;
    type Node = B::Node;
    type Solution = Order;

    fn set_up(problem: B::Problem) -> Result<Self, Failure> {
        Ok(Self(B::new(problem)))
    }

    fn root(&self) -> B::Node {
        self.0.root()
    }

    #[inline]
    fn bound(&self, node: &B::Node) -> Cost {
        B::bound(node)
    }

    #[inline]
    fn branch(&mut self, node: B::Node, frontier: &mut oarsman::Frontier<Self>) {
        self.0.branch(node, frontier);
    }
}

impl<B: Brancher> Frontier<B::Node> for oarsman::Frontier<OnPool<B>> {
    #[inline]
    fn cutoff(&self) -> Cost {
        self.cutoff()
    }

    #[inline]
    fn push(&mut self, node: B::Node) -> &mut B::Node {
        self.push(node)
    }

    #[inline]
    fn count_node(&mut self) {
        self.count_node();
    }

    fn newest(&mut self, count: usize) -> &mut [B::Node] {
        self.newest(count)
    }

    fn found(&mut self, cost: Cost, order: Order) {
        self.found(cost, || order);
    }
}
