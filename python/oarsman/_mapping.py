"""One map over an executor: sends its inputs, and hands out its values."""

from __future__ import annotations

import queue
import time
from collections.abc import Iterator
from concurrent import futures
from typing import Any

from ._packing import MOST_IN_PACK, Failed, Packer
from ._progress import ProgressBar
from ._session import Channel

# A lazy map keeps about so many seconds of calls under way.
_SECONDS_AHEAD = 0.5
_MOST_AHEAD = 1 << 18

Piece = tuple[int, list[Any], bool]


def hand_out(values: list[Any], are_atoms: bool, return_exceptions: bool) -> Iterator[Any]:
    """Keeps no value that it has given out, since that may be large."""
    if are_atoms:
        return iter(values)
    values.reverse()
    return (_opened(values.pop(), return_exceptions) for _ in range(len(values)))


def _opened(value: Any, return_exceptions: bool) -> Any:
    if type(value) is not Failed:
        return value
    if return_exceptions:
        return value.error
    raise value.error


class _PackSink:
    def __init__(self, mapping: Mapping, start: int) -> None:
        self._mapping, self._start = mapping, start

    def deliver(self, place: int, values: list[Any], are_atoms: bool) -> None:
        self._mapping.receive((self._start + place, values, are_atoms))


class Mapping:
    def __init__(self, channel: Channel, packer: Packer, bar: ProgressBar | None) -> None:
        self._channel, self._packer, self._bar = channel, packer, bar
        self._arrivals: queue.SimpleQueue[Piece] = queue.SimpleQueue()
        self._tasks: list[tuple[int, int]] = []
        self._sent = self._taken = 0
        self._input_error: Exception | None = None

    def receive(self, piece: Piece) -> None:
        if self._bar:
            self._bar.advance(len(piece[1]))
        self._arrivals.put(piece)

    def send(self, ahead: float) -> None:
        """Until so many calls have been sent beyond the values that were taken."""
        while not self._packer.is_done and (room := self._taken + ahead - self._sent) > 0:
            self._channel.session.check_open()
            for pack in self._packer.packs(int(min(room, MOST_IN_PACK))):
                if isinstance(pack, Failed):
                    self.receive((self._sent, [pack], False))
                    self._sent += 1
                    continue
                first = self._channel.send(pack.size, pack.data, _PackSink(self, self._sent))
                self._sent += pack.size
                start = self._tasks.pop()[0] if self._tasks and self._tasks[-1][1] == first else first
                self._tasks.append((start, first + pack.size))
        if self._bar and self._packer.is_done:
            self._bar.total = self._sent

    def cancel(self) -> None:
        if self._taken < self._sent:
            self._channel.session.clean_up(lambda: self._channel.withdraw(self._tasks, recall=True))
        if self._bar:
            self._bar.finish()

    def values(
        self,
        *,
        in_order: bool,
        return_exceptions: bool,
        deadline: float | None,
        least_ahead: int,
        most_ahead: int | None,
        keep_alive: object,
    ) -> Iterator[Any]:
        """`keep_alive` holds the pool open for as long as there may be inputs to send."""
        early: dict[int, Piece] = {}
        started = time.monotonic()
        try:
            while True:
                if not self._packer.is_done:
                    by_rate = (
                        self._taken * _SECONDS_AHEAD / max(time.monotonic() - started, _SECONDS_AHEAD / 8)
                    )
                    self.send_lazily(most_ahead or int(min(max(least_ahead, by_rate), _MOST_AHEAD)))
                if self._taken == self._sent:
                    break
                while not (self._taken in early if in_order else early):
                    early.update(self._next_arrival(deadline))
                _, values, are_atoms = early.pop(self._taken) if in_order else early.popitem()[1]
                self._taken += len(values)
                yield from hand_out(values, are_atoms, return_exceptions)
            if self._input_error:
                raise self._input_error
        finally:
            self.cancel()

    def send_lazily(self, ahead: int) -> None:
        """In batches. If the inputs fail, the values of those before come first."""
        if self._sent - self._taken <= ahead * 3 // 4:
            try:
                self.send(ahead)
            except Exception as error:
                if not self._packer.is_done:
                    raise
                self._input_error = error

    def _next_arrival(self, deadline: float | None) -> dict[int, Piece]:
        try:
            piece = self._arrivals.get(
                timeout=None if deadline is None else max(deadline - time.monotonic(), 0)
            )
        except queue.Empty:
            raise futures.TimeoutError from None
        return {piece[0]: piece}
