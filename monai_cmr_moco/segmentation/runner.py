"""A network made ready for one device, which takes windows of any sizes."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from monai_cmr_moco.segmentation.finding import Finding, best_regions
from monai_cmr_moco.segmentation.freezing import fastest_dtype, freeze
from monai_cmr_moco.segmentation.window import Window

# A CPU is fastest while a batch's features stay in its cache; a GPU wants all the work it can get.
_CPU_BATCH_PIXELS = 65_000
_GPU_BATCH_PIXELS = 4_000_000


class Runner:
    """Runs a frozen copy of ``network`` in batches of equal windows."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self._device = device
        self._dtype = fastest_dtype(device)
        self._batch_pixels = _CPU_BATCH_PIXELS if device.type == "cpu" else _GPU_BATCH_PIXELS
        self._network = freeze(network, device, self._dtype)

    def __call__(self, looks: Sequence[tuple[Tensor, Window]]) -> list[Finding | None]:
        """What each window of each image (X, Y) holds. A blank window holds nothing."""
        by_shape = defaultdict(list)
        for index, (_, window) in enumerate(looks):
            by_shape[window.shape].append(index)
        findings: list[Finding | None] = [None] * len(looks)
        for (height, width), indices in by_shape.items():
            if not height * width:
                continue
            size = max(1, self._batch_pixels // (height * width))
            for start in range(0, len(indices), size):
                batch = indices[start : start + size]
                for index, finding in zip(batch, self._run([looks[index] for index in batch]), strict=True):
                    findings[index] = finding
        return findings

    def _run(self, looks: list[tuple[Tensor, Window]]) -> list[Finding | None]:
        crops = torch.stack([image[window.slices] for image, window in looks])[:, None].to(self._device)
        logits = self._network(crops.to(self._dtype)).to(torch.float32, memory_format=torch.contiguous_format)
        logits *= crops.amax((1, 2, 3), keepdim=True) > 0
        return best_regions(logits, [window for _, window in looks])
