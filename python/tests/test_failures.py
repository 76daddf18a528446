"""A bad call fails alone, with its cause."""

import ctypes
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import oarsman
import pytest
from support import PATIENCE, note, notes, until


class Picky(Exception):
    def __init__(self, *, code):
        super().__init__(f"code {code}")
        self.code = code


class OnLoad:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call[0], self.call[1:]


def throw(error):
    raise error


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def spin():
    while True:
        pass


def test_an_exception_comes_back_as_itself(any_pool):
    error = any_pool.submit(lambda: throw(Picky(code=7))).exception()
    assert (type(error), str(error), error.code) == (Picky, "code 7", 7)
    assert "in throw\n    raise error" in str(error.__cause__)
    error = any_pool.submit(open, "absent").exception()
    assert (type(error), error.filename) == (FileNotFoundError, "absent")


BAD_CALLS = {
    "exit": (lambda: sys.exit(3), SystemExit, "3"),
    "interrupt": (lambda: throw(KeyboardInterrupt("k")), KeyboardInterrupt, "k"),
    "_exit": (lambda: os._exit(7), oarsman.TaskDied, "7"),
    "_exit 0": (lambda: os._exit(0), oarsman.TaskDied, "0"),
    "segfault": (segfault, oarsman.TaskDied, "SEGV"),
    "result": (threading.Lock, pickle.PicklingError, "lock"),
    "exception": (lambda: throw(KeyError(threading.Lock())), oarsman.RemoteError, "KeyError"),
    "result that raises": (lambda: OnLoad(int, "x"), ValueError, "'x'"),
    "result that exits": (lambda: OnLoad(sys.exit, 4), SystemExit, "4"),
}


def test_batch_mates_succeed(any_pool):
    for name, (bad, kind, text) in BAD_CALLS.items():
        values = list(
            any_pool.map(lambda x, bad=bad: bad() if x == 1500 else x, range(2000), return_exceptions=True)
        )
        error = values.pop(1500)
        assert (type(error), text in str(error)) == (kind, True), (name, error)
        assert values == [*range(1500), *range(1501, 2000)], name


@pytest.mark.parametrize("endless", [spin, lambda: sum(range(10**15))], ids=["python", "holding the GIL"])
def test_an_endless_call_times_out_alone(any_pool, endless):
    limited = any_pool.options(timeout=1)
    values = list(limited.map(lambda x: endless() if x == 700 else x, range(999), return_exceptions=True))
    assert type(values.pop(700)) is oarsman.TaskTimeout
    assert values == [*range(700), *range(701, 999)]


def test_the_initializer_does_not_count_toward_a_timeout():
    with oarsman.Executor(1, initializer=time.sleep, initargs=(1.5,)) as pool:
        assert pool.options(timeout=1).submit(abs, -1).result() == 1


def test_what_cannot_travel_fails_alone(pool):
    lock = threading.Lock()
    assert "lock" in str(pool.submit(lambda: lock).exception())
    with pytest.raises(TypeError, match="lock"):
        pool.map(lambda _: lock, [1])
    inputs = [1, lock, OnLoad(int, "x"), OnLoad(os._exit, 1), OnLoad(sys.exit), 2]
    kinds = list(map(type, pool.map(str, inputs, return_exceptions=True)))
    assert kinds == [str, TypeError, ValueError, oarsman.TaskDied, SystemExit, str]


def test_a_function_that_loads_only_sometimes_is_never_taken_for_a_value(single):
    def load():
        note("tried")
        return abs if len(notes()) > 1 else throw(OSError("busy"))

    values = list(single.map(OnLoad(load), [-1, -2, -3], return_exceptions=True))
    assert all(it == place or type(it) is OSError for place, it in enumerate(values, 1))
    assert values[-1] == 3


def test_retries(any_pool):
    def flaky(name, fail):
        note("tried", name)
        return len(notes(name)) if len(notes(name)) == 3 else fail()

    assert any_pool.options(retries=2).submit(flaky, "raises", lambda: 1 / 0).result() == 3
    assert any_pool.options(retries=2).submit(flaky, "dies", segfault).result() == 3
    assert (
        type(any_pool.options(retries=1).submit(flaky, "few", lambda: 1 / 0).exception()) is ZeroDivisionError
    )
    assert len(notes("few")) == 2


def test_at_most_once_repeats_no_batch_mate(pool):
    once = pool.options(at_most_once=True)
    values = list(once.map(lambda x: note(x) % 50 or os._exit(1), range(1, 200), return_exceptions=True))
    assert [place for place, it in enumerate(values, 1) if type(it) is oarsman.TaskDied] == [50, 100, 150]
    assert sorted(map(int, notes())) == list(range(1, 200))


def test_prints_reach_the_caller_and_corrupt_nothing(any_pool, capsys):
    def noisy(x):
        print(f"out {x}")
        os.write(2, b"\xff\0" * 3)
        return x, sys.stdin.read()

    assert list(any_pool.map(noisy, range(300))) == [(x, "") for x in range(300)]
    out, err = capsys.readouterr()
    assert (sorted(out.splitlines()), len(err)) == (sorted(f"out {x}" for x in range(300)), 1800)
    any_pool.submit(print, "€" * 1_000_000).result()
    out = capsys.readouterr().out
    assert (len(out), set(out)) == (1_000_001, {"€", "\n"})


@pytest.mark.parametrize("sent", [signal.SIGSTOP, signal.SIGKILL])
def test_an_idle_runner_that_stands_still_is_replaced(single, sent):
    runner = single.submit(os.getpid).result()
    os.kill(runner, sent)

    def stands_still():
        try:
            states = [it.read_text().split()[2] for it in Path(f"/proc/{runner}/task").glob("*/stat")]
        except OSError:
            return False
        return set(states) == {"T"} or states in ([], ["Z"])

    until(stands_still)
    assert single.submit(os.getpid).result(PATIENCE) != runner


def test_a_call_may_fork(pool):
    def fork():
        child = os.fork()
        return "child" if child == 0 else os.waitpid(child, 0)[1]

    assert [pool.submit(fork).result() for _ in range(3)] == [0, 0, 0]


def test_a_failed_initializer_breaks_the_pool(make_pool):
    pool = make_pool(initializer=int, initargs=("x",))
    with pytest.raises(oarsman.BrokenPool, match="initializer raised ValueError"):
        pool.submit(int).result()
    with pytest.raises(oarsman.BrokenPool):
        pool.submit(int)


def test_a_failed_command(pool):
    error = pool.run("echo no >&2; exit 3").exception()
    assert (type(error), error.returncode, error.stderr) == (subprocess.CalledProcessError, 3, "no\n")
