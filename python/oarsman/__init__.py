"""Runs very many Python calls on whatever machines there are, and loses none of them.

>>> import oarsman
>>> with oarsman.Executor() as pool:
...     sum(pool.map(lambda x: x * x, range(1000)))
332833500
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._encoding import Shared as Shared
    from ._encoding import share as share
    from ._errors import BrokenPool as BrokenPool
    from ._errors import RemoteError as RemoteError
    from ._errors import TaskDied as TaskDied
    from ._errors import TaskTimeout as TaskTimeout
    from ._executor import Executor as Executor
    from ._job import Job as Job

__version__ = "0.1.0"

# Every runner imports this package, and needs none of these.
_HOMES = {
    "BrokenPool": "_errors",
    "Executor": "_executor",
    "Job": "_job",
    "RemoteError": "_errors",
    "Shared": "_encoding",
    "TaskDied": "_errors",
    "TaskTimeout": "_errors",
    "share": "_encoding",
}
__all__ = ["BrokenPool", "Executor", "Job", "RemoteError", "Shared", "TaskDied", "TaskTimeout", "share"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'oarsman' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(_HOMES[name], globals(), level=1), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
