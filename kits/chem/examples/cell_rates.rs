//! Times the solver on one core: `cell_rates MODE REACTANTS PRODUCTS CELLS.f64 [THERMO]`. The file holds little-endian
//! cells of temperature, pressure and moles. Prints cells a second of CPU time in bulk, by single requests, and by
//! single requests to solvers that are kept.

use oarsman_chem::{Problem, Products, Reactants, Request, Solver, Solvers, Thermo};
use rustix::time::{ClockId, clock_gettime};

const BATCH: usize = 8192;
const REQUESTS: usize = 2000;

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [mode, reactants, products, cells, thermo @ ..] = &arguments[..] else {
        return Err("usage: cell_rates MODE REACTANTS PRODUCTS CELLS.f64 [THERMO]".into());
    };
    let (thermo, names) = (Thermo::load(thermo, None)?, reactants.parse::<Reactants>()?.names);
    let cells: Vec<f64> =
        std::fs::read(cells)?.as_chunks().0.iter().map(|&it| f64::from_le_bytes(it)).collect();
    let width = 2 + names.len();
    let problem = Problem { mode: mode.parse()?, reactants: names, products: Products::new(products, false) };

    let started = cpu_seconds();
    let (mut solver, mut answers) = (Solver::new(&thermo, &problem)?, Vec::new());
    for batch in cells.chunks(BATCH * width) {
        answers.resize(batch.len() / width * (1 + solver.products().len()), 0.0);
        if let Some((_, error)) = solver.solve_cells(batch, &mut answers).pop() {
            return Err(error.into());
        }
    }
    let in_bulk = (cells.len() / width) as f64 / (cpu_seconds() - started);

    let spread = cells.chunks(width).step_by((cells.len() / width / REQUESTS).max(1));
    let request = |cell: &[f64]| Request {
        mode: problem.mode,
        temperature: cell[0],
        pressure: cell[1],
        reactants: Reactants { names: problem.reactants.clone(), moles: cell[2..].into() },
        products: problem.products.clone(),
    };
    let (requests, solvers): (Vec<Request>, _) =
        (spread.map(request).collect(), Solvers::new(thermo.clone()));
    let rate = |solve: &dyn Fn(&Request) -> oarsman_chem::Result<_>| {
        let started = cpu_seconds();
        requests.iter().try_for_each(|request| solve(request).map(drop))?;
        Ok::<_, oarsman_chem::Error>(requests.len() as f64 / (cpu_seconds() - started))
    };
    let (afresh, kept) = (rate(&|it| oarsman_chem::solve(&thermo, it))?, rate(&|it| solvers.solve(it))?);
    println!("{in_bulk:.0} {afresh:.0} {kept:.0}");
    Ok(())
}
