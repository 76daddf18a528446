//! Solves files in a plain loop on one thread, without the engine: `plain_search [--time-limit S] [--upper-bound N] FILE...`.
//! Files that end in `.txt` are flow shops. Each gets a line: name, cost, proved, nodes and seconds.
//! `--matrix FILE` prints the costs of a tour instead, for other solvers.

use std::time::{Duration, Instant};

use oarsman_optimize::flowshop::Shop;
use oarsman_optimize::tsp::Instance;
use oarsman_optimize::{Limits, Plain, read_text};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut arguments, mut time_limit, mut upper_bound) = (std::env::args().skip(1), None, None);
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().unwrap_or_default();
        match &*argument {
            "--time-limit" => time_limit = Some(Duration::from_secs_f64(value().parse()?)),
            "--upper-bound" => upper_bound = Some(value().parse()?),
            "--matrix" => {
                let costs = Instance::parse(&read_text(value().as_ref())?, None)?.costs;
                let row = |from| {
                    (0..costs.cities()).map(|to| format!(" {}", costs.between(from, to))).collect::<String>()
                };
                (0..costs.cities()).for_each(|from| println!("{}", row(from)));
            }
            file => {
                let (started, text) = (Instant::now(), read_text(file.as_ref())?);
                let limits = Limits { upper_bound, deadline: time_limit.map(|limit| started + limit) };
                let solved = if file.ends_with(".txt") {
                    Shop::parse(&text, None)?.solve(&limits, Plain(limits))
                } else {
                    Instance::parse(&text, None)?.costs.solve(&limits, Plain(limits))
                };
                let cost = solved.best.map_or("-".into(), |(cost, _)| cost.to_string());
                println!(
                    "{file}\t{cost}\t{}\t{}\t{:.4}",
                    solved.proved,
                    solved.nodes,
                    started.elapsed().as_secs_f64()
                );
            }
        }
    }
    Ok(())
}
