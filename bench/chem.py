"""Chemical equilibrium beside NASA's CEA and Cantera."""

import contextlib
import filecmp
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, background, cluster, compare, peak_mebibytes, seconds, shell, show
from numpy.typing import NDArray

Floats = NDArray[np.float64]
PEER_SECONDS = 0.25
RUN = 40
LARGE = 10_000_000
# GRI-Mech's 53 species under NASA's names, so that all use the same data. Eight that NASA lacks are replaced.
METHANE = """O O2 H H2 OH H2O HO2 H2O2 C CH CH2 CH3 CH4 CO CO2 HCO HCHO,formaldehy CH2OH CH3O CH3OH C2H
C2H2,acetylene C2H3,vinyl C2H4 C2H5 C2H6 CH2CO,ketene HCCO HCN HNO N N2O NH NH2 NH3 NO NO2 HNCO NCO CN N2 Ar
C3H8 C3H7,n-propyl CH3CHO,ethanal CH3CO,acetyl C2H2,vinylidene HNC N2H2 NCN C2O O3 HNO2"""


@dataclass(frozen=True)
class Case:
    mode: str
    reactants: dict[str, float]
    products: str
    hottest: float
    cells: int
    target: float

    def spelled(self) -> str:
        return ",".join(f"{moles}:{name}" for name, moles in self.reactants.items())

    def options(self) -> list[str]:
        return ["--reactants", self.spelled(), "--products", self.products]


FLAME = {"CH4": 1, "O2": 2, "N2": 7.52, "Ar": 0.09}
AIR = Case(
    "tp",
    {"O2": 1, "N2": 3.73, "Ar": 0.0444, "CO2": 0.00181},
    "CO2 CO O2 N2 O3 NO N2O NO2 O N Ar C",
    6000,
    300_000,
    460e3,
)
CASES = {
    "CO2, 3 products": Case("tp", {"CO2": 1}, "CO2 CO O2", 6000, 1_000_000, 2.3e6),
    "Air, 12 products": AIR,
    "Methane, 53 products, TP": Case("tp", FLAME, METHANE, 3500, 100_000, 160e3),
    "Methane, 53 products, HP": Case("hp", FLAME, METHANE, 1200, 50_000, 160e3),
}


def _cells(case: Case, kind: str) -> Floats:
    """Rows of temperature, pressure and moles."""
    random = np.random.default_rng(1)
    cells = np.tile([0, 101.325, *case.reactants.values()], (case.cells, 1))
    cells[:, 0] = np.linspace(300, case.hottest, case.cells)
    if kind != "a sweep":
        random.shuffle(cells)
    if kind == "all varied":
        cells[:, 1] = 10 ** random.uniform(1, 4, case.cells)
        cells[:, 2] *= random.uniform(0.5, 2, case.cells)
    return cells


def _ours(case: Case, cells: Floats) -> list[float]:
    """In bulk, by single requests, and by single requests to solvers that are kept."""
    cells.astype("<f8").tofile("cells.f64")
    command = ["cell_rates", case.mode, case.spelled(), case.products, "cells.f64"]
    return [float(rate) for rate in subprocess.check_output(command).split()]


def _peer_rate(solve: Callable[[Any], object], cells: Floats) -> float:
    """Over evenly spread runs of consecutive cells, so that a warm start has its advantage."""
    runs = [cells[start : start + RUN] for start in range(0, len(cells), len(cells) // 20)]
    started, count = time.process_time(), 0
    while (spent := time.process_time() - started) < PEER_SECONDS:
        for cell in runs[(10 + count // RUN * 7) % len(runs)]:
            solve(cell)
        count += RUN
    return count / spent


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """CEA's Fortran prints its complaints."""
    kept = os.dup(1)
    with open(os.devnull, "w") as null:
        os.dup2(null.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _cea(case: Case, cells: Floats, is_warm: bool) -> float:
    """Counts only the cells that converge."""
    os.environ["GFORTRAN_UNBUFFERED_PRECONNECTED"] = "y"
    import cea

    reactants = cea.Mixture(list(case.reactants))
    solver = cea.EqSolver(cea.Mixture(case.products.split()), reactants=reactants)
    kept, outcomes = cea.EqSolution(solver), []
    masses = np.concatenate([[1, 0.01], reactants.moles_to_weights(np.ones(len(case.reactants)))])

    def solve(cell: Floats) -> None:
        solution, state, weights = kept if is_warm else cea.EqSolution(solver), cell[0], cell[2:]
        if case.mode == "hp":
            state = reactants.calc_property(cea.ENTHALPY, weights, state) / cea.R
        with contextlib.suppress(RuntimeError):
            solver.solve(solution, cea.HP if case.mode == "hp" else cea.TP, state, cell[1], weights)
        outcomes.append(solution.converged)

    with _silenced(), contextlib.redirect_stderr(None):
        return _peer_rate(solve, cells * masses) * sum(outcomes) / len(outcomes)


def _cantera(case: Case, cells: Floats) -> float:
    """With the coefficients of the built-in table."""
    import cantera

    species = []
    for line in (ROOT / "kits/chem/data/nasa-glenn.tsv").read_text().splitlines():
        name, *rest = line.split("\t")
        if name in case.products.split():
            formula = {pair.split(":")[0].title(): float(pair.split(":")[1]) for pair in rest[2].split()}
            fits = [[float(number) for number in fit.split()] for fit in rest[3:]]
            species.append(cantera.Species(name, formula))
            coefficients = [len(fits), *(number for fit in fits for number in fit)]
            species[-1].thermo = cantera.Nasa9PolyMultiTempRegion(fits[0][0], fits[-1][1], 1e5, coefficients)
    gas = cantera.Solution(thermo="ideal-gas", species=species)
    places, moles = [gas.species_index(name) for name in case.reactants], np.zeros(gas.n_species)

    def solve(cell: Floats) -> None:
        moles[places] = cell[2:]
        gas.TPX = cell[0], cell[1] * 1e3, moles
        gas.equilibrate(case.mode.upper())

    return _peer_rate(solve, cells)


def _per_core() -> None:
    singles = {}
    for title, case in CASES.items():
        for kind in ("a sweep", "shuffled", "all varied"):
            cells = _cells(case, kind)
            bulk, *singles[title] = np.median([_ours(case, cells) for _ in range(3)], axis=0)
            figures = {
                "oarsman": bulk,
                "CEA, cold starts": _cea(case, cells, False),
                "CEA, warm starts": max(_cea(case, cells, True), 1),
                "Cantera": _cantera(case, cells),
                "the target": case.target,
            }
            show(f"{title}: {kind}", "cells a second of CPU time", figures)
    for place, name in enumerate(("solve", "Solvers::solve")):
        figures = {title: rates[place] for title, rates in singles.items()}
        show(f"Single requests in Rust, by {name}", "a second of CPU time", figures, ratios=False)


def _killed_midway(command: list[str], after: float) -> None:
    with cluster(1) as env, background("oarsman", "worker", "-j", "1", env=env) as victim:
        with subprocess.Popen([*command, "--cluster"], env=env, stderr=subprocess.DEVNULL) as client:
            time.sleep(after)
            assert client.poll() is None, "the job ended before the worker was killed"
            victim.kill()
        assert client.returncode == 0


def _large() -> None:
    from oarsman import chem

    temperatures = np.random.default_rng(1).uniform(300, 6000, LARGE // 10).round(3)
    Path("cells.csv").write_text("T_K,P_kPa\n" + "".join(f"{it},101.325\n" for it in temperatures) * 10)
    command, times, peaks = ["oarsman", "chem", "field", "cells.csv", *AIR.options(), "--out"], {}, {}
    for name, out in (("oarsman, to CSV", "out.csv"), ("oarsman, to NPY", "out.npy")):
        started = time.perf_counter()
        peaks[name] = peak_mebibytes(*command, out, every=0.2)
        times[name] = time.perf_counter() - started
        assert os.path.getsize(out) > LARGE * 120
        Path("out.csv").unlink(missing_ok=True)
    _killed_midway([*command, "killed.npy"], times["oarsman, to NPY"] / 2)
    is_same = filecmp.cmp("out.npy", "killed.npy", shallow=False)
    started = time.perf_counter()
    chem.solve(np.tile(temperatures, 10), 101.325, AIR.spelled(), AIR.products)
    times["oarsman.chem.solve, in memory"] = time.perf_counter() - started
    show("Ten million shuffled air cells", "s", times | {"the target": 20})
    show("Their memory, over all processes", "MiB", peaks | {"the target": 200})
    print(f"\nWith one of two workers killed midway, the bytes are {'the same' if is_same else 'DIFFERENT'}.")


def _small() -> None:
    from oarsman import chem

    def call() -> float:
        started = time.perf_counter()
        for temperature in range(2000, 4000):
            chem.solve(temperature, 101.325, "1:CO2", "CO2 CO O2")
        return (time.perf_counter() - started) / 2000 * 1e6

    compare("One cell from Python, again and again", "µs", {"oarsman.chem.solve": call})
    rows: dict[str, Callable[[], float]] = {
        "oarsman chem solve": partial(seconds, "oarsman chem solve -T 3000 --reactants 1:CO2 --json"),
        "Python that only imports cea": partial(seconds, f"'{sys.executable}' -c 'import cea'"),
    }
    compare("One cell, from start to exit", "s", rows, rounds=5)
    thickness: dict[str, float] = {}
    for cells in ("100x50", "400x200", "1600x800"):
        frame = json.loads(shell(f"oarsman chem plate --cells {cells} --out plate --json"))
        thickness |= {"exact": frame["exact_thickness_mm"], f"{cells} cells": frame["thickness_mm"]}
    show("The plate's 99% thickness", "mm", thickness)


def all_of_it() -> None:
    sys.path.insert(0, str(ROOT / "python"))
    _per_core()
    _small()
    _large()
