//! The other end of `oarsman.chem` in Python, which keeps this process for all its calls.
//!
//! A call is a line with a count of cells, a blank and a [`Setup`] in JSON, and then the cells' numbers in the machine's
//! own format. With no cells, the reply is a line of JSON that describes the set-up. Otherwise it is, for each batch, a
//! line of JSON with its `cells` and `failures`, and then its answers. A line with `error` ends any reply.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use oarsman::{Directory, Error, Program, Result};
use oarsman_chem::field::{Batch, Field, FieldSolver};
use oarsman_chem::{Problem, Products, Reactants, Solver, Thermo};
use serde::Deserialize;
use serde_json::json;

use super::solve_batches;
use crate::kits::placement::Placement;
use crate::text::write_json;

const MOST_KEPT_SETUPS: usize = 32;

#[derive(Deserialize)]
struct Setup {
    mode: String,
    /// As on the command line, or else `names`, whose moles come with each cell.
    reactants: Option<String>,
    names: Vec<String>,
    products: String,
    ions: bool,
    species: Option<String>,
    thermo: Vec<PathBuf>,
    standard_pressure: Option<f64>,
    cluster: bool,
    jobs: Option<u32>,
}

struct Prepared {
    problem: Problem,
    moles: Vec<f64>,
    solver: FieldSolver,
    placement: Placement,
}

struct Server<'a> {
    directory: &'a Directory,
    program: Program,
    out: BufWriter<File>,
    prepared: HashMap<String, Prepared>,
}

pub fn serve(directory: &Directory, program: Program) -> Result<ExitCode> {
    // The standard handle would look for line ends among the numbers.
    let out = BufWriter::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut server = Server { directory, program, out, prepared: HashMap::new() };
    let (mut input, mut line) = (io::stdin().lock(), String::new());
    while input.read_line(&mut line)? > 0 {
        let call = line.split_once(' ').and_then(|(count, setup)| Some((count.parse().ok()?, setup)));
        let (count, setup) =
            call.ok_or_else(|| Error::invalid("only the Python package can call `chem pipe`"))?;
        if let Err(Error { kind, message, help }) = server.answer(count, setup, &mut input) {
            write_json(
                &mut server.out,
                &json!({"error": {"kind": format!("{kind:?}"), "message": message, "help": help}}),
            )?;
        }
        server.out.flush()?;
        line.clear();
    }
    Ok(ExitCode::SUCCESS)
}

impl Server<'_> {
    fn answer(&mut self, count: usize, setup: &str, input: &mut impl Read) -> Result<()> {
        if self.prepared.len() > MOST_KEPT_SETUPS {
            self.prepared.clear();
        }
        let Prepared { problem, moles, solver, placement } = match self.prepared.entry(setup.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(prepare(setup)?),
        };
        if count == 0 {
            return Ok(write_json(
                &mut self.out,
                &json!({"species": solver.field().species(), "moles": moles}),
            )?);
        }
        // The caller reads only when it has written all.
        let (size, mut batches) = (solver.field().batch_size(), Vec::new());
        for start in (0..count).step_by(size) {
            let len = size.min(count - start);
            let mut cells = vec![0.0; len * (2 + problem.reactants.len())];
            input.read_exact(bytemuck::cast_slice_mut(&mut cells))?;
            batches.push((Batch::of(problem, cells), len));
        }
        let cluster = placement.cluster.then(|| placement.pool(self.directory, self.program)).transpose()?;
        for result in solve_batches(cluster.as_ref(), solver, batches.into_iter())? {
            let (solved, len) = result?;
            write_json(&mut self.out, &json!({"cells": len, "failures": solved.failures}))?;
            self.out.write_all(bytemuck::cast_slice(&solved.answers))?;
        }
        Ok(())
    }
}

fn prepare(setup: &str) -> Result<Prepared> {
    let setup: Setup = serde_json::from_str(setup).map_err(Error::invalid)?;
    let thermo = Thermo::load(&setup.thermo, setup.standard_pressure)?;
    let Reactants { names, moles } = match &setup.reactants {
        Some(text) => text.parse()?,
        None => Reactants { names: setup.names, moles: Vec::new() },
    };
    let problem = Problem {
        mode: setup.mode.parse()?,
        reactants: names,
        products: Products::new(&setup.products, setup.ions),
    };
    Solver::new(&thermo, &problem)?.check(None, None, setup.reactants.map(|_| &moles[..]))?;
    let solver = FieldSolver::new(Field::of_problem(&thermo, &problem, setup.species.as_deref())?);
    Ok(Prepared { problem, moles, solver, placement: Placement { jobs: setup.jobs, cluster: setup.cluster } })
}
