import signal

import oarsman
import pytest
from support import Cluster, Sandbox


@pytest.fixture(autouse=True)
def box(tmp_path, monkeypatch):
    """Gives each test its own state folder, and fails it if a process outlives it."""
    box = Sandbox(tmp_path)
    monkeypatch.setenv("OARSMAN_DIR", str(box.state))
    monkeypatch.delenv("OARSMAN_CONNECT", raising=False)
    monkeypatch.chdir(tmp_path)
    # A deadlock fails the test. The alarm repeats, because a `with` block waits again on its way out.
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.setitimer(signal.ITIMER_REAL, 90, 10)
    yield box
    signal.setitimer(signal.ITIMER_REAL, 0)
    box.close()


@pytest.fixture
def cluster(box):
    return Cluster(box)


@pytest.fixture
def pool():
    pool = oarsman.Executor(2)
    yield pool
    pool.terminate()


@pytest.fixture
def single():
    pool = oarsman.Executor(1)
    yield pool
    pool.terminate()


@pytest.fixture(params=["local", "served"])
def make_pool(request, box):
    """Makes pools of two slots, on this machine and on a cluster in turn."""
    pools = []
    if request.param == "served":
        Cluster(box).worker("a", slots=2)

    def make(**options):
        is_local = request.param == "local"
        pools.append(oarsman.Executor(2, **options) if is_local else oarsman.Executor.connect(**options))
        return pools[-1]

    yield make
    for pool in pools:
        pool.terminate()


@pytest.fixture
def any_pool(make_pool):
    return make_pool()
