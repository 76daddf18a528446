"""The errors of the package, and how a call's failure becomes one."""

from __future__ import annotations

import json
import pickle
from concurrent.futures import BrokenExecutor


class BrokenPool(BrokenExecutor):
    """The pool cannot go on: its initializer failed, or the engine has stopped."""


class TaskDied(RuntimeError):
    """The process that ran the call ended in the middle of it."""

    def __init__(self, message: str, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class TaskTimeout(TaskDied):
    """The call took longer than its `timeout`, and its process was ended."""


class RemoteError(RuntimeError):
    """Stands for an exception that could not be brought back as itself."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that a call raised."""


def engine_error(error: dict[str, str]) -> Exception:
    kinds: dict[str, type[Exception]] = {"Invalid": ValueError, "NoSuchJob": LookupError}
    return kinds.get(error["kind"], BrokenPool)(error["message"])


def call_error(cause_length: int, payload: bytes) -> BaseException:
    cause = json.loads(payload[:cause_length])
    if cause["kind"] == "timed out":
        return TaskTimeout(f"the call {cause['message']}")
    if cause["kind"] == "died":
        return TaskDied(f"the call did not return: {cause['message']}", cause["exit_code"])
    trace, pickled = pickle.loads(payload[cause_length:])
    error: BaseException
    try:
        error = pickle.loads(pickled)
    except (Exception, SystemExit):
        error = RemoteError(cause["message"])
    # A frozen dataclass refuses plain assignment.
    BaseException.__setattr__(error, "__cause__", RemoteTraceback(f'\n"""\n{trace}"""'))
    return error
