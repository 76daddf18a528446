"""The web service while a job of ten million tasks keeps every slot busy. It needs wrk."""

import contextlib
import functools
import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import SLOTS, background, compare, is_installed, shell, show

TASKS = 10_000_000
WINDOW = 4
MIXTURES = {
    "CO2, 3 products": {"temperature": 3000, "reactants": "1:CO2", "products": "CO2 CO O2"},
    "CH4 and air, 11 products": {
        "temperature": 2500,
        "reactants": "1:CH4,2:O2,7.52:N2",
        "products": "CH4 O2 N2 CO2 H2O CO H2 OH H O NO",
    },
}
# What the dashboard's first page and a job's page ask for each second.
DASHBOARD = ["jobs?active=true&limit=50", "jobs?limit=25", "activity?after={now}"]
JOB_PAGE = ["jobs/1", "jobs/1/tasks?limit=20", "jobs/1/tasks?state=failed&output=true&limit=5"]
CALLS = [
    *DASHBOARD[:2],
    *JOB_PAGE,
    "jobs/1/tasks?from=9000000&limit=1000",
    "jobs/1/tasks?state=failed",
    "workers",
]


class Service:
    def __init__(self, host: str, token: str) -> None:
        self.host, self.token = host, token

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        with contextlib.closing(http.client.HTTPConnection(self.host)) as link:
            method, text = ("POST", json.dumps(body)) if body is not None else ("GET", None)
            link.request(method, f"/api/v1/{path}", text, {"Authorization": f"Bearer {self.token}"})
            response = link.getresponse()
            assert response.status // 100 == 2, response.read()
            return json.load(response)

    def load(self, mixture: dict[str, Any]) -> tuple[float, float]:
        """Calls a second, and their 99th percentile in milliseconds."""
        report = 'print("figures", all.requests / all.duration * 1e6, latency:percentile(99) / 1000)'
        Path("call.lua").write_text(
            f"wrk.method = 'POST'\nwrk.body = '{json.dumps(mixture)}'\n"
            f"wrk.headers.Authorization = 'Bearer {self.token}'\nfunction done(all, latency) {report} end\n"
        )
        text = shell(f"wrk -t1 -c8 -d{WINDOW}s -s call.lua http://{self.host}/api/v1/chem/equilibrium")
        assert "Non-2xx" not in text, text
        rate, slowest = map(float, text.split("figures")[1].split())
        return rate, slowest

    def milliseconds(self, path: str) -> float:
        started = time.perf_counter()
        self.call(path)
        return (time.perf_counter() - started) * 1000

    def tasks_a_second(self, polled: list[str]) -> float:
        started, before = time.perf_counter(), self.call("jobs/1")["succeeded"]
        for _ in range(WINDOW):
            time.sleep(1)
            for path in polled:
                self.call(path.format(now=int(time.time() * 1000) - 1000))
        return float(self.call("jobs/1")["succeeded"] - before) / (time.perf_counter() - started)


@contextlib.contextmanager
def _service() -> Iterator[Service]:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        env = {**os.environ, "OARSMAN_DIR": os.path.abspath(folder)}
        command = ["oarsman", "serve", "--listen", "127.0.0.1:0", "--http", "0"]
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as head:
            try:
                assert head.stderr and (link := re.search(r"//(\S+)/#", head.stderr.readline()))
                assert "listening" in head.stderr.readline()
                token = shell("oarsman token create bench --role submitter", env).strip()
                with background("oarsman", "worker", "-j", str(SLOTS), env=env):
                    yield Service(link[1], token)
            finally:
                head.terminate()


def all_of_it() -> None:
    if not is_installed("wrk"):
        return
    with _service() as service:
        idle = {name: service.load(mixture) for name, mixture in MIXTURES.items()}
        service.call("jobs", {"command": ["test", "{}", "-ne", "100"], "range": f"1..{TASKS}"})
        busy = {f"{name}, beside the job": service.load(mixture) for name, mixture in MIXTURES.items()}
        for place, unit in enumerate(["calls a second", "99th percentile in ms"]):
            figures = {name: both[place] for name, both in (idle | busy).items()}
            show("Direct equilibrium calls on 8 connections", unit, figures, ratios=False)
        slowest = {path[:43]: max(service.milliseconds(path) for _ in range(20)) for path in CALLS}
        show("Calls about the running job", "slowest of 20, in ms", slowest, ratios=False)
        pages = {"with both pages of the dashboard polling": DASHBOARD + JOB_PAGE, "with none": []}
        rows = {name: functools.partial(service.tasks_a_second, polled) for name, polled in pages.items()}
        compare("Throughput", "tasks a second", dict(rows), rounds=7)
        service.call("jobs/1/cancel", {})
