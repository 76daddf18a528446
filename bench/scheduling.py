"""A skewed batch beside xargs and GNU parallel, and two policies on a throttled source."""

import contextlib
import json
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import tomllib
from harness import ROOT, cluster, compare, is_installed, seconds, shell, show

SKEWED = [0.5] * 56 + [4.0] * 4
SKEWED_SLOTS = 8
THROTTLED = ROOT / "examples" / "scenarios" / "throttled.toml"


def both() -> None:
    _skewed()
    _throttled()


def _skewed() -> None:
    Path("skewed.csv").write_text("task,time\n" + "".join(f"{n},{it}\n" for n, it in enumerate(SKEWED)))
    Path("skewed.txt").write_text("".join(f"{it}\n" for it in SKEWED))

    def run(state: str, options: str = "") -> float:
        call = f"oarsman run -q -j{SKEWED_SLOTS} --table skewed.csv {options} sleep {{time}}"
        return seconds(f"OARSMAN_DIR=$PWD/{state} {call}")

    # One round, since only one run can be the first.
    rows: dict[str, Callable[[], float]] = {
        "oarsman run, with a cost column": partial(run, "costed", "--cost col:time"),
        "oarsman run, no hint, first run": partial(run, "unhinted"),
        "oarsman run, no hint, second run": partial(run, "unhinted"),
        "the bound": lambda: sum(SKEWED) / SKEWED_SLOTS,
        "xargs": partial(seconds, f"xargs -P{SKEWED_SLOTS} -n1 sleep < skewed.txt"),
    }
    if is_installed("parallel"):
        rows["GNU parallel"] = partial(seconds, f"parallel -j{SKEWED_SLOTS} sleep < skewed.txt")
    compare(f"56 tasks of 0.5 s, then 4 of 4 s, on {SKEWED_SLOTS} slots", "s", rows, rounds=1)


@contextlib.contextmanager
def _source(bandwidth: float) -> Iterator[int]:
    """Serves one reader at a time, in the order of arrival, and gives its port. A reader names its bytes."""

    class Reader(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            time.sleep(float(self.rfile.readline()) / bandwidth)
            self.wfile.write(b"\n")

    class Source(socketserver.TCPServer):
        request_queue_size = 128

    with Source(("127.0.0.1", 0), Reader) as source:
        threading.Thread(target=source.serve_forever).start()
        try:
            yield source.server_address[1]
        finally:
            source.shutdown()


def _bytes(size: str) -> float:
    size = size.removesuffix("/s")
    return float(size[:-1]) * (1 << 10 * " KMG".index(size[-1]))


def _real(policy: str, is_stated: bool) -> float:
    """Plays the scenario with tasks that wait for the source, and then sleep in place of computing."""
    scenario = tomllib.loads(THROTTLED.read_text())
    [storage] = scenario["storage"]
    slots = [group["cpus"] for group in scenario["workers"] for _ in range(group["count"])]
    with _source(_bytes(storage["bandwidth"])) as port, cluster(*slots) as env:
        lines = []
        for job in scenario["job"]:
            read = f"exec 3<>/dev/tcp/127.0.0.1/{port}; echo {_bytes(job['reads'])} >&3; read <&3"
            keys = {
                "command": f"{read}; sleep {{}}",
                "shell": "bash",
                # As in the simulator, the head is told only that the tasks cost the same.
                "inputs": [float(job["time"].removesuffix("s"))] * job["tasks"],
                "cost": "col:1",
                "policy": policy,
                "storage": f"source={storage['bandwidth']}" if is_stated else "source",
                "reads": job["reads"],
            }
            lines += ["[[job]]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
        Path("jobs.toml").write_text("\n".join(lines))
        return seconds("oarsman submit -q --wait --file jobs.toml", env)


def _simulated(policy: str, is_stated: bool) -> float:
    measured = f"[[storage]]\nmeasured = {json.dumps(not is_stated)}"
    Path("scenario.toml").write_text(THROTTLED.read_text().replace("[[storage]]", measured))
    trials = map(json.loads, shell("oarsman simulate --json --no-plots scenario.toml").splitlines())
    return next(float(trial["seconds"]) for trial in trials if trial["policy"] == policy)


def _throttled() -> None:
    cases = {
        "cr, stated bandwidth": ("cr", True),
        "cr, measured bandwidth": ("cr", False),
        "ljf": ("ljf", True),
    }
    figures = {
        f"{name}, {kind}": play(*case)
        for name, case in cases.items()
        for kind, play in (("real", _real), ("simulated", _simulated))
    }
    show("A heavy and a light job on a source that serves one reader at a time", "s", figures)
