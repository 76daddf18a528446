"""Reads payloads in a runner."""

from __future__ import annotations

import io
import mmap
import pickle
import types

from ._frames import ATOMS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

Payload = bytes | tuple[bytes | str, list[str]]

_REMEMBERED_BLOBS = 64
_REMEMBERED_SHARED = 16
# Each mapping holds a file open, so a value's further buffers are copied.
_MOST_MAPPED = 64

# Asks the worker where a blob lies. The runner sets it.
find_blob: Callable[[str], bytes] = str.encode
_blobs: dict[str, io.FileIO] = {}
_shared: dict[bytes, object] = {}
# For each module whose functions travel by value, the globals that the initializer made.
_initialized: dict[str, dict[str, object]] = {}


def remember(cache: dict[Any, Any], most: int, key: object, make: Callable[[], Any]) -> Any:
    """Keeps what was used last."""
    value = cache.pop(key) if key in cache else make()
    cache[key] = value
    if len(cache) > most:
        oldest = cache.pop(next(iter(cache)))
        if cache is _blobs:
            oldest.close()
    return value


def _map_blob(name: str) -> mmap.mmap:
    """All runners share the pages, and a call that writes to them gets a copy of its own."""
    file = remember(_blobs, _REMEMBERED_BLOBS, name, lambda: io.FileIO(find_blob(name)))
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


class _ScopeFinder(pickle.Unpickler):
    """Notes the globals that cloudpickle makes for the functions that it rebuilds."""

    scopes: list[dict[str, Any]]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != "_make_function" or not module.startswith("cloudpickle"):
            return found

        def make_function(code: object, scope: dict[str, Any], *rest: object) -> Any:
            self.scopes.append(scope)
            return found(code, scope, *rest)

        return make_function


def _parts(payload: Payload) -> tuple[bytes | mmap.mmap, list[mmap.mmap | bytearray]]:
    if isinstance(payload, bytes):
        return payload, []
    data, buffers = payload
    return (data if isinstance(data, bytes) else _map_blob(data)), [
        _map_blob(name) if place < _MOST_MAPPED else bytearray(_map_blob(name))
        for place, name in enumerate(buffers)
    ]


def _decode_with_scopes(payload: Payload) -> tuple[Any, list[dict[str, Any]]]:
    data, buffers = _parts(payload)
    unpickler = _ScopeFinder(io.BytesIO(data), buffers=buffers)
    unpickler.scopes = []
    return unpickler.load(), unpickler.scopes


def decode(payload: Payload) -> Any:
    if _initialized:
        value, scopes = _decode_with_scopes(payload)
        for scope in scopes:
            scope.update(_initialized.get(scope.get("__name__", ""), ()))
        return value
    if type(payload) is bytes:
        return pickle.loads(payload)
    data, buffers = _parts(payload)
    return pickle.loads(data, buffers=buffers)


def decode_shared(token: bytes, payload: Payload) -> object:
    return remember(_shared, _REMEMBERED_SHARED, token, lambda: decode(payload))


def initialize(payload: Payload) -> None:
    """Each function from a script or notebook arrives with its own copy of its globals. So that it sees what
    the initializer did, those that the initializer set or could change take the place of the copies.
    """
    (initializer, args), scopes = _decode_with_scopes(payload)
    before = [dict(scope) for scope in scopes]
    initializer(*args)
    for scope, old in zip(scopes, before, strict=True):
        for name, value in scope.items():
            is_constant = type(value) in ATOMS or isinstance(value, (types.FunctionType, type))
            if name not in old or old[name] is not value or not is_constant:
                _initialized.setdefault(scope.get("__name__", ""), {})[name] = value
