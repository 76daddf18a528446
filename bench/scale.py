"""A head with very many tasks, jobs and workers."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import SLOTS, background, seconds, shell, show

JOBS = 100_000
WORKERS = 200


class Head:
    def __init__(self, folder: str) -> None:
        self.env = {**os.environ, "OARSMAN_DIR": os.path.abspath(folder)}
        self.start()

    def start(self) -> float:
        """Returns the seconds until it answers a client."""
        started = time.perf_counter()
        command = ["oarsman", "serve", "--listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE, text=True)
        assert self.process.stderr and "listening" in self.process.stderr.readline()
        self.process.stderr.close()
        shell("oarsman workers", self.env)
        return time.perf_counter() - started

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def restart(self) -> float:
        self.kill()
        return self.start()

    def peak_mebibytes(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@contextlib.contextmanager
def _head() -> Iterator[Head]:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        head = Head(folder)
        try:
            yield head
        finally:
            head.kill()


def _queued(head: Head, submit: str) -> dict[str, float]:
    return {
        "submit, s": seconds(submit, head.env),
        "head's peak, MiB": head.peak_mebibytes(),
        "restart, s": head.restart(),
    }


def million_tasks() -> None:
    shell("seq -f 'data/survey/line_%07.0f.xtf' 1000000 > million.txt")
    with _head() as head:
        show(
            "A million listed tasks",
            "queued",
            _queued(head, "oarsman submit --from million.txt true"),
            ratios=False,
        )


def graph() -> None:
    with open("graph.toml", "w") as file:
        for job in range(JOBS):
            parents = [f"j{it}" for it in {(job - 1) // 2, job - 50 if job > 200 else -1} if it >= 0]
            file.write(f'[[job]]\nname = "j{job}"\ncommand = "true"\nafter = {json.dumps(parents)}\n')
    with _head() as head:
        figures = _queued(head, "oarsman submit --file graph.toml")
        with background("oarsman", "worker", "-j", str(2 * SLOTS), env=head.env):
            for quarter in range(1, 5):
                figures[f"quarter {quarter}, jobs/s"] = (
                    JOBS / 4 / seconds(f"oarsman wait -q {JOBS * quarter // 4}", head.env)
                )
    show(f"{JOBS:,} one-task jobs in a graph", "each waits for two", figures, ratios=False)


def many_workers() -> None:
    with _head() as head, contextlib.ExitStack() as workers:
        for number in range(WORKERS):
            workers.enter_context(background("oarsman", "worker", "-j1", f"--name=w{number}", env=head.env))
        shell(f"oarsman submit --range 1..{WORKERS * 5} ': {{}}; echo >> starts; sleep 4'", head.env)
        time.sleep(6)
        head.restart()
        shell("oarsman wait -q", head.env)
        figures: dict[str, float] = {
            "tasks started twice": len(Path("starts").read_text()) - WORKERS * 5,
            "workers missing at the end": WORKERS - shell("oarsman workers --json", head.env).count('"idle"'),
        }
    show(f"{WORKERS} workers, with the head killed midway", "counts", figures, ratios=False)


def all_of_it() -> None:
    million_tasks()
    graph()
    many_workers()
