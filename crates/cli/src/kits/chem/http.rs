//! The chem kit over HTTP. Direct calls are solved in the head's process, so they wait for no worker.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use oarsman::Error;
use oarsman_chem::plate::Case;
use oarsman_chem::{Equilibrium, Mode, Products, Request, Solvers, Thermo};
use oarsman_model::client::Role::Kits;
use oarsman_web::kits::{FileName, KitCall};
use oarsman_web::{Accepted, Caller, Form, Outcome, Problem, Routes};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::kits::vet;

const ATMOSPHERE: f64 = 101.325;
/// Of the reactants or the products, in bytes.
const LONGEST_LIST: usize = 16 << 10;
/// With short lists a call takes less time than handing it to another thread would.
const SHORT_LIST: usize = 200;
const FEW_REACTANTS: usize = 3;
const MOST_CELLS: usize = 10_000;
const MOST_FRACTIONS: usize = 2_000_000;
const LONGEST_BATCH: Duration = Duration::from_secs(10);

static SOLVERS: LazyLock<Solvers> = LazyLock::new(|| Solvers::new(Thermo::builtin().clone()));

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Cell {
    /// In K; under hp, that of the reactants.
    #[serde(alias = "T")]
    #[schema(example = 3000)]
    temperature: f64,
    /// In kPa; 101.325 by default.
    #[serde(alias = "P")]
    pressure: Option<f64>,
    #[schema(example = "1:CH4,2:O2,7.52:N2")]
    reactants: String,
    /// Names with blanks between them; by default, all that the elements allow.
    products: Option<String>,
    /// Count ions among the default products.
    ions: Option<bool>,
    #[schema(value_type = Option<String>, pattern = "^(tp|hp)$")]
    mode: Option<Mode>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Cells {
    /// At most 10,000.
    cells: Vec<Cell>,
}

#[derive(ToSchema)]
#[allow(dead_code, reason = "it describes the kit's own type")]
#[schema(as = Equilibrium)]
struct EquilibriumShape {
    temperature: f64,
    pressure: f64,
    mole_fractions: BTreeMap<String, f64>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum CellResult {
    #[schema(value_type = EquilibriumShape)]
    Solved(Equilibrium),
    Failed(Problem),
}

#[derive(Serialize, ToSchema)]
struct CellResults {
    /// In the order of the cells.
    results: Vec<CellResult>,
}

/// The fields mean what the options of `oarsman chem field` do.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct FieldJob {
    cells: FileName,
    temperature: Option<f64>,
    pressure: Option<f64>,
    reactants: Option<String>,
    products: Option<String>,
    ions: Option<bool>,
    mode: Option<String>,
    species: Option<String>,
    #[serde(default)]
    thermo: Vec<FileName>,
    /// Write result.npy in place of result.csv.
    npy: Option<bool>,
}

/// The fields mean what the options of `oarsman chem plate` do.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PlateJob {
    /// It may name no `thermo` files.
    case: Option<FileName>,
    #[schema(example = "400x200")]
    cells: Option<String>,
    steps: Option<u32>,
    every: Option<u32>,
}

pub fn routes() -> Routes {
    Routes::default()
        .with(Kits, routes!(solve_equilibrium))
        .with(Kits, routes!(solve_batch))
        .with(Kits, routes!(start_field))
        .with(Kits, routes!(start_plate))
}

impl Cell {
    fn request(&self) -> Outcome<Request> {
        let products = self.products.as_deref().unwrap_or_default();
        if self.reactants.len().max(products.len()) > LONGEST_LIST {
            return Err(Problem::invalid(format!("a list of species has at most {LONGEST_LIST} bytes")));
        }
        Ok(Request {
            mode: self.mode.unwrap_or_default(),
            temperature: self.temperature,
            pressure: self.pressure.unwrap_or(ATMOSPHERE),
            reactants: self.reactants.parse().map_err(refusal)?,
            products: Products::new(products, self.ions == Some(true)),
        })
    }
}

fn solve(request: &Request) -> Outcome<Equilibrium> {
    SOLVERS.solve(request).map_err(refusal)
}

fn refusal(oarsman_chem::Error { message, help, .. }: oarsman_chem::Error) -> Problem {
    Error { help, ..Error::invalid(message) }.into()
}

/// Find one equilibrium, at once
#[utoipa::path(post, path = "/api/v1/chem/equilibrium", request_body = Cell, responses((status = 200, body = EquilibriumShape)))]
async fn solve_equilibrium(caller: Caller, Form(cell): Form<Cell>) -> Outcome<Json<Equilibrium>> {
    let request = cell.request()?;
    let is_quick = match &request.products {
        Products::Listed(list) => list.len() <= SHORT_LIST,
        _ => request.reactants.names.len() <= FEW_REACTANTS,
    };
    if is_quick { solve(&request) } else { caller.ask_in_turn(move |_| solve(&request)).await }.map(Json)
}

/// Find many equilibria; a cell that fails has an error in its place
#[utoipa::path(post, path = "/api/v1/chem/equilibrium/batch", request_body = Cells, responses((status = 200, body = CellResults)))]
async fn solve_batch(caller: Caller, Form(Cells { cells }): Form<Cells>) -> Outcome<Response> {
    let too_large = |cause: String| {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, cause).with_help("split it, or use /api/v1/chem/field")
    };
    if cells.len() > MOST_CELLS {
        return Err(too_large(format!("a batch has at most {MOST_CELLS} cells")));
    }
    let solve_all = caller.ask_in_turn(move |_| {
        let (started, mut fractions, mut results) = (Instant::now(), 0, Vec::new());
        for cell in &cells {
            let result = cell.request().and_then(|request| solve(&request));
            fractions += result.as_ref().map_or(0, |it| it.mole_fractions.len());
            if fractions > MOST_FRACTIONS || started.elapsed() > LONGEST_BATCH {
                let limits = format!("{MOST_FRACTIONS} mole fractions and {} s", LONGEST_BATCH.as_secs());
                return Err(too_large(format!("a batch has at most {limits}")));
            }
            results.push(result.map_or_else(CellResult::Failed, CellResult::Solved));
        }
        Ok(Json(CellResults { results }).into_response())
    });
    solve_all.await
}

/// Start a kit job that finds the equilibrium of every row of an uploaded table
#[utoipa::path(post, path = "/api/v1/chem/field", request_body = FieldJob, responses((status = 201, body = oarsman::lines::Event)))]
async fn start_field(caller: Caller, Form(job): Form<FieldJob>) -> Outcome<Accepted> {
    let call = KitCall::new("chem field")
        .files("", [job.cells])
        .files("thermo", job.thermo)
        .output("out", if job.npy == Some(true) { "result.npy" } else { "result.csv" })
        .value("temperature", job.temperature)
        .value("pressure", job.pressure)
        .value("reactants", job.reactants)
        .value("products", job.products)
        .value("mode", job.mode)
        .value("species", job.species)
        .flag("ions", job.ions);
    call.start(caller, vet).await
}

/// Start a kit job that heats a gas over a plate
#[utoipa::path(post, path = "/api/v1/chem/plate", request_body = PlateJob, responses((status = 201, body = oarsman::lines::Event)))]
async fn start_plate(caller: Caller, Form(job): Form<PlateJob>) -> Outcome<Accepted> {
    let names_no_file =
        |case: &std::path::Path| match Case::read(case)?.thermo.iter().all(|it| it == "builtin") {
            true => Ok(()),
            false => Err(Error::invalid("an uploaded case may name no `thermo` files")),
        };
    let call = KitCall::new("chem plate")
        .files("", job.case.clone())
        .checking(job.case, names_no_file)
        .output("out", "")
        .value("cells", job.cells)
        .value("steps", job.steps)
        .value("every", job.every);
    call.start(caller, vet).await
}
