"""Prints oarsman's figures beside the peers'. Start it through bench/run."""

import compileall
import os
import sys
import tempfile
from pathlib import Path

import broker
import ccd
import chem
import commands
import functions
import hydro
import optimize
import postgres
import relays
import scale
import scheduling
import web
from harness import RELEASE, ROOT, SLOTS

GROUPS = {
    "commands": commands.speed,
    "memory": commands.memory,
    "postgres": postgres.beside_sqlite,
    "scale": scale.all_of_it,
    "python": functions.python_calls,
    "balance": functions.balance,
    "rust": functions.rust_calls,
    "scheduling": scheduling.both,
    "broker": broker.beside_celery,
    "ccd": ccd.all_of_it,
    "web": web.all_of_it,
    "chem": chem.all_of_it,
    "relays": relays.all_of_it,
    "hydro": hydro.both,
    "optimize": optimize.all_of_it,
}


def main() -> None:
    chosen = sys.argv[1:] or list(GROUPS)
    if unknown := set(chosen) - set(GROUPS):
        sys.exit(f"there is no group {min(unknown)}; the groups are {', '.join(GROUPS)}")
    # Under the build folder, because /tmp may be in memory, where syncing costs nothing.
    with tempfile.TemporaryDirectory(dir=RELEASE) as folder:
        # Without this file Ray asks cloud metadata services where it is.
        Path(folder, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        os.environ.update(
            HOME=folder,
            OARSMAN_DIR=f"{folder}/state",
            OARSMAN_BIN=str(RELEASE / "oarsman"),
            PATH=f"{RELEASE}:{RELEASE / 'examples'}:{os.environ['PATH']}",
            PYTHONPATH=str(ROOT / "python"),
            RAY_USAGE_STATS_ENABLED="0",
        )
        # An installed package has its bytecode too.
        compileall.compile_dir(ROOT / "python", quiet=1)
        os.chdir(folder)
        print(f"{SLOTS} slots. The ratio is oarsman's figure divided by that of the row.")
        for group in chosen:
            GROUPS[group]()


if __name__ == "__main__":
    main()
