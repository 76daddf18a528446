"""What only a served cluster can do to a map."""

import os
import signal
import sys
from concurrent.futures import CancelledError
from pathlib import Path

import oarsman
import pytest
from support import PATIENCE, await_held, hold, note, notes, occupy, release, until


def held_at_500(x):
    return hold(x) if note(x) == 500 else x


def test_a_restart_of_the_head_repeats_no_call(cluster):
    cluster.worker("a", slots=2)
    with oarsman.Executor.connect() as pool:
        values = pool.imap(held_at_500, range(3000))
        first = [next(values) for _ in range(400)]
        late = pool.submit(hold, "late")
        await_held()
        cluster.head.kill()
        cluster.head.wait()
        release()
        meanwhile = pool.submit(abs, -1)
        cluster.serve()
        assert first + list(values) == list(range(3000))
        assert (late.result(), meanwhile.result()) == ("late", 1)
    assert sorted(map(int, notes())) == list(range(3000))


def test_the_calls_of_a_killed_worker_run_elsewhere(cluster):
    doomed = cluster.worker("a")
    with oarsman.Executor.connect() as pool:
        values = pool.map(held_at_500, range(3000))
        await_held()
        doomed.kill()
        cluster.worker("b")
        await_held(2)
        release()
        assert list(values) == list(range(3000))


def test_calls_wait_for_a_worker_and_leave_no_job(box, cluster):
    with oarsman.Executor.connect(box.state / "client.toml") as pool:
        future = pool.submit(lambda: os.environ["OARSMAN_WORKER"])
        cluster.worker("late")
    assert (future.result(0), box.oarsman("jobs", "--json")) == ("late", "")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_unnamed_calls_end_with_their_caller(box, cluster, sent):
    cluster.worker("a")
    script = box.start_script("import support; oarsman.Executor.connect().submit(support.hold).result()")
    await_held()
    os.killpg(script.pid, sent)
    until(lambda: int(notes("held")[0]) not in box.processes())
    until(lambda: box.oarsman("jobs", "--json") == "")


def test_a_named_job_goes_on_without_its_caller(box, cluster):
    cluster.worker("a")
    script = box.start_script(
        "import support; oarsman.Executor.connect().start('j', support.hold, 'ab').wait()"
    )
    await_held()
    script.kill()
    release()
    await_held(2)
    with oarsman.Executor.connect() as pool:
        assert list(pool.resume("j").results()) == ["a", "b"]


def test_a_job_may_be_cancelled_from_outside(box, cluster):
    cluster.worker("a")
    with oarsman.Executor.connect() as pool:
        future = occupy(pool)
        box.oarsman("cancel", "1")
        with pytest.raises(CancelledError):
            future.result(PATIENCE)


def test_a_version_mismatch_names_both_versions(cluster):
    cluster.worker("a")
    other = Path("python").absolute()
    other.write_text(
        f"#!{sys.executable}\nimport sys\nsys.version_info = (3, 99)\n"
        "code = sys.argv[2]\ndel sys.argv[1:3]\nexec(code)"
    )
    other.chmod(0o755)
    message = r"needs Python {}\.{}, .* is Python 3\.99".format(*sys.version_info)
    with oarsman.Executor.connect(python=other) as pool, pytest.raises(oarsman.BrokenPool, match=message):
        pool.submit(int).result()


def test_a_missing_interpreter_is_named(cluster):
    cluster.worker("a")
    with oarsman.Executor.connect(python="/no/python") as pool:
        assert "/no/python" in str(pool.submit(int).exception())


def test_without_a_head_connect_says_so():
    with pytest.raises((oarsman.BrokenPool, ValueError), match="serve"):
        oarsman.Executor.connect()
