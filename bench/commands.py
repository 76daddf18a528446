"""Command tasks beside xargs, GNU parallel and a bare spawn loop."""

from collections.abc import Callable
from functools import partial

from harness import SLOTS, cluster, compare, is_installed, peak_mebibytes, seconds, shell, show

TASKS = 20_000
# GNU parallel's rate does not depend on the count, and it would take minutes.
FEWER = 2_000


def _rate(count: int, line: str, env: dict[str, str] | None = None) -> Callable[[], float]:
    return lambda: count / seconds(line, env)


def speed() -> None:
    has_parallel = is_installed("parallel")
    for program in ("/bin/true", "/bin/echo"):
        with cluster(SLOTS) as served:
            rows = {
                "oarsman run": _rate(TASKS, f"oarsman run -q --range 1..{TASKS} {program} {{}}"),
                "posix_spawn loop": _rate(TASKS, f"spawn_loop {TASKS} {SLOTS} {program}"),
                "oarsman submit, one worker over TLS": _rate(
                    TASKS, f"oarsman submit -q --follow --range 1..{TASKS} {program} {{}}", served
                ),
                "xargs": _rate(TASKS, f"seq {TASKS} | xargs -P{SLOTS} -n1 {program}"),
            }
            if has_parallel:
                rows["GNU parallel"] = _rate(FEWER, f"seq {FEWER} | parallel -j{SLOTS} {program}")
            compare(f"{program} {{}}", "tasks/s", rows)
    lines = {"oarsman run": "oarsman run -q true ::: 1", "xargs": "echo 1 | xargs true"}
    if has_parallel:
        lines["GNU parallel"] = "parallel true ::: 1"
    rows = {name: partial(lambda line: seconds(line) * 1e3, line) for name, line in lines.items()}
    compare("Start to exit for one task", "ms", rows, rounds=21)


def memory() -> None:
    shell("seq -f 'data/survey/line_%07.0f.xtf' 1000000 > million.txt")
    run = ("oarsman", "run", "-q")
    figures = {
        "--range 1..100000000, first 20 s": peak_mebibytes(
            *run, "--range", "1..100000000", "true", at_most=20
        ),
        "a million lines, first 20 s": peak_mebibytes(*run, "--from", "million.txt", "true", at_most=20),
        "a task that prints 1 GB": peak_mebibytes(*run, "head -c {} /dev/zero", ":::", "1000000000"),
    }
    show("Memory of both processes of `run`", "MiB", figures, ratios=False)
