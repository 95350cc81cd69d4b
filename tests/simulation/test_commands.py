import re
from pathlib import Path

import numpy as np
import pytest

from monai_cmr_moco import correct
from monai_cmr_moco.io import find_studies, read_study
from monai_cmr_moco.io.writers import read_shifts
from monai_cmr_moco.simulation import shift_errors, simulate_study

SMALL = ("--size", 110, 100, "--frames", 2)


def shifts_in(path):
    return np.array([row.shift for row in read_shifts(path)])


def test_the_demo_needs_no_argument_and_runs_twice(cmr_moco, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = cmr_moco("demo"), cmr_moco("demo")
    assert (first.code, second.code) == (0, 0)
    assert first.text == second.text
    before, after = map(float, re.search(r"In-plane error: +(\S+) mm before, (\S+) mm after", first.text).groups())
    assert before > 2
    assert after < 0.8
    for title in ("Picture", "Report"):
        assert Path(re.search(rf"{title}: +(.+)", first.text)[1]).is_file()


def test_the_demo_leaves_a_folder_of_the_users_alone(cmr_moco, tmp_path):
    (tmp_path / "demo_study").mkdir()
    (tmp_path / "demo_study" / "sa.nii.gz").write_text("mine")
    assert cmr_moco("demo", "-o", tmp_path).code == 1
    assert (tmp_path / "demo_study" / "sa.nii.gz").read_text() == "mine"


def test_a_synthetic_cohort_is_corrected_to_its_truth(cmr_moco, tmp_path):
    options = ("--count", 2, "--seed", 5, "--motion-mm", 4, "--direction", 1, 0, 0, "--labels-only", "--slices", 8)
    assert cmr_moco("simulate", "-o", tmp_path / "set", *SMALL, *options).code == 0
    rows = correct(tmp_path / "set", tmp_path / "out", outputs="shifts", workers=0)
    assert [row["study"] for row in rows] == ["simulated_005", "simulated_006"]
    truth = read_shifts(tmp_path / "set/simulated_006/truth.csv")
    true_shifts, normals = np.array([row.shift for row in truth]), [row.affine[:3, 2] for row in truth]
    assert true_shifts.std(axis=0).argmax() == 0
    errors = shift_errors(shifts_in(tmp_path / "out/simulated_006/shifts.csv"), true_shifts, normals)
    assert np.median(errors.in_plane) < 0.7


def test_motion_added_to_a_study_moves_its_planes_and_keeps_their_pixels(cmr_moco, tmp_path):
    simulate_study(1, motion_mm=0, frames=2, spacing=(1.6, 2)).write(tmp_path / "in/case", labels=True)
    (tmp_path / "in/broken").mkdir()
    (tmp_path / "in/broken/sa.nii.gz").write_text("not an image")
    run = cmr_moco("simulate", tmp_path / "in", "-o", tmp_path / "out", "--motion-mm", 2)
    assert run.code == 1
    assert "sa.nii.gz" in run.text
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["case"]

    original, moved = (read_study(*find_studies([tmp_path / side / "case"]), use_labels=True) for side in ("in", "out"))
    truth = shifts_in(tmp_path / "out/case/truth.csv")
    assert np.linalg.norm(truth, axis=1).mean() > 1
    for before, after, shift in zip(original.planes, moved.planes, truth, strict=True):
        assert after.affine[:3, 3] + shift == pytest.approx(before.affine[:3, 3], abs=1e-3)
        assert np.array_equal(after.cine.read([0, 1]), before.cine.read([0, 1]))
        assert np.array_equal(after.labels.read([0, 1]), before.labels.read([0, 1]))


def test_motion_added_to_a_simulated_study_joins_its_truth(cmr_moco, tmp_path):
    simulated = simulate_study(1, motion_mm=4, labels_only=True)
    folder = simulated.write(tmp_path / "in/case", truth=True)
    assert cmr_moco("simulate", tmp_path / "in", "-o", tmp_path / "out").code == 0
    rows = read_shifts(tmp_path / "out/case/truth.csv")
    for plane, shift, row in zip(simulated.study.planes, simulated.shifts, rows, strict=True):
        assert row.affine[:3, 3] + row.shift == pytest.approx(plane.affine[:3, 3] + shift, abs=1e-3)

    (folder / "truth.csv").write_text("".join((folder / "truth.csv").read_text().splitlines(keepends=True)[:-1]))
    run = cmr_moco("simulate", tmp_path / "in", "-o", tmp_path / "again")
    assert (run.code, "truth.csv of case lacks" in run.text) == (1, True)


def test_motion_added_to_the_real_study_is_found_again(cmr_moco, data, tmp_path):
    assert cmr_moco("simulate", data / "studies/siemens_full", "-o", tmp_path / "set").code == 0
    correct(data / "studies/siemens_full", tmp_path / "first", outputs="shifts")
    correct(tmp_path / "set", tmp_path / "second", outputs="shifts")
    truth = read_shifts(tmp_path / "set/siemens_full/truth.csv")
    first, second = (shifts_in(tmp_path / run / "siemens_full/shifts.csv") for run in ("first", "second"))
    errors = shift_errors(second - first, [row.shift for row in truth], [row.affine[:3, 2] for row in truth])
    assert errors.in_plane.mean() < 0.5


@pytest.mark.parametrize(
    "options", [("--disease", "flu"), ("--views", "5ch"), ("--motion-mm", "nan"), ("--frames", 0), ("x", "--count", 2)]
)
def test_bad_options_get_one_line_and_leave_nothing(cmr_moco, tmp_path, options):
    run = cmr_moco("simulate", "-o", tmp_path / "set", *options)
    assert (run.code, len(run.text.splitlines())) == (1, 1)
    assert not list(tmp_path.iterdir())
