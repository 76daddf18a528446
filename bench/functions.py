"""Function tasks beside ProcessPoolExecutor, Dask and Ray."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from harness import ROOT, SLOTS, cluster, compare, peak_mebibytes, shell, show

ENGINES = {"oarsman": "oarsman", "pool": "ProcessPoolExecutor", "ray": "Ray", "dask": "Dask"}


def _measure(engine: str, what: str, env: dict[str, str] | None = None) -> dict[str, float]:
    figures: dict[str, float] = json.loads(
        shell(f"'{sys.executable}' '{ROOT}/bench/calls.py' {engine} {what}", env)
    )
    return figures


def _medians(engine: str, what: str, rounds: int, env: dict[str, str] | None = None) -> dict[str, float]:
    samples = [_measure(engine, what, env) for _ in range(rounds)]
    return {key: statistics.median(sample[key] for sample in samples) for key in samples[0]}


def python_calls() -> None:
    figures = {
        name: _medians(engine, "overhead", 1 if engine in ("ray", "dask") else 5)
        for engine, name in ENGINES.items()
    }
    with cluster(SLOTS) as served:
        figures["oarsman, one worker over TLS"] = _medians("served", "overhead", 3, served)
    tuned = {"ProcessPoolExecutor, best chunk size": figures["ProcessPoolExecutor"]["tuned_map"]}
    for key, title, unit in (
        ("map", "map of a no-op", "calls/s"),
        ("submit", "submit, one at a time", "calls/s"),
        ("round_trip", "One call's round trip", "ms"),
        ("first_result", "Import to first result", "s"),
    ):
        show(title, unit, {name: own[key] for name, own in figures.items()} | (tuned if key == "map" else {}))


def balance() -> None:
    ours, pool = _medians("oarsman", "balance", 3), _medians("pool", "balance", 1)
    show(
        "Share of the cores in 100 µs calls",
        "%",
        {"oarsman": ours["busy"], "ProcessPoolExecutor": pool["busy"]},
    )
    figures = {"oarsman": ours["skewed"], "all work spread evenly, no overhead": ours["skewed_bound"]}
    show(
        "A map whose last calls are 10,000 times slower",
        "s",
        figures | {"ProcessPoolExecutor, chunks of 1000": pool["skewed"]},
    )


def _rust_rate(count: int, arguments: str = "", env: dict[str, str] | None = None) -> float:
    return count / float(shell(f"throughput {count} {arguments}", env))


def rust_calls() -> None:
    with cluster(SLOTS) as served:
        rows: dict[str, Callable[[], float]] = {
            "local": partial(_rust_rate, 20_000_000),
            "one worker over TLS": partial(_rust_rate, 20_000_000, "--cluster", served),
        }
        compare("Rust tasks that do nothing", "tasks/s", rows)
    compare(
        "Share of the cores in 100 µs Rust tasks",
        "%",
        {"local": lambda: _rust_rate(50_000, "100") / SLOTS / 100},
    )
    figures = {}
    for count in (10_000_000, 100_000_000):
        started = time.monotonic()
        peak = peak_mebibytes("throughput", str(count))
        figures[f"{count:,} tasks, in {time.monotonic() - started:.1f} s"] = peak
    show("Memory of all processes of a Rust map", "MiB", figures, ratios=False)
