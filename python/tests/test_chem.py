import json
import multiprocessing
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oarsman import chem
from oarsman._bridge import find_program

AIR = "1:O2,3.73:N2,0.0444:Ar,0.00181:CO2"
PRODUCTS = "CO2 CO O2 N2 O3 NO N2O NO2 O N Ar C"


@pytest.fixture(autouse=True)
def no_helper_outlives_a_test(box):
    yield
    chem._end_helpers()


def carbon_dioxide(temperature):
    return float(chem.solve(temperature, 101.325, "1:CO2", ["CO2", "CO", "O2"])["CO2"])


def test_one_cell_gives_what_the_command_gives():
    result = chem.solve(300, 101.325, "1:CH4,2:O2,7.52:N2", mode="hp")
    command = "chem solve -T 300 --mode hp --reactants 1:CH4,2:O2,7.52:N2 --json"
    printed = json.loads(subprocess.check_output([find_program(), *command.split()]))
    assert result.temperature == printed["temperature"] == pytest.approx(2224.86, abs=0.01)
    assert dict(zip(result.species, result.mole_fractions, strict=True)) == printed["mole_fractions"]


def test_arrays_broadcast():
    fuel, pressure = np.array([0.5, 1, 1.5]), np.array([[100], [1000]], dtype=np.int32)
    result = chem.solve(300, pressure, {"CH4": fuel, "O2": 2, "N2": 7.52}, mode="hp", species="CO H2O")
    assert (result.species, result.mole_fractions.shape) == (("CO", "H2O"), (2, 3, 2))
    assert result["CO"][1, 2] == chem.solve(300, 1000, "1.5:CH4,2:O2,7.52:N2", mode="hp")["CO"]
    assert chem.solve([], 100, AIR, PRODUCTS).mole_fractions.shape == (0, 12)


def test_shares_change_nothing_and_the_command_s_npy_is_the_same(tmp_path):
    temperature = np.random.default_rng(1).uniform(300, 6000, 20_000)
    whole, shared = (chem.solve(temperature, 100, AIR, PRODUCTS, jobs=jobs) for jobs in (1, 2))
    np.savetxt("cells.csv", temperature, header="T_K", comments="")
    command = [
        "chem",
        "field",
        "cells.csv",
        "-P100",
        "--reactants",
        AIR,
        "--products",
        PRODUCTS,
        "-o",
        "out.npy",
    ]
    subprocess.run([find_program(), *command], check=True)
    records = np.load("out.npy")
    assert records.dtype.names == ("T_K", "P_kPa", "T_out_K", *whole.species)
    assert np.array_equal(whole.mole_fractions, shared.mole_fractions)
    assert np.array_equal(records["NO"], whole["NO"])


def test_a_bad_cell_fails_alone():
    with pytest.warns(RuntimeWarning, match=r"2 of the cells failed, first \(0, 1\)"):
        result = chem.solve([[3000, 50], [np.nan, 3000]], 101.325, "1:CO2", "CO2 CO O2")
    assert list(result.failures) == [(0, 1), (1, 0)]
    assert np.array_equal(np.isnan(result["CO"]), [[False, True], [True, False]])


def test_a_wrong_call_raises_and_the_next_one_works():
    with pytest.raises(chem.ChemError, match="did you mean `CO2`"):
        chem.solve([3000], 100, "1:co2")
    with pytest.raises(chem.ChemError, match="outside the data"):
        carbon_dioxide(50)
    assert carbon_dioxide(3000) == pytest.approx(0.46184, abs=1e-5)


def test_threads_forks_and_a_dead_helper_get_their_own_answers():
    temperatures = range(2000, 4000, 50)
    expected = list(map(carbon_dioxide, temperatures))
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert processes.map(carbon_dioxide, temperatures) == expected
    chem._idle[-1]._process.kill()
    chem._idle[-1]._process.wait()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(carbon_dioxide, temperatures)) == expected


def test_the_cluster_gives_the_same(cluster):
    cluster.worker("a", slots=1)
    temperature = np.linspace(300, 6000, 6000)
    here, there = (chem.solve(temperature, 100, AIR, PRODUCTS, cluster=it) for it in (False, True))
    assert np.array_equal(here.mole_fractions, there.mole_fractions)
