import http.client
import os
import re
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from rig import GATE, ROLES, Api, Head, until


def least_role(method, path):
    """Stated here apart from the service, whose description must agree."""
    area = path.removeprefix("/api/v1").split("/")[1]
    if area in ("kits", "chem", "hydro", "ccd", "optimize"):
        return "kits"
    if area == "tokens":
        return "admin"
    if method == "get":
        return "viewer"
    return "submitter" if (area, method) == ("jobs", "post") else "admin"


def test_every_route_against_every_role(idle):
    callers = {role: idle.as_role(role) for role in ROLES}
    strangers = [Api(idle.url, None), Api(idle.url, "0" * 64), idle.as_role("admin", "former")]
    idle.ok("DELETE", "tokens/former")
    paths = strangers[0].get("/openapi.json")["paths"]
    assert paths.pop("/health") and strangers[0].get("/health") == b"ok\n"
    operations = [(method, path, it) for path, item in paths.items() for method, it in item.items()]
    assert len(operations) > 35
    for method, template, operation in operations:
        least, path = least_role(method, template), re.sub(r"{\w+}", "9", template)
        assert operation["security"] == [{"token": [least]}], template
        for stranger in strangers:
            assert stranger.open(method.upper(), path).status == 401, template
        for role, caller in callers.items():
            status = caller.open(method.upper(), path).status
            if ROLES.index(role) < ROLES.index(least):
                assert status == 403, (role, method, template)
            else:
                assert status in (200, 201, 204, 400, 404), (role, method, template)


def test_revoking_a_token_ends_its_streams(head):
    job, viewer = head.submit(GATE), head.as_role("viewer")
    paths = ["events", f"jobs/{job}/results", f"jobs/{job}/tasks/1/stdout?follow=true"]
    events, *others = [viewer.open("GET", path) for path in paths]
    head.run("token", "revoke", "viewer")
    events.read()
    for stream in others:
        with pytest.raises(http.client.IncompleteRead):
            stream.read()
    assert not head.get(f"jobs/{job}")["ended"]
    assert viewer.token.encode() not in b"".join(
        it.read_bytes() for it in head.folder.glob("state/head/ledger*")
    )


def test_beyond_loopback_it_speaks_only_tls(tmp_path):
    with Head(tmp_path) as head:
        port = head.serve(http="0.0.0.0:0").url.rpartition(":")[2]
        assert head.url.startswith("https://")
        [certificate], [key] = [
            list(tmp_path.glob(f"state/http-*-{it}.pem")) for it in ("certificate", "key")
        ]
        assert key.stat().st_mode & 0o077 == 0
        trust = ssl.create_default_context(cafile=certificate)
        assert Api(f"https://localhost:{port}", head.token, trust).get("me")["role"] == "admin"
        with pytest.raises((OSError, http.client.HTTPException)):
            Api(f"http://localhost:{port}", None).get("/health")
        head.crash()
        head.serve("--http-cert", certificate, "--http-key", key)
        assert Api(head.url, None, trust).get("/health") == b"ok\n"


@pytest.mark.skipif("OARSMAN_TEST_POSTGRES" not in os.environ, reason="it needs `.ci/services with postgres`")
def test_a_standby_names_the_leader_and_then_takes_over(tmp_path):
    sql = Path(os.environ["OARSMAN_TEST_POSTGRES"], "sql")
    subprocess.run([sql, "5432", "postgres", "CREATE DATABASE web OWNER ann"], check=True)
    ledger = "postgres://ann:hush-hush@127.0.0.1/web"
    with Head(tmp_path, OARSMAN_LEDGER=ledger) as first, Head(tmp_path, OARSMAN_LEDGER=ledger) as second:
        submitter = first.serve().as_role("submitter")
        first.worker("a")
        job = submitter.submit(f"{GATE}; echo done")
        first.ok("PUT", "sites/hpc", {"via": "slurm", "paused": True})
        status, answer = second.serve(awaiting="standing by").call("GET", "/health")
        leader = re.search(r"; (\S+) leads", second.log.read_text())[1]
        assert status == 503 and leader in answer["help"]
        first.crash()
        until(lambda: second.call("GET", "/health")[0] == 200)
        (tmp_path / "go").touch()
        submitter.url = second.url
        assert submitter.ended(job)["state"] == "succeeded"
        assert [it["id"] for it in submitter.get("jobs")["jobs"]] == [job]
        assert submitter.get(f"jobs/{job}/tasks/1/stdout") == b"done\n"
        assert second.get("sites")[0]["via"] == "slurm"


def test_a_fuzzer_finds_no_server_error(idle):
    """With no worker nothing runs. The hooks keep sites paused and webhooks out."""
    idle.submit("echo {}", open=True)
    idle.submit("echo {}", range="1..100")
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{idle.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {idle.token}", "--seed=1", "--max-examples=15"]
    command += ["--phases=examples,coverage,fuzzing", "--suppress-health-check=all", "--request-timeout=60"]
    command += ["--checks=not_a_server_error,content_type_conformance,response_schema_conformance"]
    # The streams would wait for ever, and a resumed site would run its made-up commands.
    command += ["--exclude-operation-id-regex=^stream_(events|results)$|^resume_site$"]
    env = {**os.environ, "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzzing_hooks.py"))}
    done = subprocess.run(command, cwd=idle.folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    assert idle.get("/health") == b"ok\n"
