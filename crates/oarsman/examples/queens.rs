use oarsman::{Failure, Frontier, Goal, Pool, Search, Tasks};

/// Has a bit for each column.
struct Queens(u32);

impl Search for Queens {
    const NAME: &str = "queens";
    type Problem = u32;
    /// The columns of the next row that are attacked from above, from the left and from the right.
    type Node = [u32; 3];
    type Solution = ();

    fn set_up(size: u32) -> Result<Self, Failure> {
        Ok(Self((1 << size) - 1))
    }

    fn root(&self) -> [u32; 3] {
        [0; 3]
    }

    fn branch(&mut self, [above, left, right]: [u32; 3], frontier: &mut Frontier<Self>) {
        if above == self.0 {
            frontier.found(0, || ());
        }
        let mut safe = self.0 & !(above | left | right);
        while safe != 0 {
            let queen = 1 << safe.trailing_zeros();
            safe ^= queen;
            frontier.push([above | queen, (left | queen) << 1, (right | queen) >> 1]);
        }
    }
}

fn main() -> oarsman::Result<()> {
    let program = Tasks::new().with_search::<Queens>().start();
    let standing = Pool::local(program, None)?.search::<Queens>(&13, Goal::Count)?;
    println!("{} solutions in {} nodes", standing.solutions, standing.nodes);
    Ok(())
}
