from dataclasses import replace

import pytest
import torch

from monai_cmr_moco.bundle.evaluation.scores import dice
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.segmentation.segmenter import _load_predictor
from tests.segmentation.planes import same, simulated
from tests.segmentation.synchronisations import PretendGpu


@pytest.mark.parametrize(
    ("work", "waits"),
    [
        (lambda x: (x + 1).sum(0)[1:].flip(0) * torch.arange(2, device=x.device), 0),
        (lambda x: x.sum().item(), 1),
        (lambda x: x[:2].cpu().numpy(), 1),
        (lambda x: x[x > 0], 1),
        (lambda x: x[[0, 2]], 1),
        (lambda x: x.new_tensor([1, 2, 3]) + torch.ones(3).to(x), 2),
    ],
)
def test_the_pretend_gpu_counts_each_wait(work, waits):
    with PretendGpu() as gpu:
        work(torch.ones(3, 3, device=gpu.device))
    assert len(gpu.waits) == waits


def test_the_pretend_gpu_sees_a_stray_tensor():
    with PretendGpu() as gpu, pytest.raises(RuntimeError, match="on the CPU and on the GPU"):
        torch.ones(3, device=gpu.device) + torch.ones(3)


def test_labels_stay_on_the_device_and_a_further_study_costs_no_wait():
    images = simulated(frames=2)[0][3:11:2] + simulated(frames=2)[0][-1:]
    with PretendGpu() as gpu:
        study = [Section.of_image(each.view, each.affine, each.pixels.to(gpu.device)) for each in images]
        segmenter, waits = Segmenter(device=gpu.device), []
        for count in (1, 1, 2):  # the first run also moves the weights
            gpu.waits.clear()
            labels = segmenter.segment_studies([study] * count)[-1]
            waits.append(list(gpu.waits))
        assert {each.device for each in labels} == {gpu.device}
    assert waits[2] == waits[1]
    assert 0 < len(waits[1]) < 15
    assert same(labels, Segmenter(precision=segmenter.precision).segment(images))


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_the_callers_modes_change_no_label(precision):
    images = simulated()[0][4:6]
    expected, seen = Segmenter(precision=precision).segment(images), []
    _load_predictor.cache_clear()
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda *_: seen.append(torch.backends.mkldnn.conv.fp32_precision)
    )
    try:
        torch.backends.mkldnn.conv.fp32_precision = "bf16"
        torch.use_deterministic_algorithms(True)
        torch.set_default_dtype(torch.float64)
        with hook, torch.autocast("cpu"):
            assert same(Segmenter(precision=precision).segment(images), expected)
        assert (set(seen), torch.backends.mkldnn.conv.fp32_precision) == ({"ieee"}, "bf16")
    finally:
        torch.backends.mkldnn.conv.fp32_precision = "none"
        torch.use_deterministic_algorithms(False)
        torch.set_default_dtype(torch.float32)


def test_the_precision_is_int8_on_any_cpu_unless_it_is_chosen():
    assert (Segmenter().precision, Segmenter(device="cuda").precision) == ("int8", "float16")
    images, _ = simulated()
    image = replace(images[4], image=images[4].pixels[:, 24:-24, 24:-24])
    single, half = (Segmenter(precision=precision).segment([image]) for precision in ("float32", "bfloat16"))
    assert dice(single, half, 2) > 0.97
    with pytest.raises(MocoError, match="choose from auto, int8, float32"):
        Segmenter(precision="half")
    with pytest.raises(MocoError, match="int8 runs only on a CPU"):
        Segmenter(device="cuda", precision="int8")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_cuda_agrees_with_the_cpu():
    images, _ = simulated()
    assert dice(Segmenter().segment(images), Segmenter(device="cuda").segment(images), 2) > 0.99
