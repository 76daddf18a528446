"""The ccd kit on frames that astropy writes, and astropy on what the kit writes."""

from pathlib import Path

import astropy.units as u
import ccdproc
import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.table import Table
from astropy.wcs import WCS
from ccd_support import call, ccd, combine, nearest, reduce, star_field, verified, write

RANDOM_PIXELS = np.random.default_rng(1).integers(0, 250, (40, 60))


@pytest.mark.parametrize("kind", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_every_pixel_type_is_read(kind):
    pixels = (RANDOM_PIXELS // 2 * (500 if kind == "u2" else 1)).astype(kind)
    np.testing.assert_array_equal(reduce(write("a[1].fits.gz", pixels))[1][0].data, pixels)


@pytest.mark.parametrize("unit", [fits.ImageHDU, fits.CompImageHDU])
def test_null_pixels_become_nan(unit):
    pixels = (RANDOM_PIXELS - 5).astype("i2")
    image = unit(pixels)
    image.header["BLANK"] = -3
    fits.HDUList([fits.PrimaryHDU(), image]).writeto("a.fits")
    np.testing.assert_array_equal(reduce("a.fits")[1][0].data, np.where(pixels == -3, np.nan, pixels))


@pytest.mark.parametrize("dark_holds_bias", [False, True])
def test_a_scaled_dark_and_a_foreign_flat_agree_with_ccdproc(dark_holds_bias):
    random = np.random.default_rng(2)
    raw, bias, dark, flat = (
        random.normal(level, 5, (50, 70)).astype("f4") for level in (3000, 500, 40, 9000)
    )
    combine("bias", [write("b.fits", bias, EXPTIME=0)])
    options = () if dark_holds_bias else ("--bias", "bias.fits")
    combine("dark", [write("d.fits", dark + bias, EXPTIME=100)], *options)
    masters = ("--bias", "bias.fits", "--dark", "dark.fits", "--flat", write("f.fits", flat.astype("f8")))
    mask = ("--mask", write("mask.fits", (raw > 3010).astype("u1")))
    _, units = reduce(write("raw.fits", raw, EXPTIME=30), *masters, *mask)
    raw, bias, dark, flat = (CCDData(it, unit="adu") for it in (raw, bias, dark, flat))
    times = {"dark_exposure": 100 * u.s, "data_exposure": 30 * u.s, "dark_scale": True}
    expected = ccdproc.ccd_process(raw, master_bias=bias, dark_frame=dark, master_flat=flat, **times)
    np.testing.assert_allclose(units[0].data, np.where(raw.data > 3010, np.nan, expected.data), rtol=1e-5)


def test_a_clipped_mean_ignores_cosmic_rays():
    frames = np.random.default_rng(3).normal(100, 1, (9, 30, 30)).astype("f4")
    frames[4, 7, 7] = 60_000
    files = [write(f"{number}.fits", frame) for number, frame in enumerate(frames)]
    master = combine("bias", files, "--method", "clipped")
    assert master[7, 7] == pytest.approx(100, abs=1)
    assert np.isclose(master, frames.mean(axis=0)).mean() > 0.6


def test_amplifiers_in_extensions_are_joined_and_keep_their_wcs():
    sky = WCS(naxis=2)
    sky.wcs.ctype, sky.wcs.crval, sky.wcs.crpix = ["RA---TAN", "DEC--TAN"], [10, 20], [3, 4]
    sky.wcs.cdelt = [-1e-4, 1e-4]
    units = [fits.PrimaryHDU()]
    for half, place, level in (
        (RANDOM_PIXELS[:, :29:-1], "[120:61,1:80]", 700),
        (RANDOM_PIXELS[:, :30], "[1:60,1:80]", 900),
    ):
        cards = {
            "CCDNAME": "one",
            "CCDSEC": place,
            "BIASSEC": "[1:8,1:40]",
            "DATASEC": "[9:38,1:40]",
            **sky.to_header(),
        }
        pixels = (np.hstack([np.zeros((40, 8)), half]) + level).astype("u2")
        units.append(fits.ImageHDU(pixels, fits.Header(list(cards.items()))))
    fits.HDUList(units).writeto("a.fits")
    (image, _) = reduce("a.fits")[1]
    np.testing.assert_array_equal(image.data, RANDOM_PIXELS)
    np.testing.assert_allclose(
        WCS(image.header).all_pix2world(60, 5, 1), sky.all_pix2world(9, 5, 1), rtol=1e-12
    )


def test_files_of_one_exposure_are_grouped():
    files = [
        write(f"{shot}{chip}.fits", RANDOM_PIXELS + chip, EXPID=shot, CCDNUM=chip)
        for shot in "ab"
        for chip in (2, 1)
    ]
    summaries = ccd("reduce", *files, "--group-by", "expid", "--out", "out")
    assert sorted(it["output"] for it in summaries) == ["out/a.fits", "out/b.fits"]
    np.testing.assert_array_equal(verified("out/b.fits")["2"].data, RANDOM_PIXELS + 2)


def test_a_close_pair_is_deblended_and_saturation_is_flagged():
    x, y = np.array([40.3, 47.3, 100.6]), np.array([50.2, 50.2, 80.9])
    write("a.fits", np.minimum(star_field((128, 128), x, y, [9e3, 5e3, 1e5]), 5000), SATURATE=5000)
    table = reduce("a.fits")[1]["SOURCES"].data
    index, distance = nearest((x + 1, y + 1), (table["X"], table["Y"]))
    assert len(table) == 3 and distance.max() < 0.3 and list(table["FLAGS"][index]) == [2, 2, 4]
    assert len(reduce("a.fits", "--deblend", 1)[1]["SOURCES"].data) == 2
    summary, units = reduce("a.fits", "--mask-saturated")
    assert np.isnan(units[0].data).sum() == summary["saturated_pixels"] > 0


@pytest.mark.parametrize(("angle", "mirror", "centre"), [(1, -1, (359.99, 5)), (137, 1, (80, -89.5))])
def test_any_orientation_is_solved_from_a_pointing_and_a_fits_catalogue(angle, mirror, centre):
    random, truth = np.random.default_rng(4), WCS(naxis=2)
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    truth.wcs.ctype, truth.wcs.crval, truth.wcs.crpix = ["RA---TAN", "DEC--TAN"], centre, [230, 180]
    truth.wcs.cd = np.array([[mirror * cos, -sin], [mirror * sin, cos]]) * 1.01 / 3600
    (x, y), magnitudes = random.uniform(-200, 600, (2, 300)), random.uniform(11, 14, 300)
    ra, dec = truth.all_pix2world(x, y, 0)
    Table({"RAJ2000": ra, "DEJ2000": dec, "Vmag": magnitudes.astype("f4")}).write("stars.fits")
    image = star_field((400, 400), x, y, 10 * 10 ** (0.4 * (21 - magnitudes)))
    write("a.fits", image, RA=centre[0], DEC=centre[1], EXPTIME=10, FILTER="V")
    assert "--scale" in reduce("a.fits", "--catalog", "stars.fits")[0]["warnings"][0]
    summary, units = reduce("a.fits", "--catalog", "stars.fits", "--scale", 1)
    assert summary["zero_point"] == pytest.approx(21, abs=0.01)
    corners = [[0, 0], [399, 399]]
    back = truth.all_world2pix(WCS(units[0].header).all_pix2world(corners, 0), 0)
    np.testing.assert_allclose(back, corners, atol=0.05)


def test_a_generated_mosaic_has_a_wcs_that_astropy_reads():
    ccd("generate", "--out", "night", "--size", 512, "--frames", 1, "--calibrations", 0, "--masters")
    masters = [f"--{kind}=night/true-{kind}.fits" for kind in ("bias", "dark", "flat")]
    known = ("--instrument", "night/camera.toml", "--catalog", "night/stars.csv")
    summary, units = reduce("night/sky-1.fits", *masters, *known)
    verified("night/sky-1.fits")
    table, stars = units["SOURCES"].data, np.loadtxt("night/stars.csv", delimiter=",", skiprows=1)
    for number in range(1, 5):
        header, rows = units[number].header, table[(table["DETECTOR"] == number) & (table["REF_SEP"] < 1)]
        places = WCS(header).all_world2pix(stars[:, 0], stars[:, 1], 1)
        assert len(rows) > 50 and np.median(nearest((rows["X"], rows["Y"]), places)[1]) < 0.1
        assert (header["FLATFILE"], header["MAGZERO"]) == ("true-flat.fits", summary["zero_point"])
    assert Path(summary["preview"]).read_bytes().startswith(b"\x89PNG")


def test_odd_names_and_cards_survive_in_a_valid_header():
    name = "it's-é-" + "x" * 150 + ".fits"
    write(name, RANDOM_PIXELS, OBJECT="a 'long' name " * 9 + "end", SPOILT=1)
    Path(name).write_bytes(Path(name).read_bytes().replace(b"SPOILT  =     ", b"spoil\xfft= 1.2.3"))
    header = reduce(name)[1][0].header
    assert header["OBJECT"] == "a 'long' name " * 9 + "end" and header["RAWFILE"].endswith(
        "x" * 150 + ".fits"
    )


@pytest.mark.parametrize(
    ("cards", "shape", "message"),
    [
        ({"FILTER": "B"}, (40, 60), "is for filter V, but the frame has filter B"),
        ({"CCDSUM": "2 2"}, (40, 60), "has binning 1 x 1, but the frame has 2 x 2"),
        ({}, (40, 50), "has the size 60 x 40, but the trimmed frame has 50 x 40"),
        ({"BIASSEC": "[61:70,1:40]"}, (40, 60), "BIASSEC [61:70,1:40] lies outside the image"),
        ({"TRIMSEC": "1-60"}, (40, 60), "`1-60` is no section"),
        ({}, (2, 40, 60), "is a cube"),
    ],
)
def test_a_bad_frame_is_named_and_the_others_go_on(cards, shape, message):
    write("flat.fits", np.ones((40, 60)), FILTER="V", CCDSUM="1 1")
    frames = write("bad.fits", np.ones(shape), **cards), write("good.fits", RANDOM_PIXELS, FILTER="V")
    finished = call("reduce", *frames, "--flat", "flat.fits", "--out", "out")
    assert finished.returncode == 1 and "bad.fits: " in finished.stderr and message in finished.stderr
    assert sorted(it.name for it in Path("out").iterdir()) == ["good.fits", "good.png"]
