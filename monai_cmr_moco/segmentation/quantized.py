"""The network in 8-bit integers, on ONNX Runtime. It needs no calibration, so it serves any weights.

Features are bytes, with a step for each channel that comes from its batch normalisation.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monai_cmr_moco.segmentation.network import FCN, LEVELS, ConvBlock
from monai_cmr_moco.segmentation.window import Window
from monai_cmr_moco.segmentation.windowed import fused, fused_head

# ONNX Runtime reports its use to Microsoft, unless it is told otherwise before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

GRAPH_FILE: Final = Path(__file__).with_name("quantized.onnx")
INPUT_COPIES: Final = 4
"""The quick kernels take channels in fours. Each copy of the image is rounded otherwise, which gives it 10 bits."""

_FEATURE_RANGE = 8  # in SDs above a channel's mean; an image's highest feature is at about 4
_WEIGHT_RANGE = 63  # two products must fit into 16 bits, or CPUs without VNNI would give other results


class QuantizedMaps:
    """As ``windowed.FloatMaps``, on the CPU. A call takes one core, and calls may run side by side."""

    def __init__(self, network: FCN) -> None:
        onnxruntime.disable_telemetry_events()  # the caller may have loaded it first
        weights = quantize(network)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # they keep memory for each size of window
        self._weights = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values()))  # lent to the session
        options.add_external_initializers(list(weights), self._weights)
        self._session = onnxruntime.InferenceSession(GRAPH_FILE.read_bytes(), options, ["CPUExecutionProvider"])

    def __call__(self, images: Tensor, crops: Sequence[Window]) -> list[Tensor]:
        grays = images.numpy()[:, 0] * 255
        copies = [(grays + (copy + 0.5) / INPUT_COPIES).astype(np.uint8) for copy in range(INPUT_COPIES)]
        inputs = {"images": np.stack(copies, axis=-1)}
        for level, crop in enumerate(crops):
            inputs[f"start{level}"], inputs[f"stop{level}"] = np.array(crop, np.int64).reshape(2, 2)
        return list(map(torch.from_numpy, self._session.run(None, inputs)))


@torch.no_grad()
def quantize(network: FCN) -> dict[str, NDArray]:
    """The weights of ``network``, under the names that the graph has for them."""
    tensors: dict[str, Tensor] = {}
    step = network.c1.conv.weight.new_full((INPUT_COPIES,), 1 / 255)
    for (layers, tap), mixing in zip(LEVELS, fused_head(network)[0], strict=True):
        for name in layers:
            step, own = _quantize_block(getattr(network, name), step)
            tensors |= {f"{name}.{part}": value for part, value in own.items()}
        tap_step, own = _quantize_block(getattr(network, tap), step)
        mix, own["mix_scale"] = _round_weights(mixing * tap_step)
        tensors |= {f"{tap}.{part}": value for part, value in (own | {"mix": mix.T}).items()}
    return {name: value.contiguous().numpy() for name, value in tensors.items()}


def _quantize_block(block: ConvBlock, input_step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """What one unit is worth in each channel of the block's output, and the block's tensors."""
    weight, bias = fused(block)
    step = (block.norm.bias + _FEATURE_RANGE * block.norm.weight.abs()).clamp(min=1e-6) / 255
    copies = len(input_step) // weight.shape[1]
    weight = weight * (input_step[:, None, None] / copies)
    weight, scale = _round_weights(weight, least_scale=bias.abs() / 2**30)  # the bias must fit into 32 bits
    return step, {"weight": weight, "scale": scale / step, "bias": (bias / scale).round().int()}


def _round_weights(weights: Tensor, least_scale: Tensor | float = 0) -> tuple[Tensor, Tensor]:
    """Integers for ``weights`` (outputs, ...), and each output's scale.

    Each rounding error is carried into the next weight. Neighbouring pixels are alike, so there it cancels.
    """
    rows = weights.flatten(1)
    scale = rows.abs().amax(1) / _WEIGHT_RANGE + least_scale + 1e-20
    sums = (rows / scale[:, None]).cumsum(1).round_()
    return sums.diff(prepend=torch.zeros_like(sums[:, :1])).char().view(weights.shape), scale
