"""biv-me's guide points."""

import csv
import re

import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.evaluation.contour_distance import mean_contour_distance
from monai_cmr_moco.simulation import simulate_study
from tests.reading.exports import LPS
from tests.reading.results import aligned, read, reasons


def write_guide_points(study, folder):
    """The outlines of a study's labels, in no order."""
    info, rows = [], []
    for slice_id, plane in enumerate(study.planes, start=1):
        spacing = geometry.pixel_spacing(plane.affine)
        cosines = ((plane.affine[:3, :2] / spacing).T * LPS).ravel()
        position = ["ImagePositionPatient", *plane.affine[:3, 3] * LPS]
        info.append(
            ["a.dcm", "frameID:", slice_id, *position, "ImageOrientationPatient", *cosines, "PixelSpacing", *spacing]
        )
        labels = plane.labels.read([0])[0]
        for contour, inside in {"ENDOCARDIAL": labels == 1, "EPICARDIAL": labels > 0}.items():
            points = geometry.pixel_to_world(plane.affine, np.argwhere(inside & ~binary_erosion(inside))) * LPS
            kind = f"{'SAX' if plane.view == 'sa' else 'LAX'}_LV_{contour}"
            rows += [[*point, kind, slice_id, 1.0, 0] for point in points]
    header = ["x", "y", "z", "contour type", "frameID", "weight", "time frame"]
    for name, lines in {"SliceInfoFile.txt": info, "GPFile_000.txt": [header, *rows]}.items():
        (folder / name).write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    return folder


@pytest.fixture(scope="module")
def fine():
    return simulate_study(seed=3, labels_only=True, shape=(240, 220), spacing=(0.6, 0.7), slices=8)


def test_guide_points_undo_known_motion(fine, tmp_path):
    result = aligned(write_guide_points(fine.study, tmp_path))
    assert [plane.name for plane in result.study.planes] == [plane.name for plane in fine.study.planes]
    assert fine.errors(result.correction.shifts).in_plane.mean() < 0.4 < fine.errors().in_plane.mean() / 2


@pytest.mark.parametrize("ids_per_phase", [False, True])
def test_the_atlas_projects_older_files_give_two_phases(fine, ids_per_phase, tmp_path):
    expected = read(write_guide_points(fine.study, tmp_path)).planes
    (old := tmp_path / "old").mkdir()
    info = (tmp_path / "SliceInfoFile.txt").read_text().replace("PixelSpacing", "Pixel Spacing")
    points, prefix = (tmp_path / "GPFile_000.txt").read_text(), "10" * ids_per_phase
    rows = [re.sub(r"ID:\t(\d+)", rf"ID:\t{p}\1\ttimeFrame\t{frame}", info) for p, frame in (("", 1), (prefix, 9))]
    (old / "SliceInfo.txt").write_text("".join(rows))
    (old / "GP_ED.txt").write_text(points)
    (old / "GP_ES.txt").write_text(points.replace("CARDIAL\t", f"CARDIAL\t{prefix}"))
    for plane, same in zip(read(old).planes, expected, strict=True):
        assert (plane.name, plane.frame_count) == (same.name, 2)
        assert np.array_equal(plane.labels.read([0, 1]), same.labels.read([0, 0]))


def test_the_right_ventricle_has_the_volume_of_biv_mes_fit(data):
    stack = read(data / "contours" / "siemens_full").of_view("sa")
    gap = abs(stack[1].height(stack[0].normal) - stack[0].height(stack[0].normal))
    volume = sum((plane.labels.read([0]) == 3).sum() for plane in stack) * 0.25 * gap / 1000
    with (data / "biv_me_volumes.csv").open() as table:
        assert volume == pytest.approx(float(next(csv.DictReader(table))["rv_volume_ml"]), rel=0.15)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("GPFile_000.txt", "\t7\t1.0", "\t70\t1.0", "slice 70, which SliceInfoFile.txt lacks"),
        ("GPFile_000.txt", "time frame\n", "time frame\nnan\t0\t0\tAPEX_POINT\t1\n", "GPFile_000.txt, line 2"),
        ("GPFile_000.txt", "_LV_", "_RV_", "no contours of the left ventricle"),
        ("SliceInfoFile.txt", "frameID:\t2", "frameID:\t1", "SliceInfoFile.txt, line 2"),
        ("SliceInfoFile.txt", "PixelSpacing", "", "SliceInfoFile.txt, line 1"),
    ],
)
def test_a_fault_is_named_with_its_place(fine, name, old, new, message, tmp_path):
    path = write_guide_points(fine.study, tmp_path) / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(StudyError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(("case", "slices", "left_out"), [("siemens_full", (9, 8, 7), 2), ("case_2", (7, 8, 9), 0)])
def test_real_contours_are_recognised_and_aligned(data, case, slices, left_out):
    result = aligned(data / "contours" / case)
    views = [(plane.view, plane.source) for plane in result.study.planes[6:]]
    assert views == [(view, f"slice {n}") for view, n in zip(("2ch", "3ch", "4ch"), slices, strict=True)]
    assert len(reasons(result.study)) == left_out
    assert mean_contour_distance(result.correction.apply(result.sections)) < mean_contour_distance(result.sections)


def test_frames_keep_their_numbers_and_need_no_header_line(data):
    labels = read(data / "contours" / "case_2").planes[2].labels
    diastole, missing, systole = (labels.read([0, 5, 12]) == 1).sum(axis=(1, 2))
    assert diastole > systole > missing == 0
