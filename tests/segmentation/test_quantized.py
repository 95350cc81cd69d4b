"""The network in integers, against the same network in floats."""

import os
import subprocess
import sys
from copy import deepcopy

import onnx
import pytest
import torch
from torch.nn import functional

from monai_cmr_moco.bundle.evaluation.scores import dice
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.segmentation.canvas import standardize
from monai_cmr_moco.segmentation.network import LEVELS
from monai_cmr_moco.segmentation.quantized import GRAPH_FILE, QuantizedMaps, quantize
from monai_cmr_moco.segmentation.quantized_graph import build_graph
from monai_cmr_moco.segmentation.segmenter import segment_with
from monai_cmr_moco.segmentation.weights import load_network, shipped_bundles
from monai_cmr_moco.segmentation.window import Window
from monai_cmr_moco.segmentation.windowed import FloatMaps, WindowedFCN
from tests.segmentation.planes import real_planes, simulated


@pytest.fixture
def network():
    return deepcopy(load_network(shipped_bundles() / "sa_rv_seg")).requires_grad_(False)


def canvases():
    return torch.stack([standardize(image).pixels[:, 8:-8, 8:-13] for image in simulated()[0][2:8:2]])


def relative_error(network):
    images, window = canvases(), Window(13, 20, 90, 85)
    exact, rounded = (
        WindowedFCN(network, maps)(images, window)
        for maps in (FloatMaps(network, torch.float32), QuantizedMaps(network))
    )
    return float((rounded - exact).std() / exact.std())


def test_the_stored_graph_is_the_networks():
    assert onnx.load(GRAPH_FILE, load_external_data=False) == build_graph()


def test_the_logits_are_those_of_the_floats(network):
    assert relative_error(network) < 0.012


def test_channels_of_any_scale_or_sign_are_as_exact(network):
    factors = torch.logspace(-3, 3, 64)
    network.c6.norm.weight *= factors
    network.c6.norm.bias *= factors
    network.c7.conv.weight /= factors[:, None, None]
    for flipped in (network.c3.conv.weight, network.c3.norm.running_mean, network.c3.norm.weight):
        flipped.neg_()
    assert relative_error(network) < 0.012


def test_dead_and_constant_channels_do_no_harm(network):
    network.c4.norm.weight[:6] = 0
    network.c4.norm.bias[:6] = torch.tensor([0, -1, 1, 0.5, 0, -0.1])
    network.c16.norm.weight[0] = 0
    assert relative_error(network) < 0.02


def test_the_integers_are_exact_on_this_cpu(network):
    """So all CPUs give the same features. Without VNNI, they would clip the sum of two large products."""
    tensors = {name: torch.from_numpy(value) for name, value in quantize(network).items()}
    assert max(value.abs().max() for value in tensors.values() if value.dtype == torch.int8) <= 64
    grays = (255 * canvases()[:1, :, :48, :40]).round()
    maps = QuantizedMaps(network)(grays / 255, [Window(0, 0, 48, 40)] * len(LEVELS))

    def apply(name, features):
        weight, bias = tensors[f"{name}.weight"].double(), tensors[f"{name}.bias"].double()
        sums = functional.conv2d(features.double(), weight, bias, getattr(network, name).conv.stride, padding=1)
        return (sums.float() * tensors[f"{name}.scale"][:, None, None]).round().clamp(0, 255)

    features = grays.expand(-1, 4, -1, -1)
    for (layers, tap), found in zip(LEVELS, maps, strict=True):
        for name in layers:
            features = apply(name, features)
        sums = apply(tap, features).permute(0, 2, 3, 1) @ tensors[f"{tap}.mix"].float()
        torch.testing.assert_close(found, sums * tensors[f"{tap}.mix_scale"])


def test_integers_cost_little_dice_on_real_images(data):
    paths = sorted((data / "validation" / "sa").glob("*_E[DS].nii.gz"))[::7]
    truths = [plane.pixels for path in paths for plane in real_planes(str(path).replace(".nii", "_label.nii"), "sa")]
    rounded, exact = (
        [labels for path in paths for labels in Segmenter(precision=precision).segment(real_planes(path, "sa"))]
        for precision in ("int8", "float32")
    )
    for value in (BLOOD_POOL, MYOCARDIUM):
        assert dice(truths, rounded, value) > dice(truths, exact, value) - 0.002


def test_a_network_that_is_trained_on_is_quantized_anew(network):
    images = simulated()[0][4:5]
    assert BLOOD_POOL in segment_with({"sa": network}, images)[0]
    network.c17.bias[0] += 100
    assert not segment_with({"sa": network}, images)[0].any()


def test_the_runtime_is_told_to_report_nothing_before_it_loads(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; print(os.environ.get('ORT_DISABLE_TELEMETRY'), end='')")
    program = [sys.executable, "-c", "import monai_cmr_moco.segmentation.quantized"]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output(program, cwd=tmp_path, env=environment) == b"1"
