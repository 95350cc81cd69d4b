from functools import wraps

import pytest
import torch
from monai.data import MetaTensor

from monai_cmr_moco.transforms import (
    ApplyShiftsd,
    FitVentricled,
    JointAlignd,
    LoadStudy,
    MultiplanarAlignd,
    PlaneIntersectiond,
    RandBreathHoldd,
    SegmentLVd,
)
from tests.segmentation.synchronisations import PretendGpu


class PretendApple(PretendGpu):
    """A pretend GPU that is called ``mps``, and has no float64."""

    device = torch.device("mps")

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def on_cpu(value):
            return torch.device("cpu") if isinstance(value, torch.device) else value

        @wraps(function)
        def call(*args, **kwargs):
            return function(*map(on_cpu, args), **{key: on_cpu(value) for key, value in kwargs.items()})

        is_property = getattr(function, "__name__", "") == "__get__"
        result = super().__torch_function__(function if is_property else call, types, args, kwargs)
        if isinstance(result, torch.Tensor) and getattr(result.untyped_storage(), "is_on_gpu", False):
            assert result.dtype != torch.float64, "MPS has no float64"
        return result


def whole_job(data):
    for step in (SegmentLVd(precision="float32"), JointAlignd(), PlaneIntersectiond(), FitVentricled(), ApplyShiftsd()):
        data = step(data)
    return RandBreathHoldd().set_random_state(0)(data)


@pytest.mark.parametrize("pretence", [PretendApple, PretendGpu])
def test_tensors_stay_on_their_device_and_give_the_same_result(folder, pretence):
    loaded = LoadStudy(frames=[0])(folder)
    expected = whole_job(loaded)
    with pretence() as gpu:
        found = whole_job(
            {key: MetaTensor(each.as_tensor().to(gpu.device), meta=each.meta) for key, each in loaded.items()}
        )
        assert {found[key].device for key in ("sa", "lv_sa", "lv_la_4ch_mask")} == {gpu.device}
        labels, shifts = found["lv_sa"].as_tensor().cpu(), found["shifts"]["shift"].cpu()
    assert torch.equal(labels, expected["lv_sa"])
    torch.testing.assert_close(shifts, expected["shifts"]["shift"])


@pytest.mark.parametrize("aligner", [JointAlignd, MultiplanarAlignd])
def test_autocast_changes_nothing(labels, aligner):
    expected = ApplyShiftsd()(aligner()(labels))
    with torch.autocast("cpu"):
        found = ApplyShiftsd()(aligner()(labels))
    assert torch.equal(found["shifts"]["shift"], expected["shifts"]["shift"])
    assert torch.equal(found["lv_sa"], expected["lv_sa"])
