"""Packs the inputs of a map for the runners, and unpacks their values. `_runner` describes both forms."""

from __future__ import annotations

import os
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from ._encoding import LARGE, Blobs, Encoder
from ._frames import ATOMS, PROTOCOL

MOST_IN_PACK = 16_384
FULL_PACK = 128 * 1024
# Inputs that have been read are sent this soon, however slow their iterator is.
_LONGEST_READ = 0.01


class Failed(NamedTuple):
    """In place of a value."""

    error: BaseException


class Pack(NamedTuple):
    size: int
    data: bytes


def unpack_values(payload: bytes) -> tuple[list[Any], bool]:
    """Also returns whether all are atoms."""
    values = pickle.loads(payload)
    if tuple not in set(map(type, values)):
        return values, True
    for place, value in enumerate(values):
        if type(value) is tuple:
            try:
                values[place] = pickle.loads(value[0])
            except (Exception, SystemExit) as error:
                values[place] = Failed(error)
    return values, False


class Packer:
    def __init__(
        self, function: object, iterables: Sequence[Iterable[Any]], send_blobs: Callable[[Blobs], None]
    ) -> None:
        self._width = len(iterables)
        self._items = iter(iterables[0]) if self._width == 1 else zip(*iterables, strict=False)
        self._encoder = Encoder()
        self._send_blobs = send_blobs
        self._blobs: Blobs = {}
        # The token keeps what one map's calls do to their function from another map of it.
        self._function = os.urandom(16), self._encoder.encode(function, self._blobs)
        self._batch_size = 1
        self.count = 0
        self.is_done = False

    def packs(self, most: int = MOST_IN_PACK) -> Iterator[Pack | Failed]:
        """For the next inputs. One that cannot be pickled fails here."""
        size, started = min(self._batch_size, most), time.monotonic()
        items: list[Any] = []
        try:
            items.extend(islice(self._items, size))
        except Exception:
            self.is_done = True
            yield from self._pack(items)
            raise
        self.is_done = len(items) < size
        weight = 1
        for pack in self._pack(items):
            weight += len(pack.data) if isinstance(pack, Pack) else 0
            yield pack
        by_time = int(size * _LONGEST_READ / max(time.monotonic() - started, 1e-9))
        # A pack goes whole to each worker that gets any of its calls, so a small map has small packs.
        self._batch_size = max(
            1, min(size * 8, by_time, size * FULL_PACK // weight, max(256, self.count // 2), MOST_IN_PACK)
        )

    def _pack(self, items: list[Any]) -> Iterator[Pack | Failed]:
        self.count += len(items)
        kinds = set(map(type, items))
        is_plain = kinds <= ATOMS or (
            kinds == {tuple} and set(map(type, chain.from_iterable(items))) <= ATOMS
        )
        if is_plain and items:
            pack = self._finish(self._width, items)
            if len(pack.data) < (4 * FULL_PACK if len(items) > 1 else LARGE):
                yield pack
                return
        # Apart, one that a runner cannot unpickle fails alone, and no two calls get the same mutable object.
        payloads: list[Any] = []
        weight = 0
        for item in items:
            failure = None
            try:
                payloads.append(
                    self._encoder.encode_arguments((item,) if self._width == 1 else item, {}, self._blobs)
                )
                weight += len(payloads[-1]) if type(payloads[-1]) is bytes else LARGE
            except Exception as error:
                failure = Failed(error)
            if payloads and (failure or weight >= FULL_PACK):
                yield self._finish(0, payloads)
                payloads, weight = [], 0
            if failure:
                yield failure
        if payloads:
            yield self._finish(0, payloads)

    def _finish(self, width: int, items: list[Any]) -> Pack:
        self._send_blobs(self._blobs)
        return Pack(len(items), pickle.dumps((self._function, width, items), PROTOCOL))
