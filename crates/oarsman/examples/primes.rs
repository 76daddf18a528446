use oarsman::{Failure, Pool, Task, Tasks};

/// Tests numbers against a list of small primes, which every task shares.
struct IsPrime {
    small_primes: Vec<u64>,
}

impl Task for IsPrime {
    const NAME: &str = "is-prime";
    type Setup = u64;
    type Input = u64;
    type Output = bool;

    fn set_up(largest: u64) -> Result<Self, Failure> {
        let is_prime = |n: &u64| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
        Ok(Self { small_primes: (2..=largest.isqrt()).filter(is_prime).collect() })
    }

    fn run(&mut self, n: u64) -> Result<bool, Failure> {
        Ok(self.small_primes.iter().take_while(|&p| p * p <= n).all(|&p| !n.is_multiple_of(p)))
    }
}

fn main() -> oarsman::Result<()> {
    let program = Tasks::new().with::<IsPrime>().start();
    let pool = Pool::local(program, None)?;
    let mut primes = 0;
    for is_prime in pool.map::<IsPrime>(&1_000_000, 2..=1_000_000)? {
        primes += u32::from(is_prime?);
    }
    assert_eq!(primes, 78_498);
    println!("{primes} primes up to a million");
    Ok(())
}
