"""What a relay costs, and how soon a group is at work again without it."""

import contextlib
import json
import os
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import SLOTS, background, cluster, compare, seconds, shell, show

CALLS = 10_000_000
COMMANDS = 5_000


def _parents(env: dict[str, str]) -> dict[str, str]:
    workers = map(json.loads, shell("oarsman workers --json", env).splitlines())
    return {it["name"]: it["parent"] for it in workers if it["state"] in ("idle", "busy")}


def _await_parents(env: dict[str, str], parents: dict[str, str]) -> None:
    while _parents(env) != parents:
        time.sleep(0.02)


@contextlib.contextmanager
def _group(*names: str, slots: int) -> Iterator[tuple[dict[str, str], int]]:
    """Also gives the id of the process that holds the relay."""
    with cluster() as env, contextlib.ExitStack() as processes:
        relay = processes.enter_context(
            background("oarsman", "worker", "--relay", "-j0", "--name=r", env=env)
        )
        for name in names:
            processes.enter_context(background("oarsman", "worker", f"-j{slots}", f"--name={name}", env=env))
        _await_parents(env, {"r": "head"} | dict.fromkeys(names, "r"))
        yield env, int(Path(f"/proc/{relay.pid}/task/{relay.pid}/children").read_text())


def _mending(fault: signal.Signals) -> float:
    with _group("a", "b", slots=1) as (env, relay):
        shell("oarsman submit --range 1..100000 ': {}; sleep 0.05'", env)
        time.sleep(1)
        started = time.perf_counter()
        os.kill(relay, fault)
        _await_parents(env, {"a": "head", "b": "a"})
        elapsed = time.perf_counter() - started
        with contextlib.suppress(ProcessLookupError):
            os.kill(relay, signal.SIGCONT)
        return elapsed


def all_of_it() -> None:
    with cluster(SLOTS) as direct, _group("a", slots=SLOTS) as (relayed, _):
        routes = {"through a relay": relayed, "from the head": direct}
        for title, count, line in [
            ("No-op Rust tasks", CALLS, f"throughput {CALLS} --cluster"),
            ("/bin/true", COMMANDS, f"oarsman submit -q --wait --range 1..{COMMANDS} /bin/true"),
        ]:
            compare(title, "tasks/s", {name: _rate(count, line, env) for name, env in routes.items()})
    faults = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}
    show(
        "Until a lost relay has a successor", "s", {name: _mending(it) for name, it in faults.items()}, False
    )


def _rate(count: int, line: str, env: dict[str, str]) -> Callable[[], float]:
    return lambda: count / seconds(line, env)
