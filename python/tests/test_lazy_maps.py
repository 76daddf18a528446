"""Maps that read their inputs as they go."""

import gc
import itertools

import pytest
from support import hold, release


def test_inputs_may_be_endless(any_pool):
    for inputs in (itertools.count(), range(10**30)):
        values = any_pool.imap(lambda x: -x, inputs)
        assert list(itertools.islice(values, 5000)) == list(range(0, -5000, -1))
        values.close()
    any_pool.shutdown()


def test_buffersize_bounds_what_is_read(pool):
    for method in (pool.map, pool.imap):
        inputs = itertools.count()
        values = method(abs, inputs, buffersize=4)
        assert [next(values) for _ in range(10)] == list(range(10))
        assert next(inputs) <= 10 + 2 * 4


def test_unordered_values_pass_a_slow_call(pool):
    values = pool.imap(lambda x: x or hold(0), range(100), ordered=False)
    assert sorted(itertools.islice(values, 99)) == list(range(1, 100))
    release()
    assert list(values) == [0]


def test_values_come_before_the_error_of_the_inputs(pool):
    values = pool.imap(abs, (6 // x for x in (1, 2, 3, 0)))
    assert list(itertools.islice(values, 3)) == [6, 3, 2]
    with pytest.raises(ZeroDivisionError):
        next(values)


def test_maps_may_feed_each_other(pool):
    assert list(pool.imap(str, pool.imap(abs, range(-500, 0)))) == [str(x) for x in range(500, 0, -1)]


def test_a_map_may_be_collected_as_garbage_at_any_moment(pool):
    thresholds = gc.get_threshold()
    try:
        for delay in range(1, 60):
            cycle = [pool.imap(abs, itertools.count())]
            next(cycle[0])
            calls = [pool.submit(abs, -1)]
            gc.collect(0)
            cycle.append(cycle)
            del cycle
            gc.set_threshold(1, delay)
            calls += [pool.submit(len, bytes(70_000 + delay)), pool.submit(abs, -2)]
            calls[-1].running()
            gc.set_threshold(*thresholds)
            assert [it.result() for it in calls] == [1, 70_000 + delay, 2]
    finally:
        gc.set_threshold(*thresholds)


def test_progress_goes_to_stderr(pool, capsys):
    assert len(list(pool.map(abs, range(300), progress=True))) == 300
    out, err = capsys.readouterr()
    assert (out, err.count("300/300")) == ("", 1)
    assert next(pool.imap(abs, range(10**30), progress=True)) == 0
