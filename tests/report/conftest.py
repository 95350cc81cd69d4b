import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.study import LeftOut
from monai_cmr_moco.report import write_report
from monai_cmr_moco.simulation import simulate_study
from monai_cmr_moco.ventricle import fit_ventricle
from tests.report.cases import FIGURES, FRAMES, MARKUP

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=30_000)  # for a busy machine


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--no-first-run", *OFFLINE])


@pytest.fixture
def page(browser):
    """A tab in a fresh profile. A script's error, a refused resource or a request to a network fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        yield page
    assert not faults


@pytest.fixture(scope="session")
def simulated():
    return simulate_study(5, motion_mm=4, spacing=(1.6, 1.9), slices=12, frames=FRAMES, right_ventricle=True)


@pytest.fixture(scope="session")
def aligned(simulated):
    return replace(simulated.aligned(), figures=FIGURES)


@pytest.fixture(scope="session")
def beating(simulated, aligned):
    """A whole heartbeat with all that a report can show, and markup wherever users' text goes."""
    cines = simulated.sections(range(FRAMES))
    notices = (
        Notice("review", "views_disagree", "the views disagree on the ventricle", (4,)),
        Notice("note", "missing_frames", "a frame is missing"),
    )
    return replace(
        aligned,
        study=replace(aligned.study, name=MARKUP, left_out=(LeftOut(MARKUP, "a localiser"),)),
        correction=replace(aligned.correction, statuses=("no_ventricle", *aligned.correction.statuses[1:])),
        cines=cines,
        ventricle=fit_ventricle(aligned.correction.apply(cines), FRAMES, 1000 / FRAMES),
        further_notices=notices,
    )


@pytest.fixture(scope="session")
def report(beating, tmp_path_factory):
    path = tmp_path_factory.mktemp("result") / "report.html"
    write_report(beating, path)
    return path
