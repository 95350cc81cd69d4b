import numpy as np
import pytest
from monai.transforms import CenterSpatialCropd, Compose, Flipd

from monai_cmr_moco import MocoError, correct
from monai_cmr_moco.simulation import simulate_study
from monai_cmr_moco.transforms import ApplyShiftsd, FitVentricle, FitVentricled, JointAlignd, LoadStudyd, SegmentLVd
from monai_cmr_moco.transforms.keys import LABEL_KEYS as KEYS


@pytest.fixture(scope="module")
def beating(tmp_path_factory):
    study = simulate_study(5, motion_mm=4, frames=3, shape=(100, 96), spacing=(1.8, 2.0))
    return study.write(tmp_path_factory.mktemp("beating") / "study")


@pytest.fixture(scope="module")
def aligned(beating):
    return Compose([LoadStudyd(), SegmentLVd(frames="all", right_ventricle=True), JointAlignd()])({"study": beating})


def test_it_gives_the_commands_measures_and_notices(beating, aligned, tmp_path):
    (summary,) = correct(beating, tmp_path, outputs="function")
    fitted = FitVentricled()(aligned)
    assert set(aligned["lv_sa"].unique().tolist()) == {0, 1, 2}
    for name in ("edv_ml", "ef_percent", "mass_g", "rv_edv_ml"):
        assert fitted["ventricle"].measures[name] == pytest.approx(summary[name], abs=0.06)
    assert [notice["code"] for notice in fitted["shifts"]["notices"]] == summary["notices"].split()
    assert fitted["ventricle"].times_ms[1] > 100


def test_a_stack_that_was_moved_within_its_planes_still_gets_the_rest_of_its_shifts(aligned):
    expected, moved = FitVentricled()(aligned)["ventricle"], ApplyShiftsd()(aligned)

    def miss_mm(data):
        return np.linalg.norm(FitVentricled()(data)["ventricle"].endocardium - expected.endocardium, axis=-1).mean()

    assert miss_mm(moved) < 0.25
    for key in ("lv_sa", "rv_sa"):
        moved[key].applied_operations[-1]["extra_info"]["lost"] *= 0
    assert miss_mm(moved) > 0.3
    with pytest.raises(MocoError, match="already moved"):
        FitVentricled()(Flipd([*KEYS, "rv_sa"], 0)(moved))


def test_the_array_form_takes_the_right_ventricle_as_a_class(aligned):
    labels = [aligned[key] * 10 for key in KEYS]
    labels[0] += 7 * aligned["rv_sa"]
    found = FitVentricle(blood_pool=10, myocardium=20, right_ventricle=7)(labels, aligned["shifts"])
    assert found.measures == FitVentricled()(aligned)["ventricle"].measures


def test_a_right_ventricle_on_another_grid_is_refused(aligned):
    with pytest.raises(MocoError, match="another grid"):
        FitVentricled()(CenterSpatialCropd("lv_sa", (90, 90, -1))(aligned))
