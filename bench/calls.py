"""`calls.py ENGINE overhead|balance` measures one engine in a fresh interpreter, and prints JSON."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

SLOTS = len(os.sched_getaffinity(0))


def noop(value: int) -> int:
    return value


def spin(seconds: float) -> None:
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass


class RayPool:
    def __init__(self) -> None:
        import ray

        ray.init(num_cpus=SLOTS, include_dashboard=False, _node_ip_address="127.0.0.1", logging_level="ERROR")
        self.get, self.remote, self.shutdown = ray.get, ray.remote(noop).remote, ray.shutdown


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def open_pool(engine: str) -> Any:
    if engine == "ray":
        return RayPool()
    if engine == "dask":
        from distributed import Client

        return Client(n_workers=SLOTS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    if engine == "pool":
        from concurrent.futures import ProcessPoolExecutor

        return ProcessPoolExecutor(SLOTS)
    import oarsman

    return oarsman.Executor.connect() if engine == "served" else oarsman.Executor(SLOTS)


def overhead(engine: str) -> dict[str, float]:
    started = time.perf_counter()
    pool = open_pool(engine)

    def submit_all(count: int) -> list[int]:
        if engine == "ray":
            return list(pool.get([pool.remote(it) for it in range(count)]))
        if engine == "dask":
            return list(pool.gather([pool.submit(noop, it, pure=False) for it in range(count)]))
        return [future.result() for future in [pool.submit(noop, it) for it in range(count)]]

    def map_all(count: int, **options: int) -> list[int]:
        if engine == "dask":
            return list(pool.gather(pool.map(noop, range(count), pure=False)))
        return submit_all(count) if engine == "ray" else list(pool.map(noop, range(count), **options))

    def rate(work: Callable[..., list[int]], count: int, **options: int) -> float:
        values: list[list[int]] = []
        seconds = timed(lambda: values.append(work(count, **options)))
        assert values[0] == list(range(count))
        return count / seconds

    submit_all(1)
    figures = {"first_result": time.perf_counter() - started}
    submit_all(200)
    few = {"ray": 10_000, "dask": 3_000, "pool": 20_000}
    figures["round_trip"] = sorted(timed(lambda: submit_all(1)) for _ in range(301))[150] * 1e3
    figures["map"] = rate(map_all, few.get(engine, 1_000_000))
    figures["submit"] = rate(submit_all, few.get(engine, 20_000))
    if engine == "pool":
        figures["tuned_map"] = max(
            rate(map_all, 1_000_000, chunksize=size) for size in (2_000, 10_000, 50_000)
        )
    pool.shutdown()
    return figures


def balance(engine: str) -> dict[str, float]:
    skewed = [10e-6] * 100_000 + [0.1] * 40
    with open_pool(engine) as pool:
        list(pool.map(spin, [0.05] * SLOTS))
        return {
            "busy": 100 * 50_000 * 100e-6 / SLOTS / timed(lambda: list(pool.map(spin, [100e-6] * 50_000))),
            "skewed": timed(
                lambda: list(pool.map(spin, skewed, **({"chunksize": 1000} if engine == "pool" else {})))
            ),
            "skewed_bound": sum(skewed) / SLOTS,
        }


if __name__ == "__main__":
    result = {"overhead": overhead, "balance": balance}[sys.argv[2]](sys.argv[1])
    import json

    print(json.dumps(result))
