"""A served head with its web service, and a small client of it."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

PROGRAM = os.path.abspath(os.environ.get("OARSMAN_BIN", Path(__file__).parents[3] / "target/debug/oarsman"))
PATIENCE = 60
ROLES = ["viewer", "kits", "submitter", "admin"]
GATE = "until [ -e go ]; do sleep 0.05; done"


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


class Api:
    def __init__(self, url, token, context=None):
        self.url, self.token, self.context = url, token, context

    def open(self, method, path, body=None, **headers):
        host = urlsplit(self.url).netloc
        if self.context:
            link = http.client.HTTPSConnection(host, timeout=PATIENCE, context=self.context)
        else:
            link = http.client.HTTPConnection(host, timeout=PATIENCE)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        body = json.dumps(body) if isinstance(body, dict) else body
        link.request(method, path if path.startswith("/") else f"/api/v1/{path}", body, headers)
        return link.getresponse()

    def call(self, method, path, body=None, **headers):
        with self.open(method, path, body, **headers) as response:
            content = response.read()
            is_json = response.getheader("Content-Type") == "application/json"
            return response.status, json.loads(content) if is_json else content

    def ok(self, method, path, body=None):
        status, content = self.call(method, path, body)
        assert status // 100 == 2, content
        return content

    def get(self, path):
        return self.ok("GET", path)

    def post(self, path, body=None):
        return self.ok("POST", path, body)

    def refusal(self, method, path, body=None, **headers):
        status, content = self.call(method, path, body, **headers)
        return f"{status} {content['error']}"

    def submit(self, command, **settings):
        return self.post("jobs", {"command": command, **settings})["id"]

    def ended(self, job, under="jobs"):
        return until(lambda: (status := self.get(f"{under}/{job}"))["ended"] and status)

    def as_role(self, role, name=None):
        return Api(self.url, self.post("tokens", {"name": name or role, "role": role})["token"], self.context)


class Head(Api, contextlib.AbstractContextManager):
    def __init__(self, folder, **variables):
        super().__init__(None, None)
        self.folder, self.children = folder, []
        self.env = {**os.environ, "OARSMAN_DIR": str(folder / "state"), **variables}

    def __exit__(self, *_):
        (self.folder / "go").touch()
        for child in reversed(self.children):
            child.kill()
            child.wait()

    def start(self, *arguments):
        log = self.folder / f"{id(self)}-{len(self.children)}.log"
        with log.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            self.children.append(
                subprocess.Popen([PROGRAM, *arguments], cwd=self.folder, env=self.env, **streams)
            )
        return self.children[-1], log

    def host(self, *arguments):
        """Starts what prints a link, and signs in with that."""
        self.process, self.log = self.start(*arguments)
        link = until(lambda: re.search(r"dashboard: ((\S+)/#token=(\w+))\n", self.log.read_text()))
        self.link, self.url, self.token = link.groups()
        return self

    def serve(self, *options, http="0", awaiting="listening on"):
        self.host("serve", "--listen", "127.0.0.1:0", "--http", http, *options)
        until(lambda: awaiting in self.log.read_text())
        return self

    def worker(self, name, *options):
        self.start("worker", "-j", "2", "--name", name, *options)
        until(lambda: any(worker["name"] == name for worker in self.get("workers")))

    def run(self, *arguments):
        return subprocess.check_output([PROGRAM, *arguments], cwd=self.folder, env=self.env, text=True)

    def crash(self):
        self.process.kill()
        self.process.wait()
