"""Futures as arguments."""

from concurrent import futures

from support import note, notes, occupy, release


def test_futures_are_replaced_by_their_values(any_pool):
    two, foreign = any_pool.submit(abs, -2), futures.Future()
    total = any_pool.submit(sum, [two, any_pool.submit(pow, two, exp=two), foreign], start=two)
    any_pool.shutdown(wait=False)
    foreign.set_result(10)
    assert total.result() == 18


def test_a_failure_runs_down_a_long_chain(pool):
    last = pool.submit(int, occupy(pool))
    for _ in range(3000):
        last = pool.submit(note, last)
    release()
    assert (type(last.exception()), notes()) == (ValueError, [])


def test_cancelling_a_call_cancels_those_that_need_it(pool):
    first = occupy(pool)
    second = pool.submit(note, first)
    third = pool.submit(note, second)
    assert second.cancel() and third.cancelled()
    release()
    pool.shutdown()
    assert (first.result(), notes()) == ("held", [])
