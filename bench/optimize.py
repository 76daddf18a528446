"""Searches: tours against CP-SAT, flow shops against the plain loop, and a cluster that loses its parts."""

import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import RELEASE, SLOTS, background, shell, show

BESIDE_CP_SAT = ["att48.tsp", "eil51.tsp", "st70.tsp", "kroA100.tsp", "ry48p.atsp", "ft53.atsp", "ftv70.atsp"]
EXCEPTIONS = ["pr76.tsp", "p43.atsp", "ftv170.atsp"]


class Instances:
    def __init__(self, folder: Path) -> None:
        rows = [line.split("\t") for line in (folder / "optima.tsv").read_text().splitlines()[1:]]
        self.paths = {Path(row[0]).name: folder / row[0] for row in rows}
        self.sizes = {Path(row[0]).name: row[1] for row in rows}
        self.optima = {Path(row[0]).name: int(row[3]) for row in rows}

    def command(self, name: str, *options: str) -> list[str]:
        kind = "flowshop" if name.endswith(".txt") else "tsp"
        return ["oarsman", "optimize", kind, str(self.paths[name]), "--json", "-q", *options]

    def solve(self, name: str, *options: str) -> dict[str, Any]:
        """With the time of the whole process, from a cold start."""
        started = time.perf_counter()
        output = subprocess.run(self.command(name, *options), check=True, stdout=subprocess.PIPE).stdout
        answer: dict[str, Any] = {**json.loads(output), "seconds": time.perf_counter() - started}
        assert answer["cost"] == self.optima[name] or not answer["proved"], name
        return answer


def cp_sat(path: Path) -> tuple[int, float]:
    """The optimum, and the time of the solver alone."""
    from ortools.sat.python import cp_model

    costs = [list(map(int, row.split())) for row in shell(f"plain_search --matrix {path}").splitlines()]
    model = cp_model.CpModel()
    cities = range(len(costs))
    arcs = [(a, b, model.new_bool_var("")) for a in cities for b in cities if a != b]
    model.add_circuit(arcs)
    model.minimize(sum(costs[a][b] * is_used for a, b, is_used in arcs))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = SLOTS
    solver.parameters.subsolvers.append("max_lp")
    assert solver.solve(model) == cp_model.OPTIMAL
    return round(solver.objective_value), solver.wall_time


def tours(instances: Instances) -> None:
    names = [name for name in instances.paths if name.endswith("tsp") and name not in EXCEPTIONS]
    times = {}
    for title, suffix, most in [("symmetric", ".tsp", 130), ("asymmetric", ".atsp", 500)]:
        group = [name for name in names if name.endswith(suffix) and int(instances.sizes[name]) <= most]
        times.update({name: instances.solve(name)["seconds"] for name in group})
        small = [name for name in group if int(instances.sizes[name]) <= 60]
        slowest = {
            f"up to {size} cities": max(of, key=times.__getitem__)
            for size, of in [(60, small), (most, group)]
        }
        show(
            f"The slowest {title} tour",
            "s",
            {f"{of}: {name}": times[name] for of, name in slowest.items()},
            False,
        )
    theirs = {}
    for name in BESIDE_CP_SAT:
        cost, theirs[name] = cp_sat(instances.paths[name])
        assert cost == instances.optima[name], name
        show(name, "s", {"oarsman": times[name], "CP-SAT": theirs[name]})
    means = [statistics.geometric_mean(of[name] for name in BESIDE_CP_SAT) for of in (times, theirs)]
    show("Their geometric mean", "s", dict(zip(["oarsman", "CP-SAT"], means, strict=True)))
    for name in EXCEPTIONS:
        answer = instances.solve(name, "--time-limit", "2")
        print(f"  {name}: {answer['cost']} (optimum {instances.optima[name]}), ", end="")
        print(f"bound {answer['bound']} after {answer['seconds']:.1f} s")


def flow_shops(instances: Instances) -> None:
    small = [name for name, size in instances.sizes.items() if size in ("20x5", "20x10")]
    total = sum(instances.solve(name)["seconds"] for name in small)
    show("Flow shops of 20 jobs on 5 and 10 machines", "s", {f"all {len(small)}": total}, False)
    name = "ta024.txt"
    bound = ["--upper-bound", str(instances.optima[name])]
    *_, nodes, plain = shell(f"plain_search {' '.join(bound)} {instances.paths[name]}").split()
    one, both = (instances.solve(name, *bound, "-j", slots) for slots in "12")
    assert one["nodes"] == both["nodes"] == int(nodes)
    figures = {"oarsman -j 1": one["seconds"], "a plain loop": float(plain), "oarsman -j 2": both["seconds"]}
    show(f"{name}, {int(nodes):,} nodes", "s", figures)
    show("On one core", "million nodes/s", {"oarsman": one["nodes"] / one["seconds"] / 1e6}, False)


class RunnerTime(dict[str, float]):
    """The seconds of CPU that each runner of this binary had had when it was last seen."""

    def sample(self) -> None:
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (entry / "exe").samefile(RELEASE / "oarsman") and b"--runner" in (
                    entry / "cmdline"
                ).read_bytes():
                    self[entry.name] = int((entry / "schedstat").read_text().split()[0]) / 1e9

    def follow(self, caller: subprocess.Popen[bytes], seconds: float = math.inf) -> None:
        ends = time.monotonic() + seconds
        while caller.poll() is None and time.monotonic() < ends:
            time.sleep(0.05)
            self.sample()


def faults(instances: Instances, name: str = "ta027.txt", pause: float = 1.5) -> None:
    """The ledger counts each node once, so what was repeated shows only in the runners' time."""
    command = instances.command(name, "--upper-bound", str(instances.optima[name]))
    calm, troubled = RunnerTime(), RunnerTime()
    with subprocess.Popen([*command, "-j", "2"], stdout=subprocess.PIPE) as caller:
        calm.follow(caller)
        expected = json.loads(caller.communicate()[0])
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.ExitStack() as processes:
        env = {**os.environ, "OARSMAN_DIR": os.path.abspath(folder)}

        def start(*arguments: str) -> subprocess.Popen[bytes]:
            return processes.enter_context(background("oarsman", *arguments, env=env))

        head = start("serve", "--listen", "127.0.0.1:0")
        while not Path(folder, "relay.key").exists() or not Path(folder, "join.toml").exists():
            time.sleep(0.01)
        relay = start("worker", "--relay", "-j", "0", "--listen", "127.0.0.1:0", "--name", "relay")
        workers = [start("worker", "-j", "1", "--name", f"w{number}") for number in range(2)]
        while shell("oarsman workers --json", env).count('"parent":"relay"') < 2:
            time.sleep(0.01)
        caller = processes.enter_context(
            subprocess.Popen([*command, "--cluster"], env=env, stdout=subprocess.PIPE)
        )
        for number, victim in enumerate([workers[0], relay, head, workers[1]], 2):
            troubled.follow(caller, pause)
            assert caller.poll() is None, "the search ended before the last fault"
            victim.kill()
            if victim is head:
                time.sleep(1)
                start("serve", "--listen", "127.0.0.1:0")
            elif victim is not relay:
                start("worker", "-j", "1", "--name", f"w{number}")
        troubled.follow(caller)
        answer = json.loads(caller.communicate()[0])
    assert (answer["cost"], answer["proved"], answer["nodes"]) == (
        instances.optima[name],
        True,
        expected["nodes"],
    )
    figures = {
        "two workers, a relay and the head killed": sum(troubled.values()),
        "undisturbed": sum(calm.values()),
    }
    show(f"{name}, {answer['nodes']:,} nodes both times", "s of CPU in runners", figures)


def all_of_it() -> None:
    if not (folder := os.environ.get("OARSMAN_REFERENCE_DATA")):
        print("(optimize needs OARSMAN_REFERENCE_DATA)", file=sys.stderr)
        return
    instances = Instances(Path(folder, "optimize"))
    for group in (tours, flow_shops, faults):
        group(instances)
