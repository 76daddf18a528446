"""The executor."""

from __future__ import annotations

import copy
import math
import operator
import os
import subprocess
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from collections.abc import Mapping as Table
from concurrent import futures
from types import TracebackType
from typing import Any, TypeVar

from ._future import Future, futures_among
from ._job import Job
from ._mapping import Mapping
from ._packing import Packer
from ._progress import ProgressBar
from ._session import Session
from ._settings import CallOptions, Site

T = TypeVar("T")
Path = str | os.PathLike[str]

# A lazy map keeps at least so many calls under way for each slot.
_CALLS_PER_SLOT = 4


class _Lease:
    """Shared by executors that differ only in their options. With the last, the session shuts down."""

    def __init__(self, session: Session) -> None:
        weakref.finalize(self, session.clean_up, lambda: session.shut_down(wait=False)).atexit = False
        self.jobs: list[Job[Any]] = []


class Executor(futures.Executor):
    """A `concurrent.futures.Executor` whose calls are recorded in a ledger and run in long-lived processes.

    `initializer(*initargs)` runs once in each of those. `offer` says how much this machine has of named
    resources.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        cwd: Path | None = None,
        env: Table[str, str] | None = None,
        offer: Table[str, float] | None = None,
    ) -> None:
        arguments = [f"--offer={name}={amount}" for name, amount in (offer or {}).items()]
        if max_workers is not None:
            arguments.append(f"--slots={_positive(max_workers)}")
        start = _initializer(initializer, initargs)
        self._open(
            Site(arguments, False, sys.executable, os.path.abspath(cwd or "."), dict(env or {}), None, start)
        )

    @classmethod
    def connect(
        cls,
        credentials: Path | None = None,
        *,
        max_workers: int | None = None,
        python: Path | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        cwd: Path | None = None,
        env: Table[str, str] | None = None,
    ) -> Executor:
        """Runs calls on the served cluster of the state folder, or on the one that a `credentials` file
        names.

        Workers run `python`, by default this interpreter's path, in `cwd`, by default the current folder.
        """
        arguments = ["--served", *([f"--connect={os.path.abspath(credentials)}"] if credentials else [])]
        most = None if max_workers is None else _positive(max_workers)
        interpreter, start = os.fspath(python or sys.executable), _initializer(initializer, initargs)
        executor = cls.__new__(cls)
        executor._open(
            Site(arguments, True, interpreter, os.path.abspath(cwd or "."), dict(env or {}), most, start)
        )
        return executor

    def _open(self, site: Site) -> None:
        self._session = Session(site)
        self._lease = _Lease(self._session)
        self._options = CallOptions()
        try:
            # Libraries that size their work to an executor read this name.
            self._max_workers: int = site.max_running or max(self._session.bridge.ask(0, "slots"), 1)
        except BaseException:
            self._session.terminate()
            raise

    def options(
        self,
        *,
        cpus: float | None = None,
        memory: str | None = None,
        gpus: float | None = None,
        resources: Table[str, float] | None = None,
        retries: int | None = None,
        timeout: float | None = None,
        priority: int | None = None,
        idempotent: bool | None = None,
        at_most_once: bool | None = None,
    ) -> Executor:
        """The same pool, for calls with these needs: `pool.options(memory="4G", timeout=60).submit(fit,
        frame)`.
        """
        if retries is not None and retries < 0:
            raise ValueError("retries must not be negative")
        quantities = {"cpus": cpus, "memory": memory, "gpus": gpus, "timeout": timeout}
        changes: dict[str, Any] = {
            name: str(value) for name, value in quantities.items() if value is not None
        }
        plain = {
            "retries": retries,
            "priority": priority,
            "idempotent": idempotent,
            "at_most_once": at_most_once,
        }
        changes.update((name, value) for name, value in plain.items() if value is not None)
        if resources is not None:
            changes["resources"] = tuple(sorted(f"{name}={amount}" for name, amount in resources.items()))
        view = copy.copy(self)
        view._options = self._options._replace(**changes)
        return view

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> futures.Future[T]:
        """An argument that is a future, or a list or tuple of futures, is waited for and replaced by its
        value.
        """
        session = self._session
        with session.sending:
            session.check_open()
            future: Future[T] = Future(session.channel(self._options))
            if needed := futures_among(args, kwargs):
                future.start_after(needed, fn, args, kwargs)
            else:
                future.start(fn, args, kwargs)
        return future

    def run(
        self, command: str | Iterable[Path], **options: Any
    ) -> futures.Future[subprocess.CompletedProcess[Any]]:
        """Runs a program and its arguments, or a shell line, as a task. `options` go to `subprocess.run`.

        Unless they say otherwise, its output is captured as text, and an exit status other than 0 is an
        error.
        """
        captured = (
            {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} if "capture_output" not in options else {}
        )
        options = {"check": True, "text": True, "shell": isinstance(command, str), **captured, **options}
        return self.submit(subprocess.run, command if isinstance(command, str) else list(command), **options)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
        return_exceptions: bool = False,
        progress: bool = False,
    ) -> Iterator[T]:
        """As the standard `map`, which reads all inputs at once unless it has a `buffersize`.

        `chunksize` is not needed, and is ignored. With `return_exceptions`, an error takes its call's place.
        """
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        deadline = None if timeout is None else time.monotonic() + timeout
        ahead = math.inf if buffersize is None else _positive(buffersize, "buffersize")
        return self._map(fn, iterables, ahead, True, deadline, buffersize, return_exceptions, progress)

    def imap(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        ordered: bool = True,
        buffersize: int | None = None,
        return_exceptions: bool = False,
        progress: bool = False,
    ) -> Iterator[T]:
        """A lazy map, whose inputs may be endless: it reads them only as far ahead as keeps the pool busy.

        Without `ordered`, values come as they are ready. Closing the iterator cancels the calls that have not
        started.
        """
        ahead = (
            self._max_workers * _CALLS_PER_SLOT if buffersize is None else _positive(buffersize, "buffersize")
        )
        return self._map(fn, iterables, ahead, ordered, None, buffersize, return_exceptions, progress)

    def _map(
        self,
        fn: Callable[..., T],
        iterables: tuple[Iterable[Any], ...],
        ahead: float,
        in_order: bool,
        deadline: float | None,
        buffersize: int | None,
        return_exceptions: bool,
        progress: bool,
    ) -> Iterator[T]:
        self._session.check_open()
        channel = self._session.channel(self._options)
        mapping = Mapping(
            channel,
            Packer(fn, iterables, channel.send_blobs),
            ProgressBar(_total(iterables)) if progress else None,
        )
        try:
            mapping.send(ahead) if ahead == math.inf else mapping.send_lazily(int(ahead))
        except BaseException:
            mapping.cancel()
            raise
        return mapping.values(
            in_order=in_order,
            return_exceptions=return_exceptions,
            deadline=deadline,
            least_ahead=self._max_workers * _CALLS_PER_SLOT,
            most_ahead=buffersize,
            keep_alive=self._lease,
        )

    def start(self, name: str, fn: Callable[..., T], *iterables: Iterable[Any]) -> Job[T]:
        """Starts a map that is kept under `name`. All its inputs are stored, durably, when this returns."""
        return self._job(name, lambda job: job._start(self._options, fn, iterables))

    def resume(self, name: str, *, failed: bool = False) -> Job[Any]:
        """Finds the job of that name, and lets it go on with its stored function and inputs.

        With `failed`, the calls that failed run again. Raises `LookupError` if there is no such job.
        """
        return self._job(name, lambda job: job._attach(failed))

    def _job(self, name: str, begin: Callable[[Job[T]], None]) -> Job[T]:
        self._session.check_open()
        job: Job[T] = Job(self._session.site, name)
        try:
            begin(job)
        except BaseException:
            job.close()
            raise
        self._lease.jobs.append(job)
        return job

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `wait` and without `cancel_futures`, local named jobs finish too. Otherwise they stop, to be
        resumed.
        """
        with self._session.sending:
            self._session.is_shut_down = True
        try:
            if cancel_futures:
                self._session.cancel_all(recall=True)
            self._session.shut_down(wait)
        except KeyboardInterrupt:
            self._close_jobs(finish=False)
            raise
        self._close_jobs(finish=wait and not cancel_futures)

    def terminate(self) -> None:
        """Ends the running calls too, and returns when their processes are gone. Their futures raise
        `BrokenPool`.
        """
        self._session.terminate()
        self._close_jobs(finish=False)

    def _close_jobs(self, finish: bool) -> None:
        try:
            for job in self._lease.jobs if finish and not self._session.site.is_served else ():
                job.wait()
        finally:
            while self._lease.jobs:
                self._lease.jobs.pop().close()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            self.terminate()
        else:
            self.shutdown()


def _total(iterables: tuple[Iterable[Any], ...]) -> int | None:
    try:
        return min(filter(None, map(operator.length_hint, iterables)), default=None)
    except OverflowError:
        return None


def _positive(number: int, name: str = "max_workers") -> int:
    if operator.index(number) <= 0:
        raise ValueError(f"{name} must be greater than 0")
    return number


def _initializer(
    initializer: Callable[..., object] | None, initargs: tuple[Any, ...]
) -> tuple[Callable[..., object], tuple[Any, ...]] | None:
    if initializer is not None and not callable(initializer):
        raise TypeError("initializer must be a callable")
    return None if initializer is None else (initializer, tuple(initargs))
