"""The future of one call."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any, TypeVar

from ._encoding import LARGE, Blobs, Encoder
from ._packing import Failed
from ._session import Channel

T = TypeVar("T")

_per_thread = threading.local()
_CONTAINERS = (list, tuple)


class Future(futures.Future[T]):
    """The engine decides what starts when, so `cancel` and `running` ask it."""

    task = -1

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def start(self, function: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        # Taken while in use, because pickling runs users' code, which may submit too.
        encoder = _per_thread.__dict__.pop("encoder", None) or Encoder()
        blobs: Blobs = {}
        try:
            payload, may_keep = encoder.encode_function(function, blobs)
            arguments = encoder.encode_arguments(args, kwargs, blobs)
        except Exception as error:
            self.set_exception(error)
            return
        finally:
            _per_thread.encoder = encoder
        if blobs:
            self._channel.send_blobs(blobs)
        weight = len(arguments) if type(arguments) is bytes else LARGE
        if not may_keep or len(payload) > 1024 or type(payload) is tuple:
            weight += len(payload) if type(payload) is bytes else LARGE
        self._channel.submit(self, (payload, may_keep, arguments), weight)

    def start_after(
        self,
        needed: list[futures.Future[Any]],
        function: Callable[..., T],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        session = self._channel.session
        missing = [len(needed)]

        def start_if_ready(_: object) -> None:
            with session.books:
                missing[0] -= 1
                if missing[0] or self not in session.deferred or self.task != -1:
                    return
                # From here on, `cancel` no longer takes it for a call that waits.
                self.task = -2
            try:
                self.start(
                    function,
                    tuple(map(_resolved, args)),
                    {name: _resolved(it) for name, it in kwargs.items()},
                )
            except BaseException as error:
                self.settle(Failed(error))
            session.deferred.discard(self)
            session.close_if_done()

        self._channel.check()
        session.deferred.add(self)
        for future in needed:
            future.add_done_callback(lambda done: _in_turn(lambda: start_if_ready(done)))

    def settle(self, value: Any) -> None:
        if type(value) is not Failed:
            self.set_result(value)
        elif type(value.error) is futures.CancelledError and value.error.__cause__ is None:
            super().cancel()
            self.set_running_or_notify_cancel()
        else:
            self.set_exception(value.error)

    def give_up(self, error: BaseException) -> bool:
        """Ends the call if it still waits for its arguments, and returns whether it did."""
        session = self._channel.session
        with session.books:
            was_waiting = self.task == -1 and self in session.deferred
            if was_waiting:
                session.deferred.discard(self)
        if was_waiting:
            self.settle(Failed(error))
            session.close_if_done()
        return was_waiting

    def cancel(self) -> bool:
        """True only if the call has not run and never will."""
        if (
            not self.give_up(futures.CancelledError())
            and self.task >= 0
            and not self.done()
            and self._channel.withdraw([(self.task, self.task + 1)], recall=False)
        ):
            # Another thread may be the one that settles it.
            futures.wait([self])
        return self.cancelled()

    def running(self) -> bool:
        return not self.done() and self.task in self._channel.running()


def futures_among(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[futures.Future[Any]]:
    """Arguments that are futures, or lists or tuples that start with one."""
    found = []
    for value in (*args, *kwargs.values()) if kwargs else args:
        if isinstance(value, futures.Future):
            found.append(value)
        elif type(value) in _CONTAINERS and value and isinstance(value[0], futures.Future):
            found.extend(it for it in value if isinstance(it, futures.Future))
    return found


def _resolved(value: Any) -> Any:
    if isinstance(value, futures.Future):
        return value.result()
    return type(value)(map(_resolved, value)) if futures_among((value,), {}) else value


def _in_turn(step: Callable[[], None]) -> None:
    """A failure runs down a chain of futures in a loop, which no length can make overflow the stack."""
    steps = _per_thread.__dict__.setdefault("steps", [])
    steps.append(step)
    if len(steps) == 1:
        try:
            for step in steps:
                step()
        finally:
            steps.clear()
