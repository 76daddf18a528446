import json

from rig import Head

CO2 = {"temperature": 3000, "pressure": 101.325, "reactants": "1:CO2", "products": "CO2 CO O2"}
CELLS = b"T_K,P_kPa\n3000,101.325\n"
FIELD = {"cells": "cells.csv", "reactants": "1:CO2", "products": "CO2 CO O2"}


def outputs(api, route, request):
    job = api.ended(api.post(route, request)["id"], under="kits/jobs")
    assert job["state"] == "succeeded", job
    path = f"kits/jobs/{job['id']}/files"
    return {it["name"]: api.get(f"{path}/{it['name'].replace('/', '%2F')}") for it in job["files"]}


def upload(api, files):
    return [api.ok("PUT", f"kits/files/{file.name}", file.read_bytes())["name"] for file in files]


def test_an_equilibrium_needs_no_worker_and_equals_the_command_lines(idle):
    expected = idle.run(
        "chem", "solve", "-T", "3000", "--reactants", "1:CO2", "--products", "CO2 CO O2", "--json"
    )
    kits = idle.as_role("kits")
    assert kits.post("chem/equilibrium", CO2) == json.loads(expected)
    good, bad = kits.post("chem/equilibrium/batch", {"cells": [CO2, {**CO2, "reactants": "1:Xx"}]})["results"]
    assert good == json.loads(expected) and "Xx" in bad["error"]
    assert kits.refusal("POST", "chem/equilibrium", {**CO2, "temperature": -1}).startswith("400")
    assert kits.refusal("POST", "chem/equilibrium/batch", {"cells": [CO2] * 10_001}).startswith("413")


def test_a_kit_job_runs_on_uploads_that_no_other_token_reaches(head):
    mine, other = head.as_role("kits"), head.as_role("kits", "other")
    mine.ok("PUT", "kits/files/cells.csv", CELLS)
    files = outputs(mine, "chem/field", FIELD)
    assert b"0.4618" in files["result.csv"] and json.loads(files["report.json"])["cells"] == 1
    [job] = [it["id"] for it in mine.get("kits/jobs")]
    assert other.get("kits/files")["files"] == other.get("kits/jobs") == []
    for call in [
        ("POST", "chem/field", FIELD),
        ("GET", f"kits/jobs/{job}/files/result.csv"),
        ("DELETE", f"kits/jobs/{job}"),
    ]:
        assert other.refusal(*call).startswith("404")
    assert mine.refusal("GET", f"kits/jobs/{job}/files/..%2Forder.json").startswith("404")
    mine.ok("DELETE", f"kits/jobs/{job}")
    mine.ok("DELETE", "kits/files/cells.csv")
    assert mine.get("kits/files")["used_bytes"] == 0


def test_no_request_or_upload_names_a_path_or_an_option(idle):
    kits, outside = idle.as_role("kits"), idle.folder / "outside.csv"
    outside.write_bytes(CELLS)
    for name in [str(outside), "../outside.csv", "--help", ".hidden", ""]:
        assert "a file's name" in kits.refusal("POST", "chem/field", {**FIELD, "cells": name})
    assert kits.refusal("PUT", "kits/files/..%2Fa", b"").startswith("400")
    assert "unknown field `out`" in kits.refusal("POST", "chem/field", {**FIELD, "out": "a"})
    kits.ok("PUT", "kits/files/case.toml", f"thermo = ['{outside}']".encode())
    assert "no `thermo` files" in kits.refusal("POST", "chem/plate", {"case": "case.toml"})
    assert "invalid value" in kits.refusal("POST", "chem/plate", {"cells": "2 --out=a"})
    assert idle.get("jobs")["jobs"] == []


def test_the_quota_bounds_uploads_jobs_and_outputs(tmp_path):
    with Head(tmp_path) as head:
        kits = head.serve("--kit-quota", "200K", "--kit-jobs", "1").as_role("kits")
        assert kits.refusal("PUT", "kits/files/big", Content_Length="300000").startswith("413")
        kits.ok("PUT", "kits/files/big", bytes(150_000))
        assert kits.refusal("POST", "chem/plate", {}).startswith("429")
        kits.ok("DELETE", "kits/files/big")
        job = kits.post("chem/plate", {"cells": "200x100"})["id"]
        assert "1 active kit jobs" in kits.refusal("POST", "chem/plate", {})
        head.worker("a")
        ending = kits.ended(job, under="kits/jobs")
        assert "more than its quota" in ending["messages"] and ending["files"] == []


def test_a_survey_is_gridded(head):
    head.run("hydro", "generate", "lines", "--lines", "1", "--pings", "200", "--beams", "96")
    kits = head.as_role("kits")
    files = outputs(
        kits, "hydro/process", {"files": upload(kits, head.folder.glob("lines/*.xtf")), "resolution": 2}
    )
    assert files["depth.png"].startswith(b"\x89PNG") and json.loads(files["report.json"])["soundings"] > 0


def test_frames_are_combined_and_reduced(head):
    head.run("ccd", "generate", "--out", "raw", "--size", "256", "--frames", "1", "--calibrations", "3")
    kits = head.as_role("kits")
    biases = upload(kits, head.folder.glob("raw/bias*"))
    master = outputs(kits, "ccd/combine", {"files": biases, "kind": "bias"})["master.fits"]
    kits.ok("PUT", "kits/files/master.fits", master)
    request = {"files": upload(kits, head.folder.glob("raw/sky*")), "calibration": {"bias": "master.fits"}}
    assert json.loads(outputs(kits, "ccd/reduce", request)["report.json"])["sources"] > 0


def test_a_tour_and_a_schedule_are_proved(head):
    kits = head.as_role("kits")
    kits.ok("PUT", "kits/files/costs.csv", b"0,1,9,9\n9,0,1,9\n9,9,0,1\n1,9,9,0\n")
    kits.ok("PUT", "kits/files/shop.txt", b"2 2\n1 3\n3 1\n")
    for route, file, cost in [("tsp", "costs.csv", 4), ("flowshop", "shop.txt", 5)]:
        files = outputs(kits, f"optimize/{route}", {"file": file, "time_limit": 50})
        answer = json.loads(files.pop("report.json"))
        assert (answer["cost"], answer["proved"], len(files)) == (cost, True, 1)
