"""Named jobs, which outlive the process that started them."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, Generic, TypeVar

from ._bridge import CANCELLED, ENDED, STOPPED, VALUES, Bridge
from ._errors import BrokenPool, call_error, engine_error
from ._mapping import Piece, hand_out
from ._packing import Failed, Packer, unpack_values
from ._progress import ProgressBar
from ._settings import CallOptions, RemoteJob, Site

T = TypeVar("T")


class Job(Generic[T]):
    """A map whose inputs and results are kept until it is deleted. `Executor.start` and `Executor.resume`
    give one.

    A local job runs while its object is open. A served one runs whether or not anybody is attached.
    """

    name: str
    id: str

    def __init__(self, site: Site, name: str) -> None:
        self.name = name
        self._site = site
        self._job = RemoteJob(Bridge(site.bridge_arguments), 0)
        self._is_closed = False

    def _start(
        self, options: CallOptions, function: Callable[..., T], iterables: Sequence[Iterable[Any]]
    ) -> None:
        packer = Packer(function, iterables, self._job.send_blobs)
        self.id = self._job.open(
            self._site, options, getattr(function, "__qualname__", "Python calls"), self.name
        )
        while not packer.is_done:
            for pack in packer.packs():
                if isinstance(pack, Failed):
                    raise pack.error
                self._job.bridge.send_pack(0, pack.size, pack.data)
        self._job.ask("seal")

    def _attach(self, failed: bool) -> None:
        self.id = self._job.ask("attach", name=self.name, failed=failed)

    def status(self) -> dict[str, Any]:
        """What `oarsman status --json` prints."""
        with self._watcher() as watcher:
            status: dict[str, Any] = watcher.ask("status")["status"]
            return status

    def wait(self) -> None:
        """Returns when the job has ended, or has been closed."""
        while not self._is_closed and not self._job.ask("has_ended_soon"):
            pass

    @contextlib.contextmanager
    def _watcher(self) -> Iterator[RemoteJob]:
        """An engine's process for one reading, which then works after `close` too, and disturbs no other."""
        watcher = RemoteJob(Bridge(self._site.bridge_arguments), 0)
        try:
            watcher.ask("watch", job=self.id)
            yield watcher
        finally:
            watcher.bridge.close()

    def results(self, *, return_exceptions: bool = False, progress: bool = False) -> Iterator[T]:
        """All values in the order of the inputs: those that are recorded, and the rest as they come."""
        early: dict[int, Piece] = {}
        next_place = 0
        for piece in self._pieces(progress):
            early[piece[0]] = piece
            while next_place in early:
                _, values, are_atoms = early.pop(next_place)
                next_place += len(values)
                yield from hand_out(values, are_atoms, return_exceptions)

    def completed(
        self, *, return_exceptions: bool = False, progress: bool = False
    ) -> Iterator[tuple[int, T]]:
        """All values as they were recorded, each with the place of its input."""
        for first, values, are_atoms in self._pieces(progress):
            yield from enumerate(hand_out(values, are_atoms, return_exceptions), first)

    def _pieces(self, progress: bool) -> Iterator[Piece]:
        bar = ProgressBar(self.status()["total"]) if progress else None
        with self._watcher() as reader, contextlib.ExitStack() as cleanup:
            if bar:
                cleanup.callback(bar.finish)
            reader.ask("collect")
            while event := reader.bridge.next_event():
                kind, first, count, _, payload = event
                if kind == ENDED:
                    if error := json.loads(payload):
                        raise engine_error(error)
                    return
                if kind == VALUES:
                    values, are_atoms = unpack_values(payload)
                elif kind == CANCELLED:
                    values, are_atoms = [Failed(CancelledError())] * count, False
                else:
                    values, are_atoms = [Failed(call_error(count, payload))], False
                if bar:
                    bar.advance(len(values))
                yield first, values, are_atoms
            raise BrokenPool(STOPPED)

    def close(self) -> None:
        """Stops a local job's tasks. Nothing that was recorded is lost."""
        self._is_closed = True
        self._job.bridge.close()

    def delete(self) -> None:
        """Ends the job, and removes its inputs and results."""
        self.close()
        bridge = Bridge(self._site.bridge_arguments)
        try:
            bridge.ask(0, "delete", name=self.name)
        finally:
            bridge.close()
