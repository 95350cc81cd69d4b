"""The networks on one device, answering any number of looks in as few batches as possible."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from monai_cmr_moco.core.devices import transfer
from monai_cmr_moco.core.sharing import SharedSetting
from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.segmentation.cpu import keep_freed_memory, map_on_cores
from monai_cmr_moco.segmentation.detection import (
    Detection,
    Look,
    best_regions,
    detection_of,
    profiles_of_labels,
)
from monai_cmr_moco.segmentation.network import FCN, STRIDE
from monai_cmr_moco.segmentation.parameters import WINDOWS
from monai_cmr_moco.segmentation.weights import Task
from monai_cmr_moco.segmentation.window import Window
from monai_cmr_moco.segmentation.windowed import FloatMaps, WindowedFCN

# A CPU is fastest while a batch's features stay in its cache; a GPU wants all the work it can get.
_CPU_BATCH_PIXELS = 60_000
_GPU_BATCH_PIXELS = 4_000_000
_CAREFUL_FLIPS = ((), (-2, -1))


class Predictor:
    """Runs inference-only copies of ``networks``. Those that share their weights share a copy, a pass and a batch."""

    def __init__(self, networks: Mapping[Task, FCN], device: torch.device, precision: str) -> None:
        self._is_on_host = device == torch.device("cpu")
        self._batch_pixels = _CPU_BATCH_PIXELS if device.type == "cpu" else _GPU_BATCH_PIXELS
        keep_freed_memory()
        candidates = [networks["sa_rv"], *networks.values()]
        serving = {task: next(each for each in candidates if _extends(each, own)) for task, own in networks.items()}
        copies = {network: _for_inference(network, device, precision) for network in set(serving.values())}
        self._passes: dict[View, tuple[WindowedFCN, WindowedFCN | None]] = {
            view: (copies[serving[view]], copies[serving["sa_rv"]] if view == "sa" else None) for view in VIEWS
        }

    def __call__(self, looks: Sequence[Look], cores: int) -> list[Detection]:
        """The detection of each look. However many they are, the host waits for the device once."""
        cores = cores if self._is_on_host else 1
        batches = list(self._batches(looks, cores))
        regions = map_on_cores(self._regions, batches, cores)
        profiles = transfer([each for _, each in regions], "cpu")
        detections: dict[Look, Detection] = {}
        for batch, (log_odds, _), fetched in zip(batches, regions, profiles, strict=True):
            detections.update(zip(batch, map(detection_of, batch, log_odds, fetched.numpy()), strict=True))
        return [detections[look] for look in looks]

    def _batches(self, looks: Sequence[Look], cores: int) -> Iterator[list[Look]]:
        alike = defaultdict(list)
        for look in looks:
            passes = None if look.canvas.is_labelled else self._passes[look.canvas.view]
            seen = _with_context(look)
            alike[passes, seen.shape, look.window.within(seen), look.is_careful].append(look)
        for (passes, shape, *_), group in alike.items():
            sharing = cores if passes else 1  # labels alone are measured too quickly to share
            turns = math.ceil(len(group) * math.prod(shape) / (self._batch_pixels * sharing))
            size = math.ceil(len(group) / (turns * sharing))
            yield from (group[start : start + size] for start in range(0, len(group), size))

    def _regions(self, looks: list[Look]) -> tuple[Iterable[Tensor | None], Tensor]:
        first = looks[0]
        if first.canvas.is_labelled:
            labels = torch.stack([look.canvas.labels[look.frame][look.window.slices] for look in looks])
            return [None] * len(looks), profiles_of_labels(labels)
        crops = torch.stack([look.canvas.pixels[look.frame][_with_context(look).slices] for look in looks])[:, None]
        window = first.window.within(_with_context(first))
        versions = [
            self._predict(first.canvas.view, crops.flip(axes), window.flipped(axes, crops.shape)).flip(axes)
            for axes in (_CAREFUL_FLIPS if first.is_careful else [()])
        ]
        log_odds = torch.stack(versions).mean(0) if first.is_careful else versions[0]
        return best_regions(log_odds.mul_(crops.amax((1, 2, 3), keepdim=True) > 0))  # a blank window holds nothing

    def _predict(self, view: View, crops: Tensor, window: Window) -> Tensor:
        left_network, right_network = self._passes[view]
        networks = {left_network, right_network or left_network}
        logits = {network: network(crops, window) for network in networks}
        background, pool, myocardium = logits[left_network][:, :3].unbind(1)
        right = logits[right_network][:, 3] if right_network else torch.zeros_like(pool)
        return torch.stack([torch.logaddexp(pool, myocardium) - background, pool - myocardium, right], dim=1)


def _with_context(look: Look) -> Window:
    """What the network sees. It starts at a whole stride, so a pixel meets the same filters in any window."""
    least = WINDOWS.least_short_axis if look.canvas.view == "sa" else 0
    starts, stops = [], []
    for start, stop, length in zip(look.window[:2], look.window[2:], look.canvas.labels.shape[1:], strict=True):
        centred = round((start + stop - least) / 2 / STRIDE)
        starts.append(STRIDE * max(min((start - WINDOWS.context) // STRIDE, centred), 0))
        stops.append(min(max(stop + WINDOWS.context, starts[-1] + least), length))
    return Window(*starts, *stops)


def _extends(network: FCN, other: FCN) -> bool:
    """Whether ``network`` gives all the outputs of ``other``, and perhaps more."""
    own = network.state_dict()
    return network is other or all(
        name in own and torch.equal(own[name][: len(weights)].cpu(), weights.cpu())
        for name, weights in other.state_dict().items()
        if weights.dim()
    )


def _for_inference(network: FCN, device: torch.device, precision: str) -> WindowedFCN:
    network = deepcopy(network).eval().requires_grad_(False).to(device, torch.float32)
    if precision != "int8":
        return WindowedFCN(network, FloatMaps(network, getattr(torch, precision)))
    from monai_cmr_moco.segmentation.quantized import QuantizedMaps

    return WindowedFCN(network, QuantizedMaps(network))


@contextmanager
def isolated_arithmetic(device: torch.device) -> Iterator[None]:
    """Suspends the caller's autocast, and any TF32 or bfloat16 in place of float32."""
    with _exact_float32, torch.autocast(device.type, enabled=False):
        yield


@SharedSetting
@contextmanager
def _exact_float32() -> Iterator[None]:
    backends: Any = torch.backends
    operators = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
    callers = [operator.fp32_precision for operator in operators]
    try:
        for operator in operators:
            operator.fp32_precision = "ieee"
        yield
    finally:
        for operator, precision in zip(operators, callers, strict=True):
            operator.fp32_precision = precision
