"""The hydro kit: soundings a second on one core, and the errors of its estimators."""

import json
import math
import random
import resource
import statistics
import struct
from collections.abc import Callable
from pathlib import Path

from harness import SLOTS, compare, seconds, shell, show

# Version 5.8 at -O1 on the machine of docs/performance.md. No package registry has it, so it is not run here.
MB_SYSTEM_RAY_TRACING = 0.73
FORMATS = {"r2sonic": 6_000, "all": 3_000, "kmall": 1_500}
LINES = 4
BEAMS = 256
UNEVEN_FILES = 12
SEEDS = 40


def _processor_seconds(line: str) -> float:
    """Of the command and of every process that it has waited for."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    shell(line)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _rate(soundings: int, line: str, clock: Callable[[str], float]) -> Callable[[], float]:
    return lambda: soundings / clock(line) / 1e6


def speed() -> None:
    peer = {"MB-System, ray tracing alone (recorded)": lambda: MB_SYSTEM_RAY_TRACING}
    for name, pings in FORMATS.items():
        shell(f"oarsman hydro generate {name} --format {name} --lines {LINES} --pings {pings} 2>/dev/null")
        count = int(shell(alone := f"soundings {name}/line_*"))
        rows = {"oarsman": _rate(count, alone, _processor_seconds), "the target": lambda: 5.0, **peer}
        compare(f"From raw {name} through uncertainty, on one core", "million soundings/s", rows)
        corrections = f"--svp {name}/cast.svp --tide {name}/tide.tid --vessel {name}/vessel.toml"
        whole = f"oarsman hydro process {name}/line_* {corrections} --resolution 1 --out grid"
        rows = {
            "oarsman hydro process, on one core": _rate(count, f"{whole} -j 1", _processor_seconds),
            "the same with --method mean": _rate(count, f"{whole} -j 1 --method mean", _processor_seconds),
            f"CUBE with -j {SLOTS}, by the clock": _rate(count, whole, seconds),
            "the target": lambda: 1.5,
            **peer,
        }
        compare(f"From raw {name} through CUBE to a GeoTIFF", "million soundings/s", rows)
        shell(f"rm -r {name}")


def _write_uneven(path: Path, chance: random.Random) -> int:
    """100 MB of pings and snippets, with noise as their payload. Gives the number of pings."""
    noise, phases = chance.randbytes(1 << 16), [chance.uniform(0, math.tau) for _ in range(3)]
    data, pings = bytearray(b"\x7b".ljust(1024, b"\0")), 0
    while (along := len(data) / 1e8) < 1:
        trend = sum(math.sin(phase + rate * along) for phase, rate in zip(phases, (4, 9, 23), strict=True))
        gap = int(4000 * math.exp(0.055 * trend + chance.gauss(0, 0.18)))
        for kind, length in ((65, 2176), (107, 64), (66, max(gap - 2240, 64))):
            start = chance.randrange(1 << 15)
            data += struct.pack("<HB7xIH5B", 0xFACE, kind, length, 2024, 6, 1, 10, 0, 0)
            data += noise[start : start + length - 21]
        pings += 1
    path.write_bytes(data)
    return pings


def estimates() -> None:
    chance = random.Random(1)
    truth = {f"{n}.xtf": _write_uneven(Path(f"{n}.xtf"), chance) for n in range(UNEVEN_FILES)}
    files, means, deviations, read = " ".join(truth), {}, {}, {}
    for method in ("adaptive", "first", "fixed", "random"):
        seeds = range(SEEDS if method in ("adaptive", "random") else 1)
        text = "".join(
            shell(f"oarsman hydro estimate --json --method {method} --seed {n} {files}") for n in seeds
        )
        rows = [json.loads(line) for line in text.splitlines()]
        errors = [100 * (row["packets"] / truth[row["file"]] - 1) for row in rows]
        means[method], deviations[method] = statistics.mean(errors), statistics.stdev(errors)
        read[method] = max(100 * row["bytes_read"] / row["bytes"] for row in rows)
    show("Deviation of the estimate, on uneven files of 100 MB", "%", {**deviations, "the target": 1.7})
    show("Its mean error", "%", means, ratios=False)
    show("The most that was read of a file", "%", read, ratios=False)
    times: dict[str, Callable[[], float]] = {
        "oarsman hydro estimate": lambda: seconds(f"oarsman hydro estimate {files}") * 1e3,
        "with --exact": lambda: seconds(f"oarsman hydro estimate --exact {files}") * 1e3,
    }
    compare(f"{UNEVEN_FILES} such files, in the page cache", "ms", times)
    shell(f"rm {files}")


def both() -> None:
    speed()
    estimates()
