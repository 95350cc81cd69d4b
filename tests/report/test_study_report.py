import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.study import LeftOut
from monai_cmr_moco.report import write_picture, write_report
from monai_cmr_moco.report.panels import FLAGGED_COLOUR, LONG_AXIS_COLOUR, SHORT_AXIS_COLOUR, panel_pairs
from monai_cmr_moco.simulation import simulate_study
from tests.report.browser import rendered

FIGURES = {"mcd_before_mm": 2.345, "mcd_after_mm": 0.5, "ssm_dice_before": float("nan")}
MARKUP = '</title></script><img src=x onerror="document.body.remove()">&ü'

# Counts what each canvas shows, turns the view with a key, and counts again.
PROBE = """<script>
const count = () => [...document.querySelectorAll("canvas")].map((canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const found = [0, 0];
  for (let at = 0; at < data.length; at += 4) {
    if (data[at] > 2 * data[at + 1] + 20) found[0] += 1;
    if (data[at + 1] > 2 * data[at] + 20) found[1] += 1;
  }
  return found;
});
const first = count();
window.requestAnimationFrame = (draw) => draw();
document.querySelector("canvas").dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown" }));
document.body.dataset.counts = [first, count()];
document.body.dataset.overflow = document.documentElement.scrollWidth > innerWidth;
document.body.dataset.verdictTop = Math.round(document.getElementById("verdict").getBoundingClientRect().top);
</script>"""


@pytest.fixture(scope="module")
def aligned():
    return replace(simulate_study(5, motion_mm=4, spacing=(1.6, 1.9)).aligned(), figures=FIGURES)


@pytest.fixture(scope="module")
def doubtful(aligned):
    study = replace(aligned.study, name=MARKUP, left_out=(LeftOut(MARKUP, "a localiser"),))
    correction = replace(
        aligned.correction,
        notices=(Notice("review", "views_disagree", "the views disagree on the ventricle", (4,)),),
        statuses=("no_ventricle", *aligned.correction.statuses[1:]),
    )
    return replace(aligned, study=study, correction=correction)


def gap(panel):
    """The mean distance in pixels from the ends of the short-axis walls to the long-axis contours."""
    contours = np.concatenate([stroke.points for stroke in panel.strokes if stroke.colour == LONG_AXIS_COLOUR])
    ends = np.concatenate([stroke.points for stroke in panel.strokes if stroke.width == 5])
    return np.linalg.norm(ends[:, None] - contours, axis=2).min(1).mean()


def test_the_true_shifts_bring_the_slices_onto_the_long_axis_contours(aligned):
    pairs = panel_pairs(aligned)
    assert [pair.title for pair in pairs][:3] == ["2ch", "3ch", "4ch"]
    for pair in pairs[:3]:
        assert gap(pair.after) < min(2, 0.6 * gap(pair.before))


def test_lines_lie_on_the_image_and_the_base_is_up(aligned):
    labels_only = replace(aligned, sections=[replace(section, image=None) for section in aligned.sections])
    for pair in panel_pairs(labels_only)[:3]:
        grey = np.asarray(pair.after.image)
        walls = np.array([stroke.points.mean(0) for stroke in pair.after.strokes if stroke.width == 5]).astype(int)
        assert np.median(grey[walls[:, 1], walls[:, 0]]) == 75
        assert np.argwhere(grey > 160)[:, 0].mean() < np.argwhere(grey > 60)[:, 0].mean()


@pytest.mark.parametrize("views", [("sa", "4ch"), ("sa", "2ch", "3ch", "4ch")])
def test_the_picture_has_a_column_for_each_view_and_cut(views, tmp_path):
    write_picture(simulate_study(1, views=views, labels_only=True).aligned(), tmp_path / "picture.png")
    with Image.open(tmp_path / "picture.png") as picture:
        assert picture.width // 300 == len(views) + 1
        colours = {colour for _, colour in picture.getcolors(10**6)}
    assert {ImageColor.getrgb(SHORT_AXIS_COLOUR), ImageColor.getrgb(LONG_AXIS_COLOUR)} < colours
    assert ImageColor.getrgb(FLAGGED_COLOUR) not in colours


def test_the_picture_marks_the_plane_to_look_at(doubtful, tmp_path):
    write_picture(doubtful, tmp_path / "picture.png")
    flagged = (np.asarray(Image.open(tmp_path / "picture.png")) == ImageColor.getrgb(FLAGGED_COLOUR)).all(2)
    assert flagged[-300:].sum() > 100


ODDITIES = {
    "no myocardium": lambda sections: [replace(one, labels=one.labels % 2) for one in sections],
    "an empty view": lambda sections: [*sections[:-1], replace(sections[-1], labels=0 * sections[-1].labels)],
    "a view parallel to the stack": lambda sections: [*sections[:-1], replace(sections[3], view="4ch")],
    "a slice across the stack": lambda sections: [replace(sections[-1], view="sa"), *sections[1:]],
    "blank images": lambda sections: [replace(one, image=0 * one.image) for one in sections],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_study_that_went_wrong_can_still_be_looked_at(aligned, tmp_path, oddity):
    odd = replace(aligned, sections=ODDITIES[oddity](aligned.sections))
    write_picture(odd, tmp_path / "picture.png")
    write_report(odd, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 10
    assert not re.search(r"[ ,\[](nan|inf)", page, re.IGNORECASE)


def test_the_report_states_what_is_known_and_needs_no_network(aligned, tmp_path):
    write_report(aligned, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ">Aligned<" in page
    assert "2.35 → 0.50 mm" in page
    assert "Shape model Dice" not in page
    assert "What needs a look" not in page
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)"', page))


def test_the_report_shows_the_readers_notes_and_doubts(aligned, tmp_path):
    study = replace(
        aligned.study,
        notices=(
            Notice("note", "missing_frames", "a frame is missing"),
            Notice("review", "missing_slice", "a slice is missing"),
        ),
    )
    write_report(replace(aligned, study=study), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in (">Needs review<", "a frame is missing", "a slice is missing"))


def test_a_browser_shows_the_report(doubtful, tmp_path):
    path = tmp_path / "report.html"
    write_report(doubtful, path)
    path.write_text(path.read_text(encoding="utf-8").replace("</body>", f"{PROBE}</body>"), encoding="utf-8")
    page = rendered(path)

    first, turned = np.array(re.search(r'data-counts="(.*?)"', page)[1].split(","), int).reshape(2, 4)
    assert first.min() > 2000
    assert (turned != first).all()
    assert 'data-overflow="false"' in page
    assert int(re.search(r'data-verdict-top="(\d+)"', page)[1]) < 100
    assert ">Needs review<" in page
    assert "<li>the views disagree on the ventricle (sa slice 4)</li>" in page
    assert "not moved: no ventricle was found" in page
    assert "<img" not in page
    assert page.count("<svg") == 10
