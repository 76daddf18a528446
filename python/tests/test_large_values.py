"""Large arguments and results."""

import itertools
import os
import resource

import numpy as np
import oarsman
from support import note, notes


def file_behind(array):
    address = array.ctypes.data
    with open("/proc/self/maps") as maps:
        for span, _, _, _, inode, *_ in map(str.split, maps):
            start, end = (int(it, 16) for it in span.split("-"))
            if start <= address < end:
                return int(inode)


def test_an_array_is_one_file_for_all_calls_of_a_worker(any_pool):
    array = np.arange(500_000)
    calls = [any_pool.submit(lambda a, _: file_behind(a), array, x) for x in range(10)]
    files = {it.result() for it in calls} | set(any_pool.map(file_behind, [array, array.copy()] * 5))
    files |= set(any_pool.map(lambda _: file_behind(array), range(10)))
    assert len(files) == 1 and files != {0}


def test_a_call_may_change_its_array(any_pool):
    def change(array, x):
        array += x
        return array[-1]

    for size in (10, 100_000):
        array = np.ones(size)
        assert list(any_pool.map(change, itertools.repeat(array), range(30))) == list(range(1, 31))
        assert array.sum() == size


def test_the_caller_may_change_an_array_after_submitting_it(single):
    array, calls = np.zeros(100_000), []
    for _ in range(5):
        calls.append(single.submit(np.max, array))
        array += 1
    assert [it.result() for it in calls] == [0, 1, 2, 3, 4]


def test_arrays_keep_their_form(pool):
    grid = np.arange(200_000.0).reshape(400, 500)
    arrays = [grid, grid.T, grid[::2, ::3], grid[:0], grid.astype(">i4"), grid.astype("M8[s]"), grid > 5]
    for sent, back in zip(arrays, pool.map(lambda x: x, arrays), strict=True):
        assert back.flags.writeable and np.array_equal(back, sent)


def test_a_call_may_have_more_arrays_than_open_files():
    arrays = [np.full(8192, x) for x in range(300)]
    with oarsman.Executor(
        1, initializer=resource.setrlimit, initargs=(resource.RLIMIT_NOFILE, (256, 256))
    ) as pool:
        assert pool.submit(lambda them: [it[0] for it in them], arrays).result() == list(range(300))


def test_a_shared_value_is_loaded_once_in_each_runner(single):
    class Counted:
        def __reduce__(self):
            return note, ("loaded",)

    shared = oarsman.share([Counted(), os.urandom(200_000)])
    calls = [single.submit(lambda value: len(value[1]), shared) for _ in range(5)]
    assert [it.result() for it in calls] + list(single.map(lambda _: len(shared[1]), "ab")) == [200_000] * 7
    assert notes() == ["loaded"]


def test_values_larger_than_any_message(any_pool):
    data = os.urandom(1 << 20) * 40
    calls = [any_pool.submit(int), any_pool.submit(lambda x: x + b"!", data), any_pool.submit(int)]
    is_intact = [it.result() for it in calls] == [0, data + b"!", 0]
    assert is_intact
