import gc
import re
import subprocess
import sys
import weakref
from base64 import b64decode
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor
from playwright.sync_api import expect

from monai_cmr_moco import __version__
from monai_cmr_moco.core.plane import Acquisition
from monai_cmr_moco.report import write_report
from monai_cmr_moco.report.charts import bulls_eye
from monai_cmr_moco.report.drawing import COLOURS
from tests.report.cases import A4, CUT_OFF, FRAMES, MARKUP, PHONE, with_many_views, with_planes


def show(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")


def pixels(canvas):
    """What a canvas holds, as (rows, columns, RGB)."""
    url = canvas.evaluate("(canvas) => new Promise((done) => requestAnimationFrame(() => done(canvas.toDataURL())))")
    return np.asarray(Image.open(BytesIO(b64decode(url.partition(",")[2]))).convert("RGB")).astype(int)


def places(image, colour):
    return np.argwhere((abs(image - ImageColor.getrgb(COLOURS[colour])) < 30).all(2))


def test_the_report_states_all_that_is_known(page, report, beating):
    show(page, report)
    text, measures = page.inner_text("main"), beating.ventricle.measures
    assert page.inner_text("h1") == MARKUP
    assert page.locator("#verdict").bounding_box()["y"] < 100
    for phrase in (
        "Needs review",
        "the views disagree on the ventricle (sa slice 4)",
        *map(beating.describe, beating.notices),
        f"Method joint, version {__version__}",
        "2.35 → 0.50 mm",
        "0.87 mm in the files",
        "not moved: no ventricle was found",
        f"{MARKUP}: a localiser",
    ):
        assert phrase in text
    assert "Dice" not in text
    fractions = [f"{measures[f'{source}ef_percent']:.0f}%" for source in ("", "slices_", "rv_")]
    expect(page.locator("#measures tr", has_text="Ejection").locator("td")).to_have_text(
        ["Ejection fraction", *fractions]
    )

    heights = page.locator("#curve .left circle").evaluate_all("(dots) => dots.map((dot) => -dot.cy.baseVal.value)")
    assert np.ptp(heights / beating.ventricle.lv_volume_ml) < 0.01
    thicknesses = page.locator("#bulls-eyes g text").all_text_contents()
    assert np.array(thicknesses, float) == pytest.approx(beating.ventricle.segment_thickness_mm.ravel(), abs=0.051)


def test_the_bulls_eye_has_the_standard_layout():
    centres = {sector.name: np.sign(np.round(sector.centre)).tolist() for sector in bulls_eye(np.full(17, 9.0))}
    assert centres["basal anterior"] == centres["apical anterior"] == [0, -1]
    assert centres["mid anteroseptal"] == [-1, -1]
    assert centres["basal inferolateral"] == [1, 1]
    assert centres["apical septal"] == [-1, 0]


def test_every_plane_is_shown_with_its_contours_on_the_image(page, report, beating):
    show(page, report)
    expect(page.locator(".planes figcaption")).to_have_text([plane.name for plane in beating.study.planes])
    empty = next(at for at, section in enumerate(beating.sections) if not section.labels.any())
    expect(page.locator(f"#plane-{empty}")).to_contain_text("no ventricle was found")
    assert pixels(page.locator(f"#plane-{empty} canvas")).std() > 20

    canvas = page.locator("#plane-5 canvas")
    drawn = pixels(canvas)
    page.keyboard.press("c")
    plain = pixels(canvas)
    assert not len(places(plain, "short_axis")) + len(places(plain, "right_ventricle"))
    expect(page.locator("polyline").first).to_be_hidden()

    contours = places(drawn, "short_axis")
    centre = contours.mean(0)
    assert np.ptp(contours[:, 0]) == pytest.approx(np.ptp(contours[:, 1]), rel=0.15)
    assert places(drawn, "right_ventricle")[:, 1].mean() < centre[1] - 40
    # Along a line through the centre: dark myocardium between the two contours, and bright blood within.
    row = round(centre[0])
    columns = contours[contours[:, 0] == row, 1]
    outer, inner = columns.max(), columns[columns < columns.max() - 5].max()
    assert plain[row, inner - 12 : inner - 4].mean() > 1.8 * plain[row, inner + 4 : outer - 5].mean()


def test_a_notice_leads_to_its_plane_enlarged(page, report):
    show(page, report)
    page.click("#concerns >> text=Show")
    expect(page.locator("#enlarged figcaption")).to_have_text("sa slice 4")
    assert page.locator("#enlarged canvas").bounding_box()["height"] > 600
    assert len(places(pixels(page.locator("#enlarged canvas")), "short_axis")) > 1000
    page.keyboard.press("ArrowRight")
    expect(page.locator("#enlarged figcaption")).to_have_text("sa slice 5")
    page.keyboard.press("Escape")
    page.click(".pairs >> text=4ch")
    expect(page.locator("#enlarged svg")).to_have_count(2)


def test_the_cine_and_the_surfaces_play(page, report):
    def state():
        surfaces = pixels(page.locator("#scene canvas").last)
        cavity = (pixels(page.locator("#plane-5 canvas")).min(2) > 150)[140:260, 140:260].sum()
        return np.array([cavity, (surfaces[..., 0] > surfaces[..., 2] + 30).sum()])

    show(page, report)
    diastole = state()
    page.click("button:text-is('ES')")
    assert (0.2 * diastole < state()).all()
    assert (state() < 0.85 * diastole).all()
    page.click("#play")
    page.wait_for_function("(last) => document.querySelector('#frame').value !== last", arg=page.input_value("#frame"))
    page.keyboard.press("Space")
    expect(page.locator("#play span")).to_have_text("Play")


def test_the_3d_view_names_its_parts_turns_and_resets(page, report):
    page.add_init_script(
        "window.written = new Set(); CanvasRenderingContext2D.prototype.fillText = (text) => written.add(text)"
    )
    show(page, report)
    assert set(page.evaluate("[...written]")) == {"base", "apex", "sa", "2ch", "3ch", "4ch"}
    before, after = page.locator("#scene canvas").all()[:2]
    first = pixels(after)
    assert min(len(places(first, "short_axis")), len(places(first, "long_axis"))) > 300
    assert (pixels(before) != first).mean() > 0.02
    before.press("ArrowDown")
    assert (pixels(after) != first).mean() > 0.02
    page.click("#reset")
    assert (abs(pixels(after) - first) > 30).mean() < 0.002


def test_a_stray_label_stays_in_view(page, aligned, tmp_path):
    labels = aligned.sections[5].labels.clone()
    labels[0, 3:9, 3:9] = 1
    spans = []
    for section in (aligned.sections[5], replace(aligned.sections[5], labels=labels)):
        sections = [*aligned.sections[:5], section, *aligned.sections[6:]]
        write_report(replace(aligned, sections=sections), tmp_path / "report.html")
        show(page, tmp_path / "report.html")
        spans.append(np.ptp(places(pixels(page.locator("#plane-5 canvas")), "short_axis"), axis=0).min())
    assert spans[1] > 1.3 * spans[0]


def test_what_cannot_be_known_is_left_out(page, beating, tmp_path):
    """A stack alone, with a frame without labels, no myocardium, no timing, and planes of fewer frames."""
    whole, gap = beating.ventricle, np.where(np.arange(FRAMES) == 3, np.nan, 1)
    unknown = {name: np.nan * getattr(whole, name) for name in ("epicardium", "times_ms", "segment_thickness_mm")}
    gapped = {"endocardium": whole.endocardium * gap[:, None, None], "lv_volume_ml": whole.lv_volume_ml * gap}
    ventricle = replace(whole, **unknown, **gapped, measures={"edv_ml": 150.0})
    cines = [cine.at([0, 2, 4]) if at == 5 else cine for at, cine in enumerate(beating.cines[:12])]
    write_report(
        replace(with_planes(beating, list(range(12))), cines=cines, ventricle=ventricle, figures={}),
        tmp_path / "report.html",
    )
    show(page, tmp_path / "report.html")
    for _ in range(FRAMES):
        page.keyboard.press(".")
    text = page.inner_text("main")
    assert "no long-axis view" in text
    assert not re.search("nan|contour distance|Wall thickness", text)
    expect(page.locator("#curve .left circle")).to_have_count(FRAMES - 1)


def test_nothing_is_cut_off_on_a_phone_or_on_paper(page, report, aligned, tmp_path):
    write_report(with_many_views(aligned), tmp_path / "many.html")
    for path in (report, tmp_path / "many.html"):
        show(page, path)
        for media, size in (("screen", PHONE), ("print", A4)):
            page.emulate_media(media=media)
            page.set_viewport_size(size)
            assert page.evaluate(CUT_OFF) == []
            assert page.locator(".pair svg").first.bounding_box()["width"] > 120
        expect(page.locator("#player")).to_be_hidden()
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5


def test_fifty_noisy_frames_fit_in_two_megabytes(beating, tmp_path):
    frames, generator = [frame % FRAMES for frame in range(50)], torch.Generator().manual_seed(0)
    cines = [cine.at(frames) for cine in beating.cines]
    noise = 0.04 * cines[5].image.max() * torch.randn(cines[5].image.shape, generator=generator)
    walls = {name: getattr(beating.ventricle, name)[frames] for name in ("endocardium", "epicardium")}
    cines = [replace(cine, image=cine.image + noise) for cine in cines]
    write_report(replace(beating, cines=cines, ventricle=replace(beating.ventricle, **walls)), tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 2_000_000


def test_the_pages_of_one_study_need_no_slow_import():
    code = (
        "import sys, monai_cmr_moco.report.study_page; from monai_cmr_moco.report.cohort import cohort_pages;"
        "cohort_pages([dict(study='a', status='ok', mcd_before_mm=2., mcd_after_mm=1.)], str);"
        "print({'matplotlib', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_the_images_are_freed_at_once_after_the_report(beating, tmp_path):
    def copied(sections):
        return [replace(section, image=section.image.clone()) for section in sections]

    result = replace(beating, sections=copied(beating.sections), cines=copied(beating.cines))
    images = [weakref.ref(section.image) for section in (*result.sections, *result.cines)]
    gc.disable()
    try:
        write_report(result, tmp_path / "report.html")
        del result
        assert not any(image() is not None for image in images)
    finally:
        gc.enable()


def test_shifts_in_a_file_without_a_position_claim_no_direction_in_the_patient(aligned, report, tmp_path):
    planes = tuple(replace(plane, acquisition=Acquisition(has_position=False)) for plane in aligned.study.planes)
    write_report(replace(aligned, study=replace(aligned.study, planes=planes)), tmp_path / "report.html")
    assert ">Superior<" in report.read_text(encoding="utf-8")
    assert ">Superior<" not in (tmp_path / "report.html").read_text(encoding="utf-8")
