import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from rig import GATE, PATIENCE, Head

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<script>window.hit=1</script><img src=x onerror=window.hit=1>"

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser, request):
    """Fails the test on a script's error or a request that leaves loopback. Saves screenshots if asked to."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda it: "//127.0.0.1:" not in it.url and faults.append(it.url))
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    if folder := os.environ.get("OARSMAN_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)
    page.close()
    assert faults == []


def press(page, label):
    page.get_by_role("button", name=label, exact=True).first.click()


def test_the_link_signs_in_and_empty_pages_say_what_to_do(idle, page):
    page.goto(idle.link)
    expect(page.get_by_text("There are no jobs yet")).to_be_visible()
    assert idle.token not in page.url
    press(page, "Dark")
    page.get_by_role("link", name="Cluster").press("Enter")
    page.reload()
    expect(page.get_by_text("oarsman site add")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 21, 27)")
    idle.crash()
    expect(page.get_by_text("The head does not answer")).to_be_visible()


def test_markup_in_names_inputs_and_output_stays_text(idle, page):
    idle.worker(MARKUP)
    idle.submit("echo {}; echo {} >&2; [ -e go ]", inputs=[MARKUP], name=MARKUP)
    page.goto(idle.link)
    page.get_by_role("link", name=MARKUP).click()
    for stream in ("stdout", "stderr"):
        expect(page.get_by_label(stream)).to_have_text(MARKUP)
    assert page.locator("main script, main img").count() == 0 and page.evaluate("window.hit") is None
    (idle.folder / "go").touch()
    press(page, "Retry")
    expect(page.locator(".state").first).to_have_text("succeeded")
    press(page, "Report")
    expect(page.get_by_text("Use of workers")).to_be_visible()


def test_focus_outlives_refreshes_and_the_keyboard_cancels(head, page):
    head.submit(GATE)
    page.goto(head.link)
    expect(page.locator(".state")).to_have_text("running")
    page.get_by_role("button", name="Cancel").focus()
    for _ in range(2):
        page.wait_for_event("response", lambda response: "activity" in response.url)
    page.keyboard.press("Enter")
    expect(page.locator(".state")).to_have_text("cancelled")


def test_the_cluster_shows_relays_and_sites(head, page):
    head.worker("rack", "--relay")
    head.ok("PUT", "sites/hpc", {"via": "slurm"})
    page.goto(head.link)
    page.get_by_role("link", name="Cluster").click()
    expect(page.get_by_role("cell", name="└─ a")).to_be_visible()
    press(page, "Pause")
    press(page, "Disable")
    for name in ("paused", "disabled"):
        expect(page.locator(f".state.{name}")).to_be_visible()


def test_a_token_is_made_used_and_revoked(idle, page):
    idle.submit("true")
    page.goto(idle.link)
    page.get_by_role("link", name="Tokens").click()
    page.get_by_label("Name").fill("guest")
    press(page, "Create")
    token = page.locator("pre").inner_text()
    press(page, "Sign out")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator(".state")).to_have_text("waiting")
    expect(page.locator("nav a")).to_have_text(["Jobs", "Cluster"])
    assert page.get_by_role("button", name="Cancel").count() == 0
    idle.ok("DELETE", "tokens/guest")
    expect(page.get_by_text("has been revoked")).to_be_visible()


def test_the_equilibrium_form_plots(idle, page):
    page.goto(idle.link)
    page.get_by_role("link", name="Equilibrium").click()
    page.get_by_label("Reactants").fill("1:Xx")
    press(page, "Solve")
    expect(page.get_by_role("alert")).to_contain_text("Xx")
    page.get_by_label("Reactants").fill("1:CO2")
    page.get_by_label("Products").fill("CO2 CO O2")
    press(page, "Solve")
    expect(page.get_by_role("row", name="CO2")).to_contain_text("0.4618")
    expect(page.locator(".curve")).to_have_count(3)


def test_a_run_shows_its_job(tmp_path, page):
    with Head(tmp_path) as run:
        page.goto(run.host("run", "--http", "0", "--once", GATE).link)
        expect(page.locator(".state")).to_have_text("running")
        (tmp_path / "go").touch()
        expect(page.get_by_text("The run has ended")).to_be_visible()


def test_another_page_cannot_act_through_a_signed_in_browser(idle, page):
    page.goto(idle.link)
    expect(page.get_by_text("There are no jobs yet")).to_be_visible()
    with Head(idle.folder, OARSMAN_DIR=str(idle.folder / "elsewhere")) as elsewhere:
        page.goto(elsewhere.serve().url + "/health")
        session = page.context.new_cdp_session(page)
        # A stranger's page has no policy that holds it back.
        session.send("Page.setBypassCSP", {"enabled": True})
        page.reload()
        post = "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include', body: '{}'})"
        with page.expect_request(f"{idle.url}/api/v1/jobs"):
            page.evaluate(post.replace("{}", '{"command": "true"}'), f"{idle.url}/api/v1/jobs")
    assert idle.get("jobs")["jobs"] == [] and page.context.cookies() == []
    assert "frame-ancestors 'none'" in idle.open("GET", "/").getheader("Content-Security-Policy")
