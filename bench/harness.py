"""Timing, printing, and a cluster on loopback."""

import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RELEASE = ROOT / "target" / "release"
SLOTS = len(os.sched_getaffinity(0))
ROUNDS = 3


def shell(line: str, env: dict[str, str] | None = None) -> str:
    return subprocess.run(line, shell=True, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


def seconds(line: str, env: dict[str, str] | None = None) -> float:
    started = time.perf_counter()
    shell(line, env)
    return time.perf_counter() - started


def is_installed(program: str) -> bool:
    if not (found := shutil.which(program)):
        print(f"({program} is not installed)")
    return bool(found)


def compare(title: str, unit: str, rows: dict[str, Callable[[], float]], rounds: int = ROUNDS) -> None:
    """The rows take turns, so that a slow spell of the machine touches all. The first is oarsman's."""
    samples = [[measure() for measure in rows.values()] for _ in range(rounds)]
    show(title, unit, dict(zip(rows, map(statistics.median, zip(*samples, strict=True)), strict=True)))


def show(title: str, unit: str, figures: dict[str, float], ratios: bool = True) -> None:
    print(f"\n{title} ({unit})")
    ours = next(iter(figures.values()))
    for name, figure in figures.items():
        ratio = f"{ours / figure:10.3f}" if ratios and figure != ours else ""
        print(f"  {name:44}{figure:14,.{0 if figure >= 1000 else 3}f}{ratio}", flush=True)


@contextlib.contextmanager
def background(*command: str, env: dict[str, str] | None = None) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def cluster(*worker_slots: int) -> Iterator[dict[str, str]]:
    """Gives the environment of a client that reaches the head over TLS, as its workers do."""
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.ExitStack() as processes:
        env = {**os.environ, "OARSMAN_DIR": os.path.abspath(folder)}
        processes.enter_context(background("oarsman", "serve", "--listen", "127.0.0.1:0", env=env))
        while not Path(folder, "join.toml").exists():
            time.sleep(0.01)
        for slots in worker_slots:
            processes.enter_context(background("oarsman", "worker", "-j", str(slots), env=env))
        while shell("oarsman workers --json", env).count("\n") < len(worker_slots):
            time.sleep(0.01)
        yield {**env, "OARSMAN_CONNECT": os.path.abspath(f"{folder}/client.toml")}


def peak_mebibytes(*command: str, at_most: float = 600, every: float = 0.02) -> float:
    """The largest sum of proportional set sizes over oarsman's processes, sampled `every` so many seconds."""
    peak, started = 0.0, time.monotonic()
    with background(*command) as process:
        while process.poll() is None and time.monotonic() - started < at_most:
            peak = max(peak, sum(map(_resident, _same_program(process.pid))))
            time.sleep(every)
    return peak


def _same_program(root: int) -> list[int]:
    parents = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "exe").samefile(f"/proc/{root}/exe"):
                parents[int(entry.name)] = int((entry / "stat").read_text().rpartition(")")[2].split()[1])
    family = [root]
    for member in family:
        family.extend(pid for pid, parent in parents.items() if parent == member and not _is_starting(pid))
    return family


def _is_starting(pid: int) -> bool:
    """A task shares its worker's memory, and keeps its thread's name, until it has called exec."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text() == "slot\n"
    return True


def _resident(pid: int) -> float:
    with contextlib.suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]) / 1024
    return 0
