import http.server
import json
import queue
import socket
import threading
from urllib.parse import urlsplit

import pytest
from rig import GATE, Head, until


def test_a_job_reads_as_on_the_command_line(head):
    job = head.submit("echo out {}; [ {} != 3 ]", range="1..5", name="five")
    status = head.ended(job)
    assert (status["state"], status["succeeded"], status["failed"]) == ("failed", 4, 1)
    assert status == {"ended": True, **json.loads(head.run("status", job, "--json"))}
    tasks = [json.loads(line) for line in head.run("tasks", job, "--json").splitlines()]
    assert head.get(f"jobs/{job}/tasks") == {"tasks": tasks, "next": None}
    assert head.get(f"jobs/{job}/report") == json.loads(head.run("report", job, "--json"))
    assert head.get(f"jobs/{job}/explain") == json.loads(head.run("explain", job, "--json"))
    assert head.get("workers")[0].keys() == json.loads(head.run("workers", "--json")).keys()
    [failure] = head.get(f"jobs/{job}/tasks?state=failed&output=true")["tasks"]
    assert (failure["task"], failure["stdout"]) == (3, "out 3\n")
    until(lambda: b'oarsman_tasks_ended_total{state="succeeded"} 4\n' in head.get("/metrics"))
    assert any(sample["succeeded"] for sample in head.get("activity"))


def test_pages_cover_each_task_and_job_once(idle):
    jobs = [idle.submit("true {}", range="1..10000000") for _ in range(5)]
    page = idle.get("jobs?limit=3")
    assert [job["id"] for job in page["jobs"] + idle.get(f"jobs?before={page['next']}")["jobs"]] == jobs[::-1]
    idle.post(f"jobs/{jobs[0]}/cancel")
    assert len(idle.get("jobs?active=true")["jobs"]) == 4
    scattered = [1, 2, 3, 50_000, 7_000_000, 10_000_000]
    for task in scattered:
        idle.post(f"jobs/{jobs[1]}/cancel?task={task}")
    seen, start = [], 1
    while start:
        page = idle.get(f"jobs/{jobs[1]}/tasks?state=cancelled&limit=2&from={start}")
        seen, start = seen + [int(task["input"]) for task in page["tasks"]], page["next"]
    assert seen == scattered


def test_an_open_job_streams_its_results_until_it_is_sealed(head):
    job = head.submit("echo {}", open=True)
    results = head.open("GET", f"jobs/{job}/results")
    for _ in range(2):
        assert (
            head.call("POST", f"jobs/{job}/tasks", {"inputs": ["$(id)"]}, Idempotency_Key="k")[1]["total"]
            == 1
        )
    assert json.loads(results.readline())["stdout"] == "$(id)\n"
    assert "inputs[1]" in head.refusal("POST", f"jobs/{job}/tasks", {"inputs": [1, [2, 3]]})
    head.post(f"jobs/{job}/tasks", {"inputs": [1, [2]]})
    head.post(f"jobs/{job}/seal")
    assert sorted(json.loads(line)["input"] for line in results.read().splitlines()) == ["1", "2"]
    assert "not open" in head.refusal("POST", f"jobs/{job}/tasks", {"inputs": [1]})


def test_a_submission_with_a_key_is_taken_once_across_a_restart(idle):
    assert idle.call("POST", "jobs", {"command": "true"}, Idempotency_Key="k")[0] == 201
    idle.crash()
    status, job = idle.serve().call("POST", "jobs", {"command": "true"}, Idempotency_Key="k")
    assert (status, job["id"]) == (200, "1")
    assert idle.submit("true") != idle.submit("true")


def test_output_arrives_whole_and_while_the_task_runs(head):
    job = head.submit(f"seq 300000; {GATE}; echo end; echo oh >&2")
    output = head.open("GET", f"jobs/{job}/tasks/1/stdout?follow=true")
    start = output.read(1000)
    (head.folder / "go").touch()
    expected = "".join(f"{number}\n" for number in range(1, 300001)).encode() + b"end\n"
    assert start + output.read() == expected == head.get(f"jobs/{job}/tasks/1/stdout")
    assert head.get(f"jobs/{job}/tasks/1/stderr") == b"oh\n"
    assert head.get(f"jobs/{job}/tasks?output=true")["tasks"][0]["is_partial"]


def test_cancel_retry_and_remove_with_their_events(head):
    events = head.open("GET", "events")
    job = head.submit(GATE)

    def await_event(state):
        until(lambda: (line := events.readline())[:5] == b"data:" and json.loads(line[5:])["state"] == state)

    await_event("running")
    assert head.refusal("DELETE", f"jobs/{job}").startswith("400")
    assert head.refusal("POST", f"jobs/{job}/cancel?tasks=1").startswith("400")
    head.post(f"jobs/{job}/cancel")
    await_event("cancelled")
    (head.folder / "go").touch()
    head.post(f"jobs/{job}/retry")
    await_event("succeeded")
    head.ok("DELETE", f"jobs/{job}")
    assert head.refusal("GET", f"jobs/{job}") == f"404 there is no job {job}"


def test_workers_and_sites_are_managed(head):
    head.post("workers/a/disable")
    assert head.get("workers")[0]["state"] == "disabled"
    head.ok("PUT", "sites/hpc", {"via": "slurm", "cpus": 32})
    head.post("sites/hpc/pause")
    assert head.get("sites") == [json.loads(head.run("site", "list", "--json"))]
    [seen] = head.as_role("viewer").get("sites")
    assert (seen["state"], seen["cpus"]) == ("paused", None)
    head.ok("DELETE", "sites/hpc")
    assert head.get("sites") == []


def test_bad_requests_are_told_the_cause(idle):
    for call, expected in [
        (("POST", "jobs", b"{"), "400 it is not valid JSON"),
        (("POST", "jobs", {"command": "a", "retries": "x"}), "400 retries: invalid type"),
        (("POST", "jobs", {"command": "a", "webhook": "file:///x"}), "http://"),
        (("POST", "tokens", {"name": "a\0", "role": "admin"}), "400 a token's name"),
        (("POST", "tokens", {"name": "a", "role": 1}), "400 role: invalid type"),
        (("GET", "jobs?limit=many"), "limit"),
        (("GET", "jobs/x"), "404 `x` is not a job id"),
        (("GET", "nothing"), "404 there is no such route"),
        (("PATCH", "jobs"), "405"),
    ]:
        assert expected in idle.refusal(*call)
    assert idle.refusal("POST", "jobs", Content_Length=str(1 << 40)).startswith("413")


def test_slow_clients_hold_up_nobody(head):
    job = head.submit("head -c 20000000 /dev/zero")
    head.ended(job)
    address = urlsplit(head.url)
    stalled = [socket.create_connection((address.hostname, address.port)) for _ in range(200)]
    for link in stalled:
        link.sendall(b"GET /health HT")
    unread = [head.open("GET", f"jobs/{job}/tasks/1/stdout") for _ in range(20)]
    assert head.ended(head.submit("true"))["state"] == "succeeded"
    assert len(unread[0].read()) == 20_000_000


@pytest.fixture
def receiver():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            status = server.status
            server.posts.put((status, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(status)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.posts = 500, queue.Queue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_is_tried_until_it_works_across_a_restart(head, receiver):
    job = head.as_role("submitter").submit("true", webhook=f"http://127.0.0.1:{receiver.server_port}/done")
    assert [receiver.posts.get(timeout=60)[0] for _ in range(2)] == [500, 500]
    head.crash()
    receiver.status = 204
    head.serve()
    _, event = until(lambda: (post := receiver.posts.get(timeout=60))[0] == 204 and post)
    assert (event["id"], event["state"], event["ended"]) == (job, "succeeded", True)


def test_a_run_can_be_watched_and_cancelled_but_takes_no_jobs(tmp_path):
    with Head(tmp_path) as run:
        run.host("run", "--http", "0", "-j", "1", f"{GATE}; echo {{}}", ":::", "1", "2")
        until(lambda: run.call("GET", "jobs/r1")[1].get("running"))
        assert run.refusal("POST", "jobs", {"command": "true"}).startswith("405")
        assert run.post("jobs/r1/cancel?task=2")["cancelled"] == 1
        (tmp_path / "go").touch()
        assert run.process.wait(60) == 1
