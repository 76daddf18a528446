"""Resources and commands."""

import os

import oarsman
import pytest
from support import await_held, hold, notes, release


@pytest.mark.parametrize("need", [{"cpus": 2}, {"resources": {"licence": 1}}])
def test_calls_wait_for_what_they_need(need):
    with oarsman.Executor(2, offer={"licence": 1}) as pool:
        first = pool.options(**need).submit(hold, 1)
        await_held()
        second = pool.options(**need).submit(hold, 2)
        assert second.cancel()
        release()
    assert (first.result(), len(notes("held"))) == (1, 1)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"cpus": 64}, "can never run"),
        ({"resources": {"licence": 1}}, "licence"),
        ({"memory": "much"}, "memory=much"),
        ({"timeout": -1}, "timeout=-1"),
        ({"retries": -1}, "retries"),
    ],
)
def test_impossible_options_are_refused_and_the_pool_goes_on(pool, options, text):
    with pytest.raises(ValueError, match=text):
        pool.options(**options).submit(int)
    assert pool.submit(int).result() == 0


def test_a_missing_folder_is_named():
    with oarsman.Executor(1, cwd="absent") as pool, pytest.raises(oarsman.BrokenPool, match="absent"):
        pool.submit(os.getcwd).result()


def test_commands(any_pool):
    assert any_pool.run("echo a | tr a b").result().stdout == "b\n"
    assert any_pool.run(["echo", "$HOME; x"]).result().stdout == "$HOME; x\n"
    assert any_pool.run(["cat"], input=b"\xff", text=False).result().stdout == b"\xff"
    assert any_pool.run("exit 3", check=False).result().returncode == 3
