"""Function tasks through RabbitMQ, beside Celery on the same broker, which `.ci/services` starts."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from harness import ROOT, SLOTS, background, cluster, compare, shell, show

BENCH = ROOT / "bench"
RUST_TASKS = 10_000_000


def beside_celery() -> None:
    if not os.path.exists("/usr/lib/rabbitmq/bin/rabbitmq-server"):
        print("(RabbitMQ is not installed; see .ci/services)")
        return
    services = ROOT / ".ci" / "services"
    # Celery needs the stock consumer timeout, for the tasks that a worker holds.
    env = {**os.environ, "OARSMAN_RABBITMQ_TIMEOUT_MS": "1800000"}
    subprocess.run([services, "with", "rabbitmq", "--", sys.executable, __file__], check=True, env=env)


def _python(script: str, env: dict[str, str]) -> dict[str, float]:
    figures: dict[str, float] = json.loads(shell(f"'{sys.executable}' '{BENCH}'/{script}", env))
    return figures


def _rust_rate(env: dict[str, str]) -> float:
    return RUST_TASKS / float(shell(f"throughput {RUST_TASKS} --cluster", env))


def _measure() -> None:
    url = f"amqp://stranger:stranger-hush@{os.environ['OARSMAN_TEST_BROKER_HOSTS'].split(',')[0]}/oarsman"
    with cluster(SLOTS) as direct:
        os.environ["OARSMAN_BROKER"] = url
        with cluster(SLOTS) as brokered:
            rows: dict[str, Callable[[], float]] = {
                "through RabbitMQ": partial(_rust_rate, brokered),
                "over TLS": partial(_rust_rate, direct),
            }
            compare("Rust tasks that do nothing", "tasks/s", rows)
            samples = [_python("calls.py served overhead", brokered) for _ in range(3)]
    ours = {key: sorted(sample[key] for sample in samples)[1] for key in samples[0]}

    env = {**os.environ, "CELERY_BROKER_URL": url, "PYTHONPATH": str(BENCH)}
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    with background(
        sys.executable, "-m", "celery", "-A", "celery_calls", "worker", f"-c{SLOTS}", *quiet, env=env
    ):
        celery = _python("celery_calls.py", env)
    rates = {
        "oarsman": ours["map"],
        "oarsman, submit one at a time": ours["submit"],
        "Celery": celery["submit"],
    }
    show("Python calls through RabbitMQ", "calls/s", rates | {"Celery, in chunks of 1000": celery["chunks"]})
    show("One call's round trip", "ms", {"oarsman": ours["round_trip"], "Celery": celery["round_trip"]})


if __name__ == "__main__":
    _measure()
