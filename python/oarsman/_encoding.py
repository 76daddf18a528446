"""Turns functions and arguments into payloads, and their large parts into blobs that travel once.

A payload is a pickle, or a pair of a pickle and the names of its buffers. In a pair, the name of a blob may
stand for the pickle. `_decoding` reads them.
"""

from __future__ import annotations

import io
import opcode
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import cloudpickle

from . import _classes, _decoding
from ._decoding import Payload
from ._frames import ATOMS, PROTOCOL

T = TypeVar("T")
Blobs = dict[str, memoryview]

LARGE = 64 * 1024
_REMEMBERED_FUNCTIONS = 256
_REMEMBERED_BYTES = 64 << 20
_ABSENT = object()
_NO_FILE = "<dynamic-code>"
_SETS_GLOBAL = frozenset(opcode.opmap[it] for it in ("STORE_GLOBAL", "DELETE_GLOBAL"))
_SETS_CELL = frozenset(opcode.opmap[it] for it in ("STORE_DEREF", "DELETE_DEREF"))


class Shared(Generic[T]):
    """Wherever a call's arguments or closure hold this, the call gets the value. Made by `share`."""

    def __init__(self, value: T) -> None:
        blobs: Blobs = {}
        self.payload = Encoder().encode(value, blobs)
        self.blobs = {name: memoryview(bytes(data)) for name, data in blobs.items()}
        self.token = os.urandom(16)


def share(value: T) -> Shared[T]:
    """Pickles `value` now, once. Each runner unpickles it once, so calls must not change it."""
    return Shared(value)


class _Part:
    """An argument with a payload of its own."""

    def __init__(self, payload: Payload) -> None:
        self.payload = payload

    def __reduce__(self) -> tuple[Any, ...]:
        return _decoding.decode, (self.payload,)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    blobs: Blobs

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Shared:
            self.blobs.update(value.blobs)
            return _decoding.decode_shared, (value.token, value.payload)
        if type(value) is types.CodeType:
            # Some versions of cloudpickle drop the name of the file, which tracebacks need.
            make, parts = self.dispatch_table[types.CodeType](value)
            return make, tuple(
                value.co_filename if type(it) is str and it == _NO_FILE else it for it in parts
            )
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and isinstance(value, type):
            _classes.sent.add(value)
        return reduced


class Encoder:
    """Reuses one pickler, which costs more to make than a small value does to pickle. For one thread at a
    time.
    """

    def __init__(self) -> None:
        self._buffers: list[memoryview] = []
        self._functions: dict[int, tuple[object, Callable[[], bool], Payload, Blobs]] = {}
        self._blob_bytes = 0
        self._renew()

    def _renew(self) -> None:
        self._file = io.BytesIO()
        self._pickler = _Pickler(self._file, PROTOCOL, buffer_callback=self._keep_in_band)

    def _keep_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        data = buffer.raw()
        if len(data) >= LARGE:
            self._buffers.append(data)
        return len(data) < LARGE

    def _pickle(self, value: object, blobs: Blobs) -> tuple[bytes, list[memoryview]]:
        pickler, file = self._pickler, self._file
        pickler.blobs = blobs
        try:
            pickler.dump(value)
            return file.getvalue(), self._buffers
        except BaseException:
            self._renew()
            raise
        finally:
            self._buffers = []
            # Clearing a large memo takes as long each time as it took once.
            if file.tell() > 4096:
                self._renew()
            else:
                pickler.clear_memo()
                pickler.globals_ref.clear()
                file.seek(0)
                file.truncate()

    def encode(self, value: object, blobs: Blobs) -> Payload:
        """Adds to `blobs` what must be sent before the payload."""
        data, buffers = self._pickle(value, blobs)
        return data if len(data) < LARGE and not buffers else _with_blobs(data, buffers, blobs)

    def encode_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any], blobs: Blobs) -> Payload:
        data, buffers = self._pickle((args, kwargs), blobs)
        if len(data) < LARGE:
            return _with_blobs(data, buffers, blobs) if buffers else data
        # Apart, an argument that many calls have is the same blob for all of them.
        parts = {id(value): value for value in (*args, *kwargs.values())}
        parts = {key: _Part(self.encode(value, blobs)) for key, value in parts.items()}
        args, kwargs = (
            tuple(parts[id(it)] for it in args),
            {name: parts[id(it)] for name, it in kwargs.items()},
        )
        return self.encode((args, kwargs), blobs)

    def encode_function(self, function: object, blobs: Blobs) -> tuple[Payload, bool]:
        """Also returns whether the function holds nothing that a call could change."""
        known = self._functions.get(id(function))
        if known is None or not known[1]():
            is_unchanged = _watch(function)
            if is_unchanged is None:
                return self.encode(function, blobs), False
            own: Blobs = {}
            known = (function, is_unchanged, self.encode(function, own), own)
            self._blob_bytes += sum(map(len, own.values()))
            if len(self._functions) >= _REMEMBERED_FUNCTIONS or self._blob_bytes > _REMEMBERED_BYTES:
                self._functions.clear()
                self._blob_bytes = 0
            self._functions[id(function)] = known
        if known[3]:
            blobs.update(known[3])
        return known[2], True


def _with_blobs(data: bytes, buffers: list[memoryview], blobs: Blobs) -> Payload:
    import hashlib

    def name_of(content: memoryview) -> str:
        name = hashlib.sha256(content).hexdigest()
        blobs[name] = content
        return name

    return (data if len(data) < LARGE else name_of(memoryview(data))), [name_of(it) for it in buffers]


def _watch(function: object) -> Callable[[], bool] | None:
    """A quick test that the function would still pickle as it does now, if it refers only to constants."""
    names: list[tuple[dict[str, Any], str, object]] = []
    attributes: list[tuple[object, str, object]] = []
    seen: set[int] = set()

    def is_constant(value: Any) -> bool:
        if type(value) in ATOMS or type(value) is Shared or id(value) in seen or _is_importable(value):
            return True
        if type(value) is tuple:
            return all(map(is_constant, value))
        if type(value) is not types.FunctionType or value.__dict__ or value.__kwdefaults__:
            return False
        if _uses(value.__code__, _SETS_GLOBAL | _SETS_CELL if value.__closure__ else _SETS_GLOBAL):
            return False
        seen.add(id(value))
        used = [
            (value.__globals__, it, value.__globals__.get(it, _ABSENT)) for it in _names_in(value.__code__)
        ]
        held: list[tuple[object, str, object]] = [
            (cell, "cell_contents", cell.cell_contents) for cell in value.__closure__ or ()
        ]
        held.append((value, "__defaults__", value.__defaults__))
        names.extend(used)
        attributes.extend([*held, (value, "__code__", value.__code__)])
        return all(it is _ABSENT or is_constant(it) for _, _, it in (*used, *held))

    def is_unchanged() -> bool:
        try:
            for scope, name, value in names:
                if scope.get(name, _ABSENT) is not value:
                    return False
            for owner, name, value in attributes:  # noqa: SIM110
                if getattr(owner, name) is not value:
                    return False
        except ValueError:
            return False
        return True

    try:
        return (
            is_unchanged
            if not cloudpickle.list_registry_pickle_by_value() and is_constant(function)
            else None
        )
    except ValueError:
        # A cell of its closure is empty.
        return None


def _uses(code: types.CodeType, operations: frozenset[int]) -> bool:
    return not operations.isdisjoint(code.co_code[::2]) or any(
        _uses(it, operations) for it in code.co_consts if isinstance(it, types.CodeType)
    )


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _is_importable(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return sys.modules.get(value.__name__) is value
    if not isinstance(value, (type, types.FunctionType, types.BuiltinFunctionType)):
        return False
    module = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    return getattr(module, value.__qualname__, None) is value
