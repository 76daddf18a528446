//! Times tasks that do nothing, or spin: `throughput COUNT [SPIN_MICROSECONDS] [--cluster]`. Prints the seconds.

use std::time::{Duration, Instant};

use oarsman::{Failure, Pool, Task, Tasks};

struct Echo(Duration);

impl Task for Echo {
    const NAME: &str = "echo";
    type Setup = Duration;
    type Input = u64;
    type Output = u64;

    fn set_up(spin: Duration) -> Result<Self, Failure> {
        Ok(Self(spin))
    }

    fn run(&mut self, input: u64) -> Result<u64, Failure> {
        if !self.0.is_zero() {
            let started = Instant::now();
            while started.elapsed() < self.0 {}
        }
        Ok(input)
    }
}

fn main() -> oarsman::Result<()> {
    let program = Tasks::new().with::<Echo>().start();
    let mut numbers = std::env::args().filter_map(|argument| argument.parse().ok());
    let (count, spin) =
        (numbers.next().unwrap_or(10_000_000), Duration::from_micros(numbers.next().unwrap_or(0)));
    let started = Instant::now();
    let is_served = std::env::args().any(|argument| argument == "--cluster");
    let pool = if is_served { Pool::connect(program)? } else { Pool::local(program, None)? };
    let mut expected = 0..count;
    for output in pool.map::<Echo>(&spin, 0..count)? {
        assert_eq!(Some(output?), expected.next());
    }
    assert!(expected.is_empty());
    println!("{}", started.elapsed().as_secs_f64());
    Ok(())
}
