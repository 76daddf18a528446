"""The ccd kit on real frames, beside ccdproc, astropy and Source Extractor."""

import astropy.units as u
import ccdproc
import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.wcs import WCS
from ccd_support import call, ccd, combine, nearest, reduce, reference, verified

pytestmark = pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")

CAMERAS = {
    "nickel": ("d100*", None, "d103*", "d1059*", "[1025:1056,1:1024]", "[1:1024,1:1024]"),
    "feder": ("*bias*", "darks*", "*flat-00?R*", "SA112*", "[1538:1541,1:1024]", "[1:1536,1:1024]"),
}


def nickel_masters():
    combine("bias", reference("nickel/d100*"))
    combine("flat", reference("nickel/d103*"), "--bias", "bias.fits")
    return "--bias", "bias.fits", "--flat", "flat.fits"


@pytest.mark.parametrize("camera", CAMERAS)
def test_masters_and_calibrated_pixels_agree_with_ccdproc(camera):
    *patterns, overscan, trim = CAMERAS[camera]
    biases, darks, flats, (frame,) = (it and reference(f"{camera}/{it}") for it in patterns)
    masters, options = {}, []

    def calibrated(path):
        pixels, header = fits.getdata(path, header=True)
        image = CCDData(pixels.astype(float), unit="adu", meta={"EXPTIME": header["EXPTIME"]})
        level = np.median(ccdproc.trim_image(image, overscan).data)
        image = ccdproc.trim_image(image, trim).subtract(level * u.adu, handle_meta="first_found")
        if "bias" in masters:
            image = ccdproc.subtract_bias(image, masters["bias"])
        if "dark" in masters:
            times = {"exposure_time": "EXPTIME", "exposure_unit": u.s}
            image = ccdproc.subtract_dark(image, masters["dark"], scale=True, **times)
        return image

    for kind, files in {"bias": biases, "dark": darks, "flat": flats}.items():
        if files:
            images = list(map(calibrated, files))
            scales = [1 / np.median(image.data) if kind == "flat" else 1 for image in images]
            stack = [image.data * scale for image, scale in zip(images, scales, strict=True)]
            masters[kind] = CCDData(np.median(stack, axis=0), unit="adu", meta=images[0].meta)
            np.testing.assert_allclose(combine(kind, files, *options), masters[kind].data, rtol=1e-5)
            options += [f"--{kind}", f"{kind}.fits"]
    with np.errstate(divide="ignore", invalid="ignore"):
        expected = ccdproc.flat_correct(calibrated(frame), masters["flat"], norm_value=1).data
    expected[masters["flat"].data < 0.1] = np.nan
    assert np.isfinite(expected).mean() > 0.98
    np.testing.assert_allclose(reduce(frame, *options)[1][0].data, expected, rtol=1e-5)


def test_an_overscan_by_rows_agrees_with_ccdproc():
    (frame,) = reference("formats/a8280271.fits")
    image = CCDData.read(frame, unit="adu")
    sections = {"oscan": image.meta["BIASSEC"], "trim": image.meta["TRIMSEC"]}
    expected = ccdproc.ccd_process(image, **sections, gain=1.9 * u.electron / u.adu)
    _, units = reduce(frame, "--overscan", "rows", "--gain")
    np.testing.assert_allclose(units[0].data, expected.data, rtol=1e-5)
    assert CCDData.read("out/a8280271.fits").unit == u.electron


def test_source_extractors_objects_are_found():
    table = np.loadtxt(reference("sep/image.cat")[0])
    _, units = reduce(*reference("sep/image.fits"), "--threshold", 1.5, "--aperture", 5, "--deblend", 1)
    ours = units["SOURCES"].data
    index, distance = nearest(table[:, 1:3].T, (ours["X_ISO"], ours["Y_ISO"]))
    assert np.mean(distance < 1) >= 0.95
    assert len(ours) < 1.1 * len(table)
    isolated = table[:, -1] == 0
    ours, table = ours[index[isolated]], table[isolated]
    assert distance[isolated].max() < 0.1
    assert np.median(np.hypot(ours["X"] - table[:, 3], ours["Y"] - table[:, 4])) < 0.05
    np.testing.assert_allclose(ours["FLUX"], table[:, 12], rtol=0.01)


def test_the_sky_agrees_with_source_extractor():
    (image,), (back,) = reference("sep/image.fits"), reference("sep/back.fits")
    summary, units = reduce(image, "--subtract-sky")
    difference = fits.getdata(image) - units[0].data - fits.getdata(back)
    assert np.abs(difference).max() < 0.02 * summary["noise"]


def test_m13_is_solved_and_has_its_zero_point():
    catalogue = ("--catalog", *reference("nickel/M13*"))
    summary, units = reduce(*reference("nickel/d1059*"), *nickel_masters(), *catalogue, "--aperture", 6)
    assert summary["matches"] >= 350 and summary["residual"] < 0.15
    assert summary["zero_point"] == pytest.approx(22.51, abs=0.03)
    assert summary["sky"] == pytest.approx(238, rel=0.03)
    assert units[0].header["MAGZERO"] == summary["zero_point"]
    centre = WCS(units[0].header).all_pix2world([[512, 512]], 1)[0]
    np.testing.assert_allclose(centre, [250.41316, 36.45860], rtol=0, atol=0.2 / 3600)


def test_four_standard_stars_solve_a_frame():
    catalogue = ("--catalog", *reference("nickel/landolt*"))
    summary, _ = reduce(*reference("nickel/d1047*"), *nickel_masters(), *catalogue, "--aperture", 20)
    assert summary["matches"] == 4 and 22.75 < summary["zero_point"] < 22.90


def test_another_field_gets_no_wcs_from_a_crowded_catalogue():
    catalogue = ("--catalog", *reference("nickel/M13*"), "--pointing", "250.42,36.46")
    summary, units = reduce(*reference("nickel/d1048*"), *nickel_masters(), *catalogue)
    assert not summary["solved"] and "no astrometric solution" in summary["warnings"][0]
    assert summary["zero_point"] is None and np.isnan(units["SOURCES"].data["RA"]).all()
    assert not [key for key in units[0].header if key.startswith(("CTYPE", "CRVAL", "CD1", "MAGZ"))]


def test_every_format_reads_as_astropy_reads_it():
    for path in reference("formats/*"):
        if path.name != "a8280271.fits":
            _, units = reduce(path)
            with fits.open(path) as raw:
                images = [it.data for it in raw if it.is_image and it.data is not None]
                ours = [it.data for it in units if it.is_image and it.data is not None]
                for theirs, mine in zip(images, ours, strict=True):
                    np.testing.assert_allclose(mine, np.atleast_2d(theirs), rtol=1e-6, err_msg=path.name)


@pytest.mark.parametrize("name", ["solved.fits.fz", "c4d_*", "m13.fits"])
def test_a_distorted_wcs_is_found_again_after_a_shift(name):
    (path,) = reference(f"formats/{name}")
    pixels, header = fits.getdata(path, header=True)
    truth, sources = WCS(header), reduce(path)[1]["SOURCES"].data
    stars = np.column_stack(
        [*truth.all_pix2world(sources["X"], sources["Y"], 1), -np.log(sources["FLUX_ISO"])]
    )
    np.savetxt("stars.csv", stars, delimiter=",", header="ra,dec,mag", comments="")
    header["CRVAL2"] += 0.01
    fits.writeto("moved.fits", pixels, header)
    summary, units = reduce("moved.fits", "--catalog", "stars.csv")
    table, fitted = units["SOURCES"].data, WCS(units[0].header)
    assert summary["matches"] == len(table) and summary["residual"] < 0.005
    places = fitted.all_pix2world(table["X"], table["Y"], 1)
    np.testing.assert_allclose(places, [table["RA"], table["DEC"]], rtol=0, atol=1e-9)


def test_a_flat_of_another_camera_fails_only_its_frame():
    combine("flat", reference("feder/*flat-00?R*"))
    frames = reference("nickel/d1047*") + reference("feder/SA112*")
    finished = call("reduce", *frames, "--flat", "flat.fits", "--out", "out")
    assert (
        finished.returncode == 1 and "d1047.fits.gz: the flat flat.fits has binning 1 x 1" in finished.stderr
    )
    assert WCS(verified("out/SA112-SF1-001R1.fits")[0].header).sip is not None
    assert ccd("reduce", "out/SA112-SF1-001R1.fits", "--out", "again")[0]["pixels"] == 1536 * 1024
