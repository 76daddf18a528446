//! The typed API, used as a program uses it.

mod failures;
mod foreign_runner;
mod maps;
mod named;
mod searches;
mod support;

use libtest_mimic::{Arguments, Trial};
use oarsman::Tasks;
use support::{Fussy, Sandbox, Scale};

type Test = (&'static str, fn(&Sandbox));

macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[crate::Test] = &[$((stringify!($test), $test)),*];
    };
}
use tests;

fn main() {
    let program = Tasks::new().with::<Scale>().with::<Fussy>().with_search::<searches::Bits>().start();
    support::play_role(program);
    let tests = [maps::TESTS, failures::TESTS, named::TESTS, searches::TESTS, foreign_runner::TESTS].concat();
    let trials = tests.into_iter().flat_map(|(name, test)| {
        [("local", false), ("served", true)].map(|(place, is_served)| {
            Trial::test(format!("{place}::{name}"), move || {
                test(&Sandbox::new(program, is_served));
                Ok(())
            })
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit()
}
