"""What release 0.1.0 stored still opens. It wrote the files beside this one, from simulated studies."""

import json
import shutil
from pathlib import Path

import pytest

from monai_cmr_moco import __version__, correct
from monai_cmr_moco.io.writers import read_shifts
from monai_cmr_moco.pipeline.provenance import place_digest
from monai_cmr_moco.simulation import simulate_study
from tests.pipeline.results import contents, rows_of

HERE = Path(__file__).parent


def simulated(seed=5):
    return simulate_study(seed, motion_mm=4, labels_only=True, spacing=(1.6, 1.9))


@pytest.fixture
def study(tmp_path):
    return simulated().write(tmp_path / "in/patient")


@pytest.fixture
def results(study, tmp_path):
    """The release's output folder, as if its input had lain at ``study``."""
    folder = shutil.copytree(HERE / "results", tmp_path / "out")
    record = json.loads((folder / "patient/record.json").read_text())
    record["recipe"]["input_place"] = place_digest([study])
    (folder / "patient/record.json").write_text(json.dumps(record))
    return folder


def test_its_results_are_summarized_whole_and_left_as_they_are(results, cmr_moco):
    before, files = rows_of(results / "summary.csv"), contents(results / "patient")
    assert cmr_moco("summarize", results).code == 0
    after = rows_of(results / "summary.csv")
    assert [{column: new[column] for column in old} for old, new in zip(before, after, strict=True)] == before
    assert after[1]["version"] == "0.1.0"
    assert contents(results / "patient") == files


def test_a_users_column_keeps_its_cells_though_the_name_is_now_ours(results, cmr_moco):
    lines = (results / "summary.csv").read_text().splitlines()
    (results / "summary.csv").write_text(f"{lines[0]},edv_ml\n{lines[1]},\n{lines[2]},151\n")
    cmr_moco("summarize", results)
    assert rows_of(results / "summary.csv")[1]["edv_ml_yours"] == "151"


def test_its_shifts_still_correct_the_study(results, study, tmp_path, cmr_moco):
    shifts = [plane.shift for plane in read_shifts(results / "patient/shifts.csv")]
    assert simulated().errors(shifts).in_plane.mean() < 0.5
    assert cmr_moco("apply", results / "patient/shifts.csv", study, "-o", tmp_path / "moved").code == 0
    assert len(list((tmp_path / "moved").rglob("lv_*"))) == 4


def test_its_result_is_redone_from_the_same_exam_only(results, study):
    shutil.rmtree(study)
    simulated(6).write(study)
    assert "another exam" in correct(study, results, outputs="shifts")[0]["message"]
    shutil.rmtree(study)
    simulated().write(study)
    assert correct(study, results, outputs="shifts")[0]["version"] == __version__


def test_its_result_is_found_under_the_name_that_it_gave(results, study):
    (results / "patient").rename(results / "in_patient")
    (results / "in_patient/notes.txt").write_text("mine")
    correct(study, results, outputs="shifts")
    assert [row["study"] for row in rows_of(results / "summary.csv")] == ["empty", "patient"]
    assert (results / "patient/notes.txt").read_text() == "mine"


def test_its_shape_model_is_fitted(study, tmp_path):
    [row] = correct(study, tmp_path / "out", outputs="mesh", shape_model=HERE / "shape_model.npz")
    assert row["ssm_dice_after"] > 0.7
