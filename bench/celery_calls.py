"""Celery's side of the group `broker`: the worker's module, and as a script the client, which prints JSON."""

import json
import statistics

from calls import noop, timed
from celery import Celery

CALLS, CHUNK, CHUNKS = 2000, 1000, 20

# Its fastest settings that still return results: nothing goes to disk, and a worker holds many tasks.
app = Celery("celery_calls", backend="rpc://")
app.conf.update(worker_prefetch_multiplier=64, task_default_delivery_mode="transient")
task = app.task(name="noop")(noop)


def one_by_one() -> None:
    pending = [task.delay(value) for value in range(CALLS)]
    assert [result.get(timeout=60) for result in pending] == list(range(CALLS))


def in_chunks() -> None:
    pending = [task.map(range(start, start + CHUNK)).delay() for start in range(0, CHUNK * CHUNKS, CHUNK)]
    assert sum(len(result.get(timeout=60)) for result in pending) == CHUNK * CHUNKS


if __name__ == "__main__":
    task.delay(0).get(timeout=60)
    trips = [timed(lambda: task.delay(0).get(timeout=60)) for _ in range(200)]
    rates = {"submit": CALLS / timed(one_by_one), "chunks": CHUNK * CHUNKS / timed(in_chunks)}
    print(json.dumps(rates | {"round_trip": statistics.median(trips) * 1000}))
