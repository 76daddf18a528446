"""Jobs that outlive their process."""

import json
import os
import threading

import oarsman
import pytest
from support import await_held, hold, notes, release, until

DEFINITIONS = """
import dataclasses, support
@dataclasses.dataclass
class Square:
    area: int
def work(x):
    support.note(x)
    return Square(support.hold(x * x) if x == 20 else x * x)
"""


@pytest.fixture
def killed(box):
    """The id of a job whose process was killed after 20 results."""
    script = box.start_script(
        DEFINITIONS
        + "job = oarsman.Executor(1).start('squares', work, range(40))\n"
        + "print(job.id, flush=True)\n"
        + "job.wait()"
    )
    job = script.stdout.readline().strip()
    await_held()
    until(lambda: json.loads(box.oarsman("status", job, "--json"))["succeeded"] == 20)
    script.kill()
    until(lambda: not box.processes())
    release()
    return job


@pytest.mark.parametrize("by_command", [False, True])
def test_a_killed_job_goes_on_where_it_was(box, killed, by_command):
    if by_command:
        assert box.oarsman("resume", killed) == ""
        assert len(notes()) == 41
    source = (
        "print(list(oarsman.Executor(1).resume('squares').results()) == [Square(x * x) for x in range(40)])"
    )
    assert box.script(DEFINITIONS + source) == "True\n"
    assert sorted(map(int, notes())) == sorted([*range(40), 20])


def test_a_job_is_kept_until_it_is_deleted(make_pool):
    with make_pool() as pool:
        pool.start("powers", pow, range(100), [2] * 100)
    pool = make_pool()
    with pytest.raises(ValueError, match="already"):
        pool.start("powers", abs, [1])
    job = pool.resume("powers")
    assert sorted(job.completed()) == [(x, x * x) for x in range(100)]
    assert job.status()["succeeded"] == 100
    job.delete()
    with pytest.raises(LookupError, match="powers"):
        pool.resume("powers")


def test_failures_run_again_on_request(make_pool):
    pool = make_pool()
    job = pool.start("sizes", lambda x: x or os.stat("go").st_size, [1, 0, 2])
    assert list(map(type, job.results(return_exceptions=True))) == [int, FileNotFoundError, int]
    pool.shutdown()
    release()
    with make_pool() as pool, pytest.raises(FileNotFoundError):
        list(pool.resume("sizes").results())
    assert list(make_pool().resume("sizes", failed=True).results()) == [1, 0, 2]


def test_a_job_whose_inputs_fail_runs_nothing_and_frees_its_name(any_pool):
    with pytest.raises(TypeError, match="lock"):
        any_pool.start("job", hold, [*range(500), threading.Lock()])
    assert (list(any_pool.start("job", abs, []).results()), notes("held")) == ([], [])


def test_the_results_of_a_stopped_job_do_not_look_complete(single):
    job = single.start("job", lambda x: x or hold(), [1, 0, 2])
    values = job.results()
    assert next(values) == 1
    job.close()
    for rest in (values, job.results(), job.completed()):
        with pytest.raises(oarsman.BrokenPool, match="resume"):
            list(rest)
