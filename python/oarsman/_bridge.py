"""Starts the engine's process and talks to it."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import socket
import subprocess
import sys
import sysconfig
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from . import __version__
from ._errors import BrokenPool, engine_error
from ._frames import read_frame, write_frame

_REQUEST, _PACK = 1, 2
VALUES, FAILURE, CANCELLED, PRINTED, ENDED = 21, 22, 23, 24, 25
STOPPED = "the engine's process has ended"

Event = tuple[int, int, int, int, bytes]


def find_program() -> str:
    """The wheel installs it as a script, which need not be on PATH."""
    if stated := os.environ.get("OARSMAN_BIN"):
        return stated
    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

    def folders() -> Iterator[str]:
        yield os.path.join(site, "..", "..", "..", "bin")
        yield os.path.join(site, "bin")
        yield sysconfig.get_path("scripts")

    for folder in folders():
        if os.path.isfile(program := os.path.join(folder, "oarsman")):
            return os.path.normpath(program)
    raise BrokenPool("the oarsman program is not installed beside this package; OARSMAN_BIN can name it")


class Bridge:
    """Whenever this process ends or hangs up, the engine ends the local tasks and exits."""

    def __init__(self, arguments: list[str]) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        theirs.settimeout(None)
        with theirs:
            command = [find_program(), "bridge", f"--package={__version__}", *arguments]
            # Ctrl-C is for the interpreter to deal with.
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.PIPE, start_new_session=True
            )
        self._replies = self._socket.makefile("rb")
        self._events: Any = self._process.stdout
        self.lock = threading.RLock()
        self._requests = 0
        # A character may be split between two events.
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in range(2)]
        _open_bridges.add(self)

    def _write(self, kind: int, job: int, count: int, head: bytes, body: bytes | memoryview) -> None:
        try:
            write_frame(self._socket.fileno(), kind, self._requests, count, job, head, body)
        except BaseException as error:
            # Part of a frame may have gone out.
            self.hang_up()
            if isinstance(error, OSError):
                raise BrokenPool(STOPPED) from None
            raise

    def send_pack(self, job: int, count: int, pack: bytes) -> None:
        with self.lock:
            self._write(_PACK, job, count, b"", pack)

    def ask(self, job: int, do: str, data: bytes | memoryview = b"", /, **details: object) -> Any:
        request = json.dumps({"do": do, **details}).encode()
        with self.lock:
            self._requests = (self._requests + 1) % (1 << 32)
            self._write(_REQUEST, job, len(request), request, data)
            frame = None
            # An earlier caller may have been interrupted before it read its reply.
            while frame is None or frame[1] != self._requests:
                try:
                    frame = read_frame(self._replies)
                except ConnectionError:
                    frame = None
                if frame is None:
                    raise BrokenPool(STOPPED)
        reply = json.loads(frame[4])
        if "error" in reply:
            raise engine_error(reply["error"])
        return reply["value"]

    def next_event(self) -> Event | None:
        """Prints what calls printed on the way."""
        while (event := read_frame(self._events)) and event[0] == PRINTED:
            with contextlib.suppress(Exception):
                stream = sys.stderr if event[1] else sys.stdout
                stream.write(self._decoders[event[1]].decode(event[4]))
                stream.flush()
        return event

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Returns when the engine has exited. Only the reader of events may call it."""
        self.hang_up()
        self._events.close()
        self._process.wait()
        with self.lock:
            self._replies.close()
            self._socket.close()

    def disown(self) -> None:
        """In a forked child, whose copy of the socket would hide the parent's death from the engine."""
        self.lock = threading.RLock()
        if self._socket.fileno() >= 0:
            os.close(self._socket.detach())


def _disown_all() -> None:
    for bridge in _open_bridges:
        bridge.disown()


_open_bridges: weakref.WeakSet[Bridge] = weakref.WeakSet()
os.register_at_fork(after_in_child=_disown_all)
