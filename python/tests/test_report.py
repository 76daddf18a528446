"""`oarsman report` on function jobs, whose results cover many tasks each."""

import json
from itertools import pairwise

import oarsman
from support import await_held, hold, release, until


def test_each_task_of_a_bundle_counts_once(box, any_pool, tmp_path):
    job = any_pool.start("many", abs, range(200_000))
    job.wait()
    figures = json.loads(box.oarsman("report", job.id, "--json", "--timeline", "trace.json"))
    assert figures["succeeded"] == sum(it["tasks"] for it in figures["histogram"]) == 200_000
    assert figures["slots"] <= 2 and not figures["is_partial"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = sorted((it["tid"], it["ts"], it["ts"] + it["dur"]) for it in events if it["ph"] == "X")
    assert 0 < len(slices) < 200_000
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in pairwise(slices))


def test_a_served_map_is_reported_while_it_runs(box, cluster):
    cluster.worker("a")
    with oarsman.Executor.connect() as pool:
        future = pool.submit(hold)
        await_held()
        until(lambda: json.loads(box.oarsman("report", "1", "--json"))["slots"] == 1)
        release()
        assert future.result() is None
