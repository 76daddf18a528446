"""What any `concurrent.futures.Executor` does."""

import asyncio
import gc
import sys
import threading
import weakref
from concurrent import futures

import oarsman
import pytest
from support import PATIENCE, hold, note, notes, occupy, release, until


class Thing:
    def method(self, _=None):
        return Thing()


def test_submit_passes_any_keyword(any_pool):
    future = any_pool.submit(lambda *args, **kwargs: (args, kwargs), 1, fn=2, self=3)
    assert isinstance(any_pool, futures.Executor) and isinstance(future, futures.Future)
    assert future.result() == ((1,), {"fn": 2, "self": 3})


def test_map_is_like_the_builtin(any_pool):
    assert list(any_pool.map(lambda x: x * x, range(50_000))) == [x * x for x in range(50_000)]
    assert list(any_pool.map(pow, range(9), range(5), chunksize=2)) == [1, 1, 4, 27, 256]
    assert list(any_pool.map(abs, [])) == []
    mixed = [(), (1,), ([1],), None, "\ud800", b"", {"a": 1}, 1j]
    assert list(any_pool.map(lambda x: x, mixed)) == mixed


@pytest.mark.parametrize(
    "call",
    [
        lambda pool: oarsman.Executor(0),
        lambda pool: oarsman.Executor(-1),
        lambda pool: pool.map(abs, [1], chunksize=0),
        lambda pool: pool.map(abs, [1], buffersize=0),
    ],
)
def test_counts_must_be_positive(pool, call):
    with pytest.raises(ValueError, match="must be"):
        call(pool)


def test_map_raises_at_the_failed_input(pool):
    values = pool.map(lambda x: 6 // x, [1, 2, 0, 3])
    assert [next(values), next(values)] == [6, 3]
    with pytest.raises(ZeroDivisionError):
        next(values)
    assert list(values) == []


def test_map_runs_without_being_read(pool):
    pool.map(note, range(5))
    pool.shutdown()
    assert sorted(notes()) == list("01234")


def test_a_map_that_times_out_cancels_its_calls(single):
    occupy(single)
    with pytest.raises(futures.TimeoutError):
        next(single.map(note, range(5), timeout=0.01))
    release()
    single.shutdown()
    assert notes() == []


def test_wait_and_as_completed(pool):
    slow, good, bad = occupy(pool), pool.submit(int), pool.submit(int, "x")
    assert bad in futures.wait([slow, bad], return_when=futures.FIRST_EXCEPTION).done
    assert futures.wait([slow, good], return_when=futures.FIRST_COMPLETED) == ({good}, {slow})
    assert futures.wait([slow, good, good], timeout=0) == ({good}, {slow})
    with pytest.raises(futures.TimeoutError):
        slow.result(timeout=0)
    in_turn = futures.as_completed([slow, good, bad, good])
    assert {next(in_turn), next(in_turn)} == {good, bad}
    release()
    assert list(in_turn) == [slow]


def test_asyncio(pool):
    async def gather():
        loop = asyncio.get_running_loop()
        calls = (loop.run_in_executor(pool, int, text) for text in "12x")
        return await asyncio.gather(*calls, return_exceptions=True)

    *values, error = asyncio.run(gather())
    assert (values, type(error)) == ([1, 2], ValueError)


def test_only_a_call_that_never_runs_is_cancelled(single):
    running, waiting = occupy(single), single.submit(note, "ran")
    until(running.running)
    assert not waiting.running()
    assert waiting.cancel() and waiting.cancel() and not running.cancel()
    assert futures.wait([waiting], timeout=0).done == {waiting}
    release()
    assert running.result() == "held" and not running.cancel()
    single.shutdown()
    assert notes() == []


def test_cancel_tells_the_truth_in_a_race(any_pool):
    any_pool.submit(int).result()
    calls = [any_pool.submit(note, number) for number in range(400)]
    kept = [number for number in reversed(range(400)) if number % 3 or not calls[number].cancel()]
    any_pool.shutdown()
    assert sorted(map(int, notes())) == sorted(kept)
    assert [calls[number].result() for number in kept] == kept


def test_callbacks_may_submit(pool):
    last = futures.Future()

    def go_on(future):
        if future.result() == 20:
            last.set_result(20)
        else:
            pool.submit(lambda x: x + 1, future.result()).add_done_callback(go_on)

    pool.submit(int).add_done_callback(go_on)
    assert last.result(PATIENCE) == 20


def test_a_callback_that_exits_harms_no_other_call(single):
    single.submit(hold).add_done_callback(lambda _: sys.exit(1))
    others = [single.submit(abs, -number) for number in range(50)]
    release()
    assert [it.result(PATIENCE) for it in others] == list(range(50))


def test_many_threads_share_a_pool(pool):
    def use(offset):
        calls = [pool.submit(lambda x: x + offset, x) for x in range(200)]
        return [it.result() for it in calls] + list(pool.map(lambda x: x + offset, range(200, 400)))

    with futures.ThreadPoolExecutor(6) as threads:
        assert list(threads.map(use, range(6))) == [list(range(it, it + 400)) for it in range(6)]


def test_nothing_is_kept_of_finished_calls(pool):
    argument = Thing()
    future = pool.submit(argument.method, argument)
    gone = [weakref.ref(it) for it in (argument, future, future.result())]
    del argument, future
    until(lambda: gc.collect() >= 0 and not any(it() for it in gone))
    for value in pool.map(Thing().method, range(10)):
        reference = weakref.ref(value)
        del value
        assert reference() is None


def test_a_call_may_have_a_pool_of_its_own(pool):
    def nested():
        with oarsman.Executor(1) as inner:
            return sum(inner.map(abs, range(10)))

    assert pool.submit(nested).result() == 45


def test_shutdown_ends_the_threads():
    before = set(threading.enumerate())
    with oarsman.Executor(1) as pool:
        assert pool.submit(int).result() == 0
    assert set(threading.enumerate()) <= before
