"""Where calls run, what they need, and the job that this makes."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from . import __version__
from ._bridge import Bridge
from ._encoding import Blobs, Encoder
from ._frames import PROTOCOL

# The version is checked first, because pickled code of another one can crash an interpreter.
_START_RUNNER = """\
import sys
_, wanted, site = sys.argv
found = '%d.%d' % sys.version_info[:2]
if found != wanted:
    sys.exit('the job needs Python %s, and %s is Python %s' % (wanted, sys.executable, found))
sys.path[:] = [it for it in sys.path if it] + [site]
del sys.argv[1:]
from oarsman._runner import main
main()
"""


class CallOptions(NamedTuple):
    """Calls with equal options share a job and its runners."""

    cpus: str | None = None
    memory: str | None = None
    gpus: str | None = None
    resources: tuple[str, ...] = ()
    retries: int = 0
    timeout: str | None = None
    priority: int = 0
    idempotent: bool = False
    at_most_once: bool = False


class Site(NamedTuple):
    bridge_arguments: list[str]
    is_served: bool
    python: str
    cwd: str
    env: dict[str, str]
    max_running: int | None
    initializer: tuple[Callable[..., object], tuple[Any, ...]] | None


class RemoteJob:
    """The engine's job for some calls."""

    def __init__(self, bridge: Bridge, number: int) -> None:
        self.bridge = bridge
        self.number = number
        self._sent_blobs: set[str] = set()

    def ask(self, do: str, data: bytes | memoryview = b"", /, **details: object) -> Any:
        return self.bridge.ask(self.number, do, data, **details)

    def open(self, site: Site, options: CallOptions, label: str, name: str | None = None) -> str:
        """Returns the job's id."""
        blobs: Blobs = {}
        path = [os.path.abspath(it) for it in sys.path]
        setup = {
            "version": __version__,
            # Another interpreter's own packages must come before this one's.
            "path_before": path if site.python == sys.executable else [],
            "path_after": []
            if site.python == sys.executable
            else [it for it in path if not _is_installed(it)],
            "initializer": site.initializer and Encoder().encode(site.initializer, blobs),
        }
        package_site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        version = "{}.{}".format(*sys.version_info)
        job: str = self.ask(
            "open",
            pickle.dumps(setup, PROTOCOL),
            command=[site.python, "-c", _START_RUNNER, version, package_site],
            label=label,
            name=name,
            cwd=site.cwd,
            env=site.env,
            max_running=site.max_running,
            **options._asdict(),
        )
        self.send_blobs(blobs)
        return job

    def send_blobs(self, blobs: Blobs) -> None:
        for name, content in blobs.items():
            if name not in self._sent_blobs:
                self.ask("blob", content, name=name)
                self._sent_blobs.add(name)
        blobs.clear()


def _is_installed(folder: str) -> bool:
    return folder.startswith((os.path.join(sys.prefix, "lib"), os.path.join(sys.base_prefix, "lib")))
