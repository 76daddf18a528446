"""These tests drive the built program, in a network that has only loopback. See docs/web.md."""

from pathlib import Path

import pytest
from rig import Head


def pytest_configure():
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        raise pytest.UsageError(
            "a browser and a fuzzer run here; start pytest under `.ci/services with postgres`"
        )


@pytest.fixture
def idle(tmp_path):
    """A head with no worker."""
    with Head(tmp_path) as head:
        yield head.serve()


@pytest.fixture
def head(idle):
    idle.worker("a")
    return idle
