"""The process that makes the calls: the runner's side of the runner protocol.

A pack is a pickled triple. For `submit` it is (None, None, calls), and a call is (function, whether the
function may be kept, arguments). For `map` it is ((the map's token, function), width, items). With a width of
1 an item is the argument, with more a tuple of them, and with 0 the payload of the arguments. Values go back
as a pickled list, in which all but atoms are boxed: pickled apart, and put in a tuple.
"""

from __future__ import annotations

import mmap
import os
import pickle
import sys
import threading
import time

from . import __version__, _decoding
from ._decoding import decode, remember
from ._frames import ATOMS, PROTOCOL, read_frame, write_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_VERSION = 1
_SOCKET, _BOARD = 3, 4
_SETUP, _PACK, _RUN, _BLOB = 1, 2, 3, 4
_READY, _VALUES, _FAILURE, _YIELD, _NEED = 11, 12, 13, 14, 15
_LONGEST_TEXT = 2000
# Finished values wait no longer than this for a slow call in their bundle.
_LONGEST_WAIT = 0.02
_REMEMBERED_FUNCTIONS = 32
_REMEMBERED_MAPS = 8


class _ByValue:
    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        from ._classes import load

        return load, (self.pickled,)


def _dump(value: object) -> bytes:
    try:
        return pickle.dumps(value, PROTOCOL)
    except Exception:
        import cloudpickle

        return pickle.dumps(_ByValue(cloudpickle.dumps(value, PROTOCOL)), PROTOCOL)


def rebuild_error(
    kind: type[BaseException], args: tuple[object, ...], state: dict[str, object]
) -> BaseException:
    error = kind.__new__(kind)
    BaseException.__init__(error, *args)
    error.__dict__.update(state)
    return error


class _WithoutInit:
    """For the many exceptions whose `__init__` does not take their own `args`."""

    def __init__(self, error: BaseException) -> None:
        self.parts = type(error), error.args, error.__dict__

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild_error, self.parts


def _dump_error(error: BaseException) -> bytes:
    """Empty if it cannot be pickled."""
    for form in (error, _WithoutInit(error)):
        try:
            pickled = _dump(form)
            if form is not error or str(pickle.loads(pickled)) == str(error):
                return pickled
        except Exception:
            continue
    return b""


class _Runner:
    def __init__(self) -> None:
        os.set_inheritable(_SOCKET, False)
        self.inbox = open(_SOCKET, "rb", closefd=False)  # noqa: SIM115
        self.board = memoryview(mmap.mmap(_BOARD, 8)).cast("I")
        os.close(_BOARD)
        self.values: list[object] = []
        self.sending = threading.RLock()
        self.in_bundle = threading.Event()
        self.functions: dict[object, Callable[..., object]] = {}
        self.maps: dict[bytes, Callable[[Any], object]] = {}
        self.pid = os.getpid()

    def send(self, kind: int, count: int = 0, text: bytes = b"", body: bytes = b"") -> None:
        if os.getpid() != self.pid:
            # A call forked, and its child has come back here.
            os._exit(0)
        with self.sending:
            for stream in (sys.stdout, sys.stderr):
                try:  # noqa: SIM105
                    stream.flush()
                except Exception:
                    pass
            write_frame(_SOCKET, kind, 0, count, len(text), text, body)

    def flush(self) -> None:
        with self.sending:
            # The main thread goes on appending meanwhile.
            values = self.values[:]
            del self.values[: len(values)]
            if values:
                self.send(_VALUES, len(values), body=pickle.dumps(values, PROTOCOL))

    def flush_while_in_bundle(self) -> None:
        while self.in_bundle.wait():
            time.sleep(_LONGEST_WAIT)
            self.flush()

    def fail(self, error: BaseException, prefix: str = "") -> None:
        import traceback

        trace = error.__traceback__
        while trace and trace.tb_next and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        text = prefix + "".join(traceback.format_exception_only(error)).strip()[:_LONGEST_TEXT]
        details = ("".join(traceback.format_exception(type(error), error, trace)), _dump_error(error))
        with self.sending:
            self.flush()
            self.send(_FAILURE, text=text.encode(errors="replace"), body=pickle.dumps(details, PROTOCOL))

    def find_blob(self, name: str) -> bytes:
        self.send(_NEED, text=name.encode())
        frame = read_frame(self.inbox)
        if frame is None:
            os._exit(1)
        return frame[4]

    def function(self, payload: _decoding.Payload) -> Callable[..., object]:
        key = payload if isinstance(payload, bytes) else (payload[0], *payload[1])
        function: Callable[..., object] = remember(
            self.functions, _REMEMBERED_FUNCTIONS, key, lambda: decode(payload)
        )
        return function

    def caller(self, payload: Any, width: int | None) -> Callable[[Any], object]:
        """What makes the call for one item of a pack."""
        last_payload, last_function = None, None

        def call(item: tuple[Any, bool, Any]) -> object:
            nonlocal last_payload, last_function
            payload, may_keep, arguments = item
            if not may_keep:
                function = decode(payload)
            elif payload is last_payload:
                function = last_function
            else:
                last_payload, last_function = payload, (function := self.function(payload))
            args, kwargs = decode(arguments)
            return function(*args, **kwargs)

        if width is None:
            return call
        try:
            return self.map_caller(payload, width)
        except BaseException:
            # Each call tries again, and fails by itself.
            return lambda item: self.map_caller(payload, width)(item)

    def map_caller(self, mapped: tuple[bytes, _decoding.Payload], width: int) -> Callable[[Any], object]:
        token, payload = mapped
        function: Callable[..., object] = remember(
            self.maps, _REMEMBERED_MAPS, token, lambda: decode(payload)
        )
        if width == 1:
            return function
        return (lambda args: function(*args)) if width else (lambda item: function(*decode(item)[0]))

    def run(self, call: Callable[[Any], object], items: list[object]) -> bool:
        """Returns whether it made all the calls."""
        board, append, atoms = self.board, self.values.append, ATOMS
        for place, item in enumerate(items):
            board[0] = place
            if place >= board[1]:
                return False
            try:
                value = call(item)
                append(value if type(value) in atoms else (_box(value),))
            except BaseException as error:
                self.fail(error)
        return True

    def set_up(self) -> bool:
        frame = read_frame(self.inbox)
        if frame is None:
            return False
        setup = pickle.loads(frame[4])
        if (frame[3], setup["version"]) != (_VERSION, __version__):
            sys.exit(f"the job needs oarsman {setup['version']}, and {sys.executable} has {__version__}")
        ours = sys.path[:]
        sys.path[:] = setup["path_before"] + ours + setup["path_after"]
        try:
            if setup["initializer"] is not None:
                _decoding.initialize(setup["initializer"])
        except BaseException as error:
            self.fail(error, "the initializer raised ")
            return False
        self.send(_READY)
        return True

    def serve(self) -> None:
        _decoding.find_blob = self.find_blob
        if not self.set_up():
            return
        threading.Thread(target=self.flush_while_in_bundle, daemon=True).start()
        while frame := read_frame(self.inbox):
            kind, first, count, _, payload = frame
            if kind == _PACK:
                pack_start, (function, width, items) = first, pickle.loads(payload)
                continue
            if count > 1:
                self.in_bundle.set()
            start = first - pack_start
            has_finished = self.run(self.caller(function, width), items[start : start + count])
            self.flush()
            if count > 1:
                self.in_bundle.clear()
            if not has_finished:
                self.send(_YIELD)


def _box(value: object) -> bytes:
    try:
        return _dump(value)
    except Exception as error:
        raise pickle.PicklingError(f"the call's result cannot be pickled: {error}") from None


def main() -> None:
    _Runner().serve()
