"""Chemical equilibrium on NumPy arrays. Temperatures are in K and pressures in kPa.

>>> from oarsman import chem
>>> chem.solve([2000, 3000], 101.325, "1:CO2", "CO2 CO O2")["CO2"].round(3)
array([0.978, 0.462])
"""

from __future__ import annotations

import atexit
import functools
import json
import os
import socket
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._bridge import STOPPED, find_program
from ._errors import BrokenPool

__all__ = ["ChemError", "Equilibrium", "solve"]

Floats = NDArray[np.float64]
File = str | os.PathLike[str]

# A process is worth its start for about so many mole fractions, and gets at most so many cells at a time.
_LEAST_SHARE = 100_000
_MOST_CELLS = 1 << 18


class ChemError(ValueError):
    """The call is wrong, or its one cell has no answer."""


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """The answers, in the shape of the cells. `result["CO2"]` gives one species' mole fractions."""

    temperature: Floats
    species: tuple[str, ...]
    #: The last axis follows `species`. Each is a share of all moles, condensed ones included.
    mole_fractions: Floats
    #: Why cells failed, by their index. Their numbers are NaN.
    failures: dict[tuple[int, ...], str]

    def __getitem__(self, name: str) -> Floats:
        if name not in self.species:
            raise KeyError(f"{name!r} is not among the result's species")
        return self.mole_fractions[..., self.species.index(name)][()]


def solve(
    temperature: ArrayLike,
    pressure: ArrayLike,
    reactants: str | Mapping[str, ArrayLike],
    products: str | Sequence[str] | None = None,
    *,
    mode: str = "tp",
    ions: bool = False,
    species: str | Sequence[str] | None = None,
    thermo: File | Sequence[File] = (),
    standard_pressure: float | None = None,
    jobs: int | None = None,
    cluster: bool = False,
) -> Equilibrium:
    """Finds the equilibrium of each cell. The temperature, the pressure and the moles broadcast together.

    `reactants` is text such as "1:CH4,2:O2", or moles by name. `products` default to all that the elements
    allow, and `species` picks some for the result. Under `mode="hp"` the temperature is the reactants'.
    In an array, a cell without an answer gets NaN and a warning; a single cell raises `ChemError`.
    """
    if jobs is not None and jobs < 1:
        raise ValueError("jobs must be at least 1")
    is_text = isinstance(reactants, str)
    setup = _prepare(
        reactants=reactants if is_text else None,
        names=() if is_text else tuple(reactants),
        products=_listed(products) or "",
        mode=mode,
        ions=ions,
        species=_listed(species),
        files=tuple(map(_stamped, [thermo] if isinstance(thermo, str | os.PathLike) else thermo)),
        standard_pressure=standard_pressure,
        cluster=cluster,
        jobs=jobs if cluster else None,
    )
    moles = setup.moles if isinstance(reactants, str) else reactants.values()
    columns = [np.asarray(column, dtype=np.float64) for column in (temperature, pressure, *moles)]
    shape = np.broadcast_shapes(*{column.shape for column in columns})
    cells, answers = np.empty((*shape, len(columns))), np.empty((*shape, 1 + len(setup.species)))
    for place, column in enumerate(columns):
        cells[..., place] = column
    flat = [array.reshape(-1, array.shape[-1]) for array in (cells, answers)]
    failed = _solve_in_shares(setup.line, flat[0], flat[1], 1 if cluster else jobs)
    if failed and not shape:
        raise ChemError(failed[0][1])
    failures = {tuple(map(int, np.unravel_index(place, shape))): cause for place, cause in failed}
    if failures:
        index, cause = next(iter(failures.items()))
        warnings.warn(f"{len(failures)} of the cells failed, first {index}: {cause}", RuntimeWarning, 2)
    return Equilibrium(answers[..., 0][()], setup.species, answers[..., 1:], failures)


def _listed(names: str | Sequence[str] | None) -> str | None:
    return names if names is None or isinstance(names, str) else " ".join(names)


def _stamped(file: File) -> tuple[str, int]:
    """A file that has changed is read again."""
    return (file, 0) if file == "builtin" else (os.path.abspath(file), os.stat(file).st_mtime_ns)


@dataclass(frozen=True)
class _Setup:
    line: bytes
    species: tuple[str, ...]
    moles: list[float]


@functools.lru_cache(maxsize=256)
def _prepare(files: tuple[tuple[str, int], ...], **settings: Any) -> _Setup:
    line = json.dumps({**settings, "thermo": [path for path, _ in files], "stamps": files}).encode()
    with _Helper.take() as helper:
        helper.send(line, np.empty(0))
        description = helper.reply()
    return _Setup(line, tuple(description["species"]), description["moles"])


def _solve_in_shares(line: bytes, cells: Floats, answers: Floats, jobs: int | None) -> list[tuple[int, str]]:
    def solve_share(share: range) -> list[tuple[int, str]]:
        with _Helper.take() as helper:
            failures = helper.solve(line, cells[share.start : share.stop], answers[share.start : share.stop])
        return [(share.start + place, cause) for place, cause in failures]

    count = len(cells)
    if answers.size < 2 * _LEAST_SHARE:
        return solve_share(range(count)) if count else []
    jobs = min(jobs or len(os.sched_getaffinity(0)), answers.size // _LEAST_SHARE)
    size = min(-(-count // jobs), _MOST_CELLS)
    with ThreadPoolExecutor(jobs) as threads:
        shares = threads.map(
            solve_share, [range(count)[start : start + size] for start in range(0, count, size)]
        )
        return [failure for failures in shares for failure in failures]


def _worded(error: dict[str, str]) -> str:
    return f"{error['message']}; {error['help']}" if error["help"] else error["message"]


_idle: list[_Helper] = []


class _Helper:
    """A process of `oarsman chem pipe`. One thread uses it at a time, and it ends when we hang up."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        theirs.settimeout(None)
        with theirs:
            # Ctrl-C is for the interpreter to deal with.
            self._process = subprocess.Popen(
                [find_program(), "chem", "pipe"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                start_new_session=True,
            )
        self._replies = self._socket.makefile("rb")

    @staticmethod
    def take() -> _Helper:
        try:
            helper = _idle.pop()
        except IndexError:
            return _Helper()
        if helper._process.poll() is None:
            return helper
        helper.end()
        return _Helper.take()

    def __enter__(self) -> _Helper:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """After an error, the two ends may disagree on where a reply starts."""
        if error is None:
            _idle.append(self)
            return
        self.end()
        if isinstance(error, ConnectionError):
            raise BrokenPool(STOPPED) from error

    def hang_up(self) -> None:
        self._replies.close()
        self._socket.close()

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self.hang_up()

    def send(self, line: bytes, cells: Floats) -> None:
        self._socket.sendall(b"".join([b"%d %b\n" % (len(cells), line), cells.data]))

    def reply(self) -> dict[str, Any]:
        if not (line := self._replies.readline()):
            raise ConnectionError
        reply: dict[str, Any] = json.loads(line)
        if error := reply.get("error"):
            raise (ChemError if error["kind"] == "Invalid" else BrokenPool)(_worded(error))
        return reply

    def solve(self, line: bytes, cells: Floats, answers: Floats) -> list[tuple[int, str]]:
        self.send(line, cells)
        done, failures = 0, []
        while done < len(cells):
            reply = self.reply()
            batch = answers[done : done + reply["cells"]]
            if self._replies.readinto(batch.data.cast("B")) < batch.nbytes:
                raise ConnectionError
            failures += [(done + place, _worded(error)) for place, error in reply["failures"]]
            done += len(batch)
        return failures


@atexit.register
def _end_helpers() -> None:
    while _idle:
        _idle.pop().end()


def _leave_helpers_to_the_parent() -> None:
    while _idle:
        _idle.pop().hang_up()


os.register_at_fork(after_in_child=_leave_helpers_to_the_parent)
