import gc
import re
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor

from monai_cmr_moco.report import write_picture, write_report
from monai_cmr_moco.report.drawing import COLOURS
from monai_cmr_moco.report.panels import Panels
from tests.report.cases import with_many_views, with_planes


def picture_of(result, folder):
    write_picture(result, folder / "picture.png")
    return np.asarray(Image.open(folder / "picture.png"))


def pixels_in(picture, colour):
    return np.argwhere((abs(picture.astype(int) - ImageColor.getrgb(COLOURS[colour])) < 25).all(2))


def points_of(panel, colour):
    return np.concatenate([stroke.points for stroke in panel.strokes if stroke.colour == COLOURS[colour]])


def without_images(result):
    return replace(result, sections=[replace(section, image=None) for section in result.sections])


def test_the_true_shifts_bring_the_slices_onto_the_long_axis_contours(aligned):
    def gap(panel):
        ends = np.concatenate([stroke.points for stroke in panel.strokes if stroke.width == 5])
        return np.linalg.norm(ends[:, None] - points_of(panel, "long_axis"), axis=2).min(1).mean()

    panels = Panels(aligned)
    pairs = panels.pairs(panels.views)[:3]
    assert [pair.title for pair in pairs] == ["2ch", "3ch", "4ch"]
    assert all(gap(pair.after) < min(2, 0.6 * gap(pair.before)) for pair in pairs)


def test_lines_lie_on_the_image_and_the_base_is_up(aligned):
    panels = Panels(without_images(aligned))
    for pair in panels.pairs(panels.views)[:3]:
        grey = np.asarray(pair.after.image)
        walls = np.array([stroke.points.mean(0) for stroke in pair.after.strokes if stroke.width == 5]).astype(int)
        assert np.median(grey[walls[:, 1], walls[:, 0]]) == 75
        assert np.argwhere(grey > 160)[:, 0].mean() < np.argwhere(grey > 60)[:, 0].mean()


@pytest.mark.parametrize("order", [range(12), range(11, -1, -1)], ids=["as stored", "reversed"])
def test_a_stack_alone_stands_on_its_apex(aligned, order):
    for pair in Panels(with_planes(aligned, list(order))).pairs([]):
        left, right = (stroke.points for stroke in pair.after.strokes[:2])
        widths = (right - left)[np.argsort(left[:, 1]), 0]
        assert widths[:3].mean() > 1.3 * widths[-2:].mean()


def test_the_right_ventricle_is_drawn_apart_and_on_the_left(aligned):
    panel = Panels(aligned).face_on(5, 150)
    left, right = points_of(panel, "short_axis"), points_of(panel, "right_ventricle")
    assert right[:, 0].mean() < left[:, 0].mean() - 20
    assert np.ptp(left[:, 0]) == pytest.approx(np.ptp(left[:, 1]), rel=0.15)


def test_the_picture_marks_only_the_plane_to_look_at(aligned, beating, tmp_path):
    sound = picture_of(aligned, tmp_path)
    assert all(len(pixels_in(sound, colour)) > 100 for colour in ("short_axis", "long_axis", "right_ventricle"))
    assert not len(pixels_in(sound, "flagged"))
    assert (pixels_in(picture_of(beating, tmp_path), "flagged")[:, 0] > 400).sum() > 100


def test_the_picture_gives_the_contour_distance_of_the_files(aligned, tmp_path):
    other = replace(aligned, figures={**aligned.figures, "mcd_written_mm": 1.5})
    changed_rows = np.flatnonzero((picture_of(aligned, tmp_path) != picture_of(other, tmp_path)).any((1, 2)))
    assert 0 < changed_rows.max() < 70


def test_many_views_wrap_and_those_with_a_ventricle_come_first(aligned, tmp_path):
    many = with_many_views(aligned)
    picture = picture_of(many, tmp_path)
    assert max(picture.shape) < 1700
    assert len(pixels_in(picture[100:400, 100:400], "long_axis")) > 300
    assert Panels(many).views[:6] == list(range(20, 26))


def test_drawing_keeps_no_result_alive(aligned, tmp_path):
    result = replace(aligned)
    write_picture(result, tmp_path / "picture.png")
    panels = weakref.ref(Panels.of(result))
    del result
    gc.collect()
    assert panels() is None


ODDITIES = {
    "no myocardium": lambda sections: [replace(one, labels=(one.labels == 1).byte()) for one in sections],
    "an empty view": lambda sections: [*sections[:-1], replace(sections[-1], labels=0 * sections[-1].labels)],
    "a view parallel to the stack": lambda sections: [*sections[:-1], replace(sections[3], view="4ch")],
    "a slice across the stack": lambda sections: [replace(sections[-1], view="sa"), *sections[1:]],
    "a view far away": lambda sections: [*sections[:-1], sections[-1].shifted(torch.tensor([400.0, -300, 500]))],
    "blank images": lambda sections: [replace(one, image=0 * one.image) for one in sections],
    "no images": lambda sections: [replace(one, image=None) for one in sections],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_study_that_went_wrong_can_still_be_looked_at(aligned, tmp_path, oddity):
    odd = replace(aligned, sections=ODDITIES[oddity](aligned.sections))
    write_picture(odd, tmp_path / "picture.png")
    write_report(odd, tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (text.count("<svg"), text.count(" data-plane=")) == (10, 15)
    assert not re.search(r"[ ,\[](nan|inf|infinity)\b", text, re.IGNORECASE)
