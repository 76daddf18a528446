"""Sandboxes, clusters, and functions that tests run as calls."""

import contextlib
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from oarsman._bridge import find_program

# Tests change the folder, and these may be relative.
PROGRAM = os.path.abspath(find_program())
if "OARSMAN_BIN" in os.environ:
    os.environ["OARSMAN_BIN"] = PROGRAM
_PATH = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)), os.path.dirname(__file__)]
_PATH = os.pathsep.join(map(os.path.abspath, _PATH))

PATIENCE = 40


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def note(line, file="notes"):
    with open(file, "a") as notes:
        notes.write(f"{line}\n")
    return line


def notes(file="notes"):
    return Path(file).read_text().splitlines() if os.path.exists(file) else []


def hold(value=None):
    """Runs until `release`."""
    note(os.getpid(), "held")
    until(Path("go").exists)
    return value


def await_held(count=1):
    until(lambda: len(notes("held")) >= count)


def release():
    Path("go").touch()


def occupy(pool):
    future = pool.submit(hold, "held")
    await_held()
    return future


class Sandbox:
    def __init__(self, folder):
        self.state = folder / "state"
        self._children = []

    def start(self, *command, **options):
        env = {**os.environ, "PYTHONPATH": _PATH}
        self._children.append(
            subprocess.Popen(command, env=env, text=True, start_new_session=True, **options)
        )
        return self._children[-1]

    def start_script(self, source):
        Path("script.py").write_text("import oarsman\n" + textwrap.dedent(source))
        return self.start(sys.executable, "script.py", stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def script(self, source):
        """Runs it as `__main__`, and returns what it printed."""
        script = self.start_script(source)
        out, err = script.communicate(timeout=PATIENCE)
        assert (script.returncode, err) == (0, "")
        return out

    def oarsman(self, *arguments):
        done = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def processes(self):
        """Those that inherited this state folder."""
        mark, found = f"OARSMAN_DIR={self.state}\0".encode(), []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if mark in path.read_bytes():
                    found.append(int(path.parent.name))
        return found

    def files(self):
        return [path for path in self.state.rglob("*") if path.is_file()]

    def close(self):
        for child in reversed(self._children):
            with child:
                child.kill()
        until(lambda: not self.processes())


class Cluster:
    def __init__(self, box):
        self._box = box
        self.serve()

    def serve(self):
        with open("head.log", "w") as log:
            self.head = self._box.start(PROGRAM, "serve", "--listen", "127.0.0.1:0", stderr=log)
        self._await_log("listening on")

    def worker(self, name, slots=1):
        os.mkdir(name)
        command = [PROGRAM, "worker", "--name", name, "--scratch", name, f"-j{slots}"]
        worker = self._box.start(*command, stderr=subprocess.DEVNULL)
        self._await_log(f"worker {name} connected")
        return worker

    def _await_log(self, text):
        until(lambda: text in Path("head.log").read_text())
