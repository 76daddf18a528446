"""Behind an executor: its jobs, who waits for each task, and the threads that talk to the engine."""

from __future__ import annotations

import _thread
import atexit
import bisect
import contextlib
import json
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from typing import Any, Protocol

from ._bridge import CANCELLED, ENDED, STOPPED, VALUES, Bridge, Event
from ._errors import BrokenPool, call_error, engine_error
from ._frames import PROTOCOL
from ._packing import FULL_PACK, MOST_IN_PACK, Failed, unpack_values
from ._settings import CallOptions, RemoteJob, Site


class Sink(Protocol):
    """Takes the outcomes of the tasks of one pack, each once. Places count from the start of the pack."""

    def deliver(self, place: int, values: list[Any], are_atoms: bool) -> None: ...


class Call(Protocol):
    task: int

    def settle(self, value: object) -> None: ...


class _Calls:
    def __init__(self, calls: list[Call]) -> None:
        self._calls: list[Any] = calls

    def deliver(self, place: int, values: list[Any], are_atoms: bool) -> None:
        calls = self._calls[place : place + len(values)]
        self._calls[place : place + len(values)] = [None] * len(values)
        for call, value in zip(calls, values, strict=True):
            try:
                call.settle(value)
            except BaseException as error:
                # Futures catch only a callback's `Exception`, and other calls still need this thread.
                if threading.current_thread() is threading.main_thread():
                    raise
                sys.excepthook(type(error), error, error.__traceback__)


class _Pending:
    """A pack with tasks that have no outcome yet."""

    def __init__(self, size: int, sink: Sink) -> None:
        self.sink = sink
        self.is_settled = bytearray(size)
        self.left = size


class Channel(RemoteJob):
    """One job. Its tasks are numbered here, in the order in which their packs are sent."""

    def __init__(self, session: Session, number: int) -> None:
        super().__init__(session.bridge, number)
        self.session = session
        self.failure: Exception | None = None
        self.next_task = 0
        self._starts: list[int] = []
        self._pending: dict[int, _Pending] = {}
        self._unsent: list[object] = []
        self._unsent_calls: list[Call] = []
        self._unsent_bytes = 0

    def submit(self, call: Call, item: object, weight: int) -> None:
        """Calls that come while others are under way are gathered, and sent by another thread."""
        session = self.session
        with session.sending:
            self.check()
            call.task = self.next_task + len(self._unsent)
            self._unsent.append(item)
            self._unsent_calls.append(call)
            self._unsent_bytes += weight
            if not self._starts or self._unsent_bytes >= FULL_PACK or len(self._unsent) >= MOST_IN_PACK:
                self.flush()
            elif len(self._unsent) == 1:
                session.has_unsent.set()

    def check(self) -> None:
        if self.failure:
            raise type(self.failure)(*self.failure.args)

    def flush(self) -> None:
        with self.session.sending:
            if self._unsent:
                items, calls = self._unsent, self._unsent_calls
                self._unsent, self._unsent_calls, self._unsent_bytes = [], [], 0
                self._send(len(items), pickle.dumps((None, None, items), PROTOCOL), _Calls(calls))

    def send(self, size: int, pack: bytes, sink: Sink) -> int:
        """Returns the pack's first task."""
        with self.session.sending:
            self.check()
            self.flush()
            return self._send(size, pack, sink)

    def _send(self, size: int, pack: bytes, sink: Sink) -> int:
        first = self.next_task
        try:
            with self.session.books:
                self._pending[first] = _Pending(size, sink)
                self.next_task += size
                self._starts.append(first)
            self.bridge.send_pack(self.number, size, pack)
        except BrokenPool:
            # The thread that receives fails whatever is pending.
            pass
        except BaseException:
            # After Ctrl-C here the two sides might number tasks differently, and mix up their values.
            self.bridge.hang_up()
            raise
        return first

    def is_idle(self) -> bool:
        return not self._unsent and not self._starts

    def withdraw(self, tasks: Iterable[tuple[int, int]], recall: bool) -> bool:
        """Cancels those that are sure never to start, and returns whether there were any.

        With `recall`, others may be cancelled later.
        """
        self.flush()
        withdrawn = []
        with contextlib.suppress(BrokenPool, ValueError):
            withdrawn = self.ask("withdraw", tasks=list(tasks), recall=recall)
        for start, end in withdrawn:
            self.fail(start, end, None)
        return bool(withdrawn)

    def running(self) -> list[int]:
        with contextlib.suppress(BrokenPool, ValueError):
            tasks: list[int] = self.ask("status")["running"]
            return tasks
        return []

    def _claim(self, start: int, end: int) -> list[tuple[Sink, int, int, int]]:
        """Marks tasks as settled. Returns the runs of them that were not: sink, place in the pack, task and
        count.
        """
        runs = []
        with self.session.books:
            index = max(bisect.bisect_right(self._starts, start) - 1, 0)
            while index < len(self._starts) and (first := self._starts[index]) < end:
                pending = self._pending[first]
                place, stop = max(start - first, 0), min(end - first, len(pending.is_settled))
                while (place := pending.is_settled.find(0, place, stop)) >= 0:
                    after = pending.is_settled.find(1, place, stop)
                    count = (stop if after < 0 else after) - place
                    pending.is_settled[place : place + count] = b"\1" * count
                    pending.left -= count
                    runs.append((pending.sink, place, first + place, count))
                if pending.left:
                    index += 1
                else:
                    del self._starts[index], self._pending[first]
        return runs

    def deliver(self, start: int, values: list[Any], are_atoms: bool) -> None:
        for sink, place, task, count in self._claim(start, start + len(values)):
            sink.deliver(place, values if count == len(values) else values[task - start :][:count], are_atoms)

    def fail(self, start: int, end: int, error: Exception | None) -> None:
        """Without an error, they are cancelled."""
        for sink, place, _, count in self._claim(start, end):
            sink.deliver(place, [Failed(error or CancelledError())] * count, False)
        self.session.close_if_done()

    def end(self, failure: Exception) -> None:
        self.failure = self.failure or failure
        self.flush()
        self.fail(0, self.next_task, self.failure)


class Session:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.bridge = Bridge(site.bridge_arguments)
        # Held while packs are numbered and sent, and briefly within that while tasks are looked up.
        self.sending, self.books = threading.RLock(), threading.RLock()
        self.has_unsent = threading.Event()
        self.is_shut_down = False
        # Calls that wait for futures among their arguments.
        self.deferred: set[Any] = set()
        self._channels: dict[CallOptions, Channel] = {}
        self._by_number: list[Channel] = []
        self._is_closed = False
        self._pid = os.getpid()
        self._receiver = threading.Thread(target=self._receive, name="oarsman-receiver", daemon=True)
        self._sender = threading.Thread(target=self._send, name="oarsman-sender", daemon=True)
        self._sender.start()
        self._receiver.start()
        _sessions.add(self)

    def check_open(self) -> None:
        if self.is_shut_down:
            if os.getpid() != self._pid:
                raise RuntimeError("a pool works only in the process that made it")
            raise RuntimeError("cannot schedule new futures after shutdown")

    def clean_up(self, step: Callable[[], object]) -> None:
        """For finalizers, which the garbage collector may run in the middle of this session's own work."""
        locks: tuple[Any, ...] = (self.sending, self.books, self.bridge.lock)
        if any(lock._is_owned() for lock in locks):
            _thread.start_new_thread(step, ())
        else:
            step()

    def channel(self, options: CallOptions) -> Channel:
        if channel := self._channels.get(options):
            return channel
        with self.sending:
            if options not in self._channels:
                channel = Channel(self, len(self._by_number))
                # Its number is used up even if opening fails.
                self._by_number.append(channel)
                channel.open(self.site, options, "Python calls")
                channel.ask("collect")
                self._channels[options] = channel
            return self._channels[options]

    def _send(self) -> None:
        while self.has_unsent.wait() and not self._is_closed:
            self.has_unsent.clear()
            for channel in list(self._by_number):
                channel.flush()

    def _receive(self) -> None:
        try:
            while event := self.bridge.next_event():
                self._handle(event)
                if self.is_shut_down:
                    self.close_if_done()
        finally:
            self._is_closed = True
            self.has_unsent.set()
            self.bridge.close()
            for channel in list(self._by_number):
                channel.end(BrokenPool(STOPPED))
            for call in list(self.deferred):
                call.give_up(BrokenPool(STOPPED))
            _sessions.discard(self)

    def _handle(self, event: Event) -> None:
        kind, first, count, number, payload = event
        channel = self._by_number[number]
        if kind == VALUES:
            channel.deliver(first, *unpack_values(payload))
        elif kind == CANCELLED:
            channel.fail(first, first + count, None)
        elif kind == ENDED:
            error = json.loads(payload)
            failure = BrokenPool(*engine_error(error).args) if error else BrokenPool("the job was cancelled")
            # Whoever is sending may be waiting for this thread to read on.
            threading.Thread(target=channel.end, args=(failure,), daemon=True).start()
        else:
            channel.deliver(first, [Failed(call_error(count, payload))], False)

    def close_if_done(self) -> None:
        if self.is_shut_down and not self.deferred:
            with self.sending:
                if not self.deferred and all(channel.is_idle() for channel in self._by_number):
                    self.bridge.hang_up()

    def cancel_all(self, recall: bool) -> None:
        for call in list(self.deferred):
            call.cancel()
        for channel in list(self._channels.values()):
            channel.flush()
            channel.withdraw([(0, channel.next_task)], recall)

    def shut_down(self, wait: bool) -> None:
        if os.getpid() != self._pid:
            return
        self.is_shut_down = True
        self.close_if_done()
        if wait and threading.current_thread() is not self._receiver:
            try:
                self._receiver.join()
                self._sender.join()
            except KeyboardInterrupt:
                self.bridge.hang_up()
                raise

    def terminate(self) -> None:
        self.is_shut_down = True
        self.bridge.hang_up()
        self.shut_down(wait=True)


def _disown_sessions() -> None:
    """A forked child has none of their threads, and one of those may have held a lock."""
    for session in _sessions:
        session.sending, session.books = threading.RLock(), threading.RLock()
        session.is_shut_down = True


_sessions: set[Session] = set()
os.register_at_fork(after_in_child=_disown_sessions)


@atexit.register
def _finish_sessions() -> None:
    """As with the standard executors, pending calls finish first, unless the program was interrupted."""
    is_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for session in list(_sessions):
        if is_interrupted:
            session.terminate()
        session.shut_down(wait=True)
