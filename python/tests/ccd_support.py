"""Runs `oarsman ccd`, and reads what it writes."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from support import PROGRAM

_DATA = Path(os.environ.get("OARSMAN_REFERENCE_DATA", "/nonexistent"), "ccd").absolute()


def reference(pattern):
    if not _DATA.is_dir():
        pytest.skip("it needs OARSMAN_REFERENCE_DATA")
    found = sorted(_DATA.glob(pattern))
    assert found, pattern
    return found


def call(*arguments):
    return subprocess.run([PROGRAM, "ccd", *map(str, arguments)], capture_output=True, text=True)


def ccd(*arguments):
    finished = call(*arguments, "--json")
    assert finished.returncode == 0, finished.stderr
    return [json.loads(line) for line in finished.stdout.splitlines()]


def verified(path):
    with fits.open(path, memmap=False, lazy_load_hdus=False) as units:
        units.verify("exception")
        for unit in units:
            _ = unit.data
        return units


def reduce(*arguments, out="out"):
    """The summary and the output of a single frame."""
    (summary,) = ccd("reduce", *arguments, "--out", out)
    return summary, verified(summary["output"])


def combine(kind, files, *options):
    ccd("combine", *files, "--kind", kind, "--out", f"{kind}.fits", *options)
    return verified(f"{kind}.fits")[0].data


def write(path, pixels, **cards):
    fits.writeto(path, pixels, fits.Header(list(cards.items())), overwrite=True)
    return path


def nearest(places, others):
    """For each of `places`, the index of the nearest of `others` and its distance."""
    distances = np.hypot(*(np.subtract.outer(one, other) for one, other in zip(places, others, strict=True)))
    return distances.argmin(axis=1), distances.min(axis=1)


def star_field(shape, x, y, fluxes, deviation=1.6, seed=0):
    """Gaussian stars on a sky of 100 with a noise of 3. Places count from 0."""
    image = np.random.default_rng(seed).normal(100, 3, shape)
    rows, columns = np.arange(shape[0]), np.arange(shape[1])
    for across, up, flux in zip(x, y, fluxes, strict=True):
        profiles = [np.exp(-0.5 * (offsets / deviation) ** 2) for offsets in (rows - up, columns - across)]
        image += flux / (2 * np.pi * deviation**2) * np.outer(*profiles)
    return image.astype("f4")
