"""However a pool or its interpreter ends, nothing is left."""

import gc
import os
import signal
import subprocess
from concurrent import futures

import oarsman
import pytest
from support import PATIENCE, await_held, note, notes, occupy, release, until


def test_a_with_block_finishes_its_calls_and_leaves_nothing(box):
    with oarsman.Executor(2) as pool:
        pool.submit(lambda: subprocess.Popen(["setsid", "sleep", "100"]).pid)
        calls = [pool.submit(len, bytes(100_000 + size)) for size in range(20)]
        values = pool.map(abs, range(-3, 0))
    assert [it.result(0) for it in calls] == list(range(100_000, 100_020))
    assert list(values) == [3, 2, 1]
    assert (box.processes(), box.files()) == ([], [])


def test_nothing_is_taken_after_shutdown(pool):
    pool.shutdown()
    pool.shutdown()
    for call in (pool.submit, pool.map, pool.imap, pool.options(retries=1).submit):
        with pytest.raises(RuntimeError, match="after shutdown"):
            call(abs, [1])


def test_shutdown_cancels_what_has_not_started(single):
    running = occupy(single)
    waiting = [single.submit(note, it) for it in range(50)] + [single.submit(note, running)]
    single.shutdown(wait=False, cancel_futures=True)
    assert all(it.cancelled() for it in waiting)
    release()
    single.shutdown()
    assert (running.result(0), notes()) == ("held", [])


def test_a_dropped_pool_finishes_its_calls(box):
    pool = oarsman.Executor(1)
    future, values = pool.submit(abs, -1), pool.imap(abs, range(100))
    del pool
    gc.collect()
    assert (future.result(), list(values)) == (1, list(range(100)))
    del values
    until(lambda: not box.processes())


def test_terminate_fails_every_future(box, single):
    calls = [occupy(single), single.submit(int), single.submit(abs, futures.Future())]
    single.terminate()
    assert [type(it.exception(0)) for it in calls] == [oarsman.BrokenPool] * 3
    assert (box.processes(), box.files()) == ([], [])


def test_the_death_of_the_engine_breaks_the_pool(box, single):
    future = occupy(single)
    os.kill(single._session.bridge._process.pid, signal.SIGKILL)
    assert isinstance(future.exception(PATIENCE), futures.BrokenExecutor)
    with pytest.raises(oarsman.BrokenPool):
        single.submit(int)
    until(lambda: not box.processes())
    with oarsman.Executor(1) as pool:
        pool.submit(int)
    assert box.files() == []


@pytest.mark.parametrize("ending", ["", "pool.shutdown(wait=False)"])
def test_calls_finish_before_the_interpreter_exits(box, ending):
    assert box.script(f"pool = oarsman.Executor(1); pool.submit(print, 'late'); {ending}") == "late\n"
    assert (box.processes(), box.files()) == ([], [])


def test_an_exit_handler_cannot_submit(box):
    source = """
        import atexit
        @atexit.register
        def late():
            try:
                pool.submit(int)
            except RuntimeError as error:
                print(error)
        pool = oarsman.Executor(1)
    """
    assert "after shutdown" in box.script(source)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize(
    "use",
    [
        "with oarsman.Executor(2) as pool: list(pool.map(work, range(9)))",
        "with oarsman.Executor(2) as pool: pool.map(work, range(9))",
        "pool = oarsman.Executor(2); list(pool.imap(work, range(9)))",
        "pool = oarsman.Executor(2); pool.map(work, range(9))",
    ],
)
def test_a_signal_leaves_nothing(box, use, sent):
    script = box.start_script(f"""
        import subprocess, support
        def work(_):
            subprocess.Popen(["setsid", "sleep", "100"])
            support.hold()
        {use}
    """)
    await_held(2)
    os.killpg(script.pid, sent)
    script.communicate(timeout=PATIENCE)
    until(lambda: not box.processes())
    assert (box.files(), len(notes("held"))) == ([], 2)


def test_a_forked_child_cannot_use_the_pool_and_does_not_harm_it(box):
    source = """
        import os, sys, warnings
        warnings.simplefilter("ignore")
        with oarsman.Executor(1) as pool:
            pool.submit(int).result()
            if os.fork() == 0:
                try:
                    pool.submit(int).result(5)
                except RuntimeError as error:
                    print(error)
                sys.exit()
            os.wait()
            print(pool.submit(abs, -1).result())
    """
    assert box.script(source) == "a pool works only in the process that made it\n1\n"
