"""A ledger in PostgreSQL beside one in SQLite, and takeovers under load. `.ci/services` starts the server."""

import contextlib
import glob
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

from harness import ROOT, SLOTS, background, cluster, compare, seconds, shell, show

TASKS = 10_000_000
COMMANDS = 3000


def beside_sqlite() -> None:
    if not glob.glob("/usr/lib/postgresql/*/bin/postgres"):
        print("(PostgreSQL is not installed; see .ci/services)")
        return
    services = ROOT / ".ci" / "services"
    subprocess.run([services, "with", "postgres", "--", sys.executable, __file__], check=True)


def _tool(line: str) -> str:
    return shell(f"$OARSMAN_TEST_POSTGRES/{line}")


def _database(name: str, *ports: int) -> str:
    _tool(f"sql {ports[0]} postgres 'CREATE DATABASE {name} OWNER ann'")
    return f"postgres://ann:hush-hush@{','.join(f'127.0.0.1:{port}' for port in ports)}/{name}"


@contextlib.contextmanager
def _cluster_on(ledger: str) -> Iterator[dict[str, str]]:
    os.environ["OARSMAN_LEDGER"] = ledger
    with cluster(SLOTS) as env:
        del os.environ["OARSMAN_LEDGER"]
        yield env


def _task_rate(env: dict[str, str]) -> float:
    return TASKS / float(shell(f"throughput {TASKS} --cluster", env))


def _command_rate(env: dict[str, str]) -> float:
    return COMMANDS / seconds(f"oarsman submit --wait -q --range 1..{COMMANDS} /bin/echo", env)


def _wait_until(holds: Callable[[], object]) -> float:
    started = time.monotonic()
    while not holds():
        if time.monotonic() - started > 60:
            sys.exit("gave up waiting")
        time.sleep(0.01)
    return time.monotonic() - started


@contextlib.contextmanager
def _map_under_way(env: dict[str, str]) -> Iterator[None]:
    """The program fails unless each value comes once and in order."""
    with background("throughput", "40000", "100", "--cluster", env=env) as load:
        _wait_until(lambda: '"running"' in shell("oarsman jobs --json", env))
        time.sleep(0.5)
        if load.poll() is not None:
            sys.exit("the map ended too soon")
        yield
        if load.wait(60):
            sys.exit("the map failed")


def _takeover(fault: signal.Signals) -> float:
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.ExitStack() as processes:
        ledger = _database(fault.name.lower(), 5432)
        env = {**os.environ, "OARSMAN_DIR": os.path.abspath(folder), "OARSMAN_LEDGER": ledger}
        serve = ["oarsman", "serve", "--listen", "127.0.0.1:0"]
        leader = processes.enter_context(background(*serve, env=env))
        processes.callback(leader.kill)
        _wait_until(lambda: os.path.exists(f"{folder}/join.toml"))
        standby = processes.enter_context(subprocess.Popen(serve, env=env, stderr=subprocess.PIPE, text=True))
        processes.callback(standby.terminate)
        log = standby.stderr or ()
        next(line for line in log if "standing by" in line)
        processes.enter_context(background("oarsman", "worker", "-j", str(SLOTS), env=env))
        with _map_under_way(env):
            leader.send_signal(fault)
            return _wait_until(lambda: next(line for line in log if "listening on" in line))


def _measure() -> None:
    _tool("server new 5433")
    _tool("server replica 5434 5433")
    _tool("sql 5433 postgres \"ALTER SYSTEM SET synchronous_standby_names = 'replica'\"")
    _tool("server ctl 5433 reload")
    with (
        _cluster_on(_database("alone", 5432)) as alone,
        _cluster_on(_database("replicated", 5433, 5434)) as replicated,
        cluster(SLOTS) as sqlite,
    ):
        ledgers = {"PostgreSQL": alone, "with a synchronous standby": replicated, "SQLite": sqlite}
        for title, rate in (
            ("Rust tasks that do nothing", _task_rate),
            ("Commands that print", _command_rate),
        ):
            compare(title, "tasks/s", {name: partial(rate, env) for name, env in ledgers.items()})
        with _map_under_way(replicated):
            _tool("server ctl 5433 stop -m immediate")
            _tool("server ctl 5434 promote")
            promotion = seconds("oarsman submit --once true", replicated)
    figures = {
        "a standby leads after kill -9": _takeover(signal.SIGKILL),
        "a standby leads after a freeze": _takeover(signal.SIGSTOP),
        "a job is taken after a promotion": promotion,
    }
    show("Faults in the middle of a map", "s", figures, ratios=False)


if __name__ == "__main__":
    _measure()
