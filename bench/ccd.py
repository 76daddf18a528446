"""The ccd kit beside numpy with sep, and beside a copy of the same bytes. It needs 13 GB in /dev/shm."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import sep
from astropy.io import fits
from harness import SLOTS, compare, seconds, shell

DETECTORS = int(os.environ.get("CCD_DETECTORS", "30"))
FRAMES = 2
SIDE = 4096
# As the RabbitQR paper counts: 30 detectors are 480 MPix.
MEGAPIXELS = 16
PEER_DETECTORS = 2
KINDS = ("bias", "dark", "flat")
MASTERS = " ".join(f"--{kind} true-{kind}.fits" for kind in KINDS)
ONE_CORE = f"taskset -c {min(os.sched_getaffinity(0))}"


def _reduce(options: str, slots: int, frames: int = FRAMES) -> Callable[[], float]:
    def measure() -> float:
        files = " ".join(f"sky-{number + 1}.fits" for number in range(frames))
        line = f"oarsman ccd reduce {files} --out out -j {slots} {MASTERS} {options} --json > summary 2> log"
        taken = seconds(f"{ONE_CORE} {line}" if slots == 1 else line)
        shutil.rmtree("out")
        for summary in map(json.loads, Path("summary").read_text().splitlines()):
            if "--catalog" in options and not (summary["solved"] and abs(summary["zero_point"] - 25) < 0.05):
                raise SystemExit(f"the reduction is wrong: {summary}")
        return frames * DETECTORS * MEGAPIXELS / taken

    return measure


def _trimmed(unit: Any) -> Any:
    """Each half less the median of its overscan."""
    raw, half = unit.data, SIDE // 2
    image = np.empty((SIDE, SIDE), "f4")
    np.subtract(raw[:, :half], np.median(raw[:, half : half + 32]), out=image[:, :half], dtype="f4")
    np.subtract(raw[:, -half:], np.median(raw[:, -half - 32 : -half]), out=image[:, half:], dtype="f4")
    return image


def _numpy(with_sources: bool) -> float:
    """Its masters are in memory beforehand, and it does no crosstalk, astrometry, zero point or preview."""
    detectors = range(1, 1 + min(PEER_DETECTORS, DETECTORS))
    masters = [[fits.getdata(f"true-{kind}.fits", it).astype("f4") for kind in KINDS] for it in detectors]
    started = time.perf_counter()
    with fits.open("sky-1.fits") as units, np.errstate(divide="ignore", invalid="ignore"):
        for number, (bias, dark, flat) in zip(detectors, masters, strict=True):
            image = _trimmed(units[number])
            image -= bias
            image -= dark * np.float32(0.2)
            image /= flat
            fits.writeto(f"peer-{number}.fits", image)
            if with_sources:
                image[flat < 0.1] = 800
                sky = sep.Background(image)
                sky.subfrom(image)
                found = sep.extract(image, 5, err=sky.globalrms)
                sep.sum_circle(image, found["x"], found["y"], 7.0, err=sky.globalrms)
    taken = time.perf_counter() - started
    shell("rm peer-*.fits")
    return len(detectors) * MEGAPIXELS / taken


def _copy(with_masters: bool) -> float:
    """Reads the raw frames and writes as many bytes as their outputs have, in pieces that fit the cache."""
    piece, count = memoryview(bytearray(128 * 1024)), DETECTORS * SIDE * SIDE * 4 // (128 * 1024)
    started = time.perf_counter()
    for number in range(FRAMES):
        with ExitStack() as stack:
            names = [f"sky-{number + 1}.fits", *(f"true-{kind}.fits" for kind in KINDS if with_masters)]
            raw, *masters = (stack.enter_context(open(name, "rb", buffering=0)) for name in names)
            out = stack.enter_context(open(f"copy-{number}", "wb", buffering=0))
            for step in range(count):
                for source in masters if step % 2 else [raw, *masters]:
                    source.readinto(piece)
                out.write(piece)
    taken = time.perf_counter() - started
    shell("rm copy-*")
    return FRAMES * DETECTORS * MEGAPIXELS / taken


def _touch_memory() -> None:
    """In a virtual machine a page's first use costs far more than filling it, and would slow one row."""
    shell(f"head -c {FRAMES * DETECTORS * SIDE * SIDE * 4} /dev/zero > touched && rm touched")


def _combining() -> None:
    shell(f"oarsman ccd generate --out stack --detectors 1 --size {SIDE} --frames 0 --calibrations 10 2> log")

    def ours(method: str) -> Callable[[], float]:
        line = f"oarsman ccd combine stack/bias-* --kind bias --method {method} --out bias.fits -j 1 2> log"
        return lambda: 10 * MEGAPIXELS / seconds(f"{ONE_CORE} {line}")

    stack = np.array([_trimmed(fits.open(path)[1]) for path in Path("stack").glob("bias-*")])

    def median() -> float:
        started = time.perf_counter()
        np.median(stack, axis=0)
        return 10 * MEGAPIXELS / (time.perf_counter() - started)

    rows = {
        "oarsman, median, file to file": ours("median"),
        "numpy.median, in memory": median,
        "oarsman, clipped mean, file to file": ours("clipped"),
    }
    compare("Combining ten frames on one core", "input MPix/s", rows, rounds=1)
    shutil.rmtree("stack")


def all_of_it() -> None:
    sep.set_extract_pixstack(5_000_000)
    before = Path.cwd()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, ExitStack() as stack:
        stack.callback(os.chdir, before)
        os.chdir(folder)
        _combining()
        size = f"--detectors {DETECTORS} --size {SIDE} --stars 5000 --frames {FRAMES}"
        shell(f"oarsman ccd generate --out night {size} --calibrations 0 --masters 2> log")
        os.chdir("night")
        _touch_memory()
        whole, title = "--instrument camera.toml --catalog stars.csv", f"{DETECTORS * MEGAPIXELS} MPix"
        rows = {"oarsman": _reduce(whole, 1, frames=1), "numpy with sep": lambda: _numpy(with_sources=True)}
        compare(f"The whole chain on one core, a mosaic of {title}", "MPix/s", rows, rounds=2)
        rows = {"oarsman": _reduce(whole, SLOTS), "LSST's data rate": lambda: 230}
        compare(f"The whole chain on {SLOTS} cores, {FRAMES} mosaics", "MPix/s", rows, rounds=2)
        rows = {
            "oarsman": _reduce("--calibrate-only", 1),
            "copying: raw in, floats out": lambda: _copy(with_masters=False),
            "copying: raw and masters in, floats out": lambda: _copy(with_masters=True),
            "numpy": lambda: _numpy(with_sources=False),
        }
        compare(f"Calibration alone on one core, {FRAMES} mosaics", "MPix/s", rows, rounds=1)
