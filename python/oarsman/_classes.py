"""Reads results that hold classes by value, as those of a script or notebook travel.

Left alone, cloudpickle would overwrite the caller's class with the runner's copy, whose methods have other
globals. And a new process that collects a named job would get a stranger in place of its class.
"""

from __future__ import annotations

import io
import pickle
import sys
import weakref
from typing import Any

# The classes that this process has pickled by value.
sent: weakref.WeakSet[type] = weakref.WeakSet()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if not module.startswith("cloudpickle"):
            return found
        if name in ("_make_skeleton_class", "_make_skeleton_enum"):
            return lambda *parts: _own(found(*parts))
        if name == "_class_setstate":
            return lambda kind, state: kind if _is_own(kind) else found(kind, state)
        return found


def _namesake(kind: type) -> object:
    return getattr(sys.modules["__main__"], kind.__name__, None) if kind.__module__ == "__main__" else None


def _own(kind: type) -> type:
    namesake = None if kind in sent else _namesake(kind)
    return namesake if isinstance(namesake, type) and namesake.__module__ == "__main__" else kind


def _is_own(kind: type) -> bool:
    return kind in sent or _namesake(kind) is kind


def load(pickled: bytes) -> Any:
    return _Unpickler(io.BytesIO(pickled)).load()
