"""Random crops, made a whole batch at a time on the training device. Loaders then only copy bytes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from monai.engines import PrepareBatch
from torch import Tensor
from torch.nn import functional

from monai_cmr_moco.bundle.training.artefacts import with_artefacts
from monai_cmr_moco.bundle.training.draws import chance, smooth_field, uniform, with_rician_noise
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.segmentation.network import STRIDE
from monai_cmr_moco.segmentation.search import COARSE_ZOOM


@dataclass
class Augmentation(PrepareBatch):
    """Turns a batch of patches into images (N, 1, size, size) and labels of that shape.

    Attributes:
        size: The crops' side in pixels.
        degrees: The largest rotation.
        scale: The largest change of scale, as a share.
        shift: The largest translation in pixels.
        flip: Whether half of the crops are mirrored.
        warp: The size of smooth, elastic displacements in pixels.
        on_heart: The share of crops that are centred on the heart, before the translation.
        roam: How far the other crops' centres may lie from the patch's, in pixels.
        coarse: The share of crops at the scale at which the segmenter first looks for the heart.
        contrast: The strength of changes in gain, gamma, bias field, sharpness and noise. 0 is none; 1 is strong.
        corrupt: The share of crops that are replaced by blotchy noise, without a ventricle.
        resized: The share of crops whose heart has any size within ``sizes``, in place of ``scale``.
        sizes: The smallest and the largest heart, as multiples of its own size.
        artefacts: The share of crops that get each of: low contrast, a dark band, flow ripples, a ghost, wrap-around,
            hot pixels, strong noise and a tight field of view.
    """

    size: int
    degrees: float = 0
    scale: float = 0
    shift: float = 0
    flip: bool = False
    warp: float = 0
    on_heart: float = 0
    roam: float = 0
    coarse: float = 0
    contrast: float = 0
    corrupt: float = 0
    resized: float = 0
    sizes: Sequence[float] = (0.5, 1.6)
    artefacts: float = 0

    def __post_init__(self) -> None:
        if self.size < 2 * STRIDE or self.size % STRIDE:
            raise MocoError(f"--crop_size must be a multiple of {STRIDE} and at least {2 * STRIDE}, not {self.size}.")

    def __call__(  # type: ignore[override]
        self,
        batchdata: dict[str, Tensor],
        device: str | torch.device | None = None,
        non_blocking: bool = False,
        **_: Any,
    ) -> tuple[Tensor, Tensor]:
        patches, hearts = (batchdata[key].to(device, non_blocking=non_blocking) for key in ("patch", "heart"))
        grid = (self._sampling_points(hearts) * 2 / patches.shape[-1]).flip(-1)
        images = functional.grid_sample(patches[:, :1] / 255, grid, mode="bicubic", align_corners=False).clamp_(0, 1)
        shares = functional.grid_sample(patches[:, 1:] / 255, grid, align_corners=False)
        labels = torch.cat([1 - shares.sum(1, keepdim=True), shares], dim=1).max(1, keepdim=True).indices

        corrupt = chance(images, self.corrupt)
        blotches = smooth_field(images, self.size, self.size // int(torch.randint(1, 8, ())))
        images = torch.where(corrupt, (0.5 + 0.25 * blotches).clamp_(0, 1), images)
        images, labels = self._recoloured(images) if self.contrast else images, labels * ~corrupt
        return with_artefacts(images, labels, self.artefacts) if self.artefacts else (images, labels)

    def _sampling_points(self, hearts: Tensor) -> Tensor:
        """Where each pixel of each crop comes from: (N, size, size, 2), in pixels from the patch's centre."""
        steps = torch.arange(self.size, device=hearts.device) - (self.size - 1) / 2
        points = torch.stack(torch.meshgrid(steps, steps, indexing="ij"), dim=-1)
        points = points + self.warp * smooth_field(hearts, self.size, 4, channels=2).movedim(1, -1)
        points = points + self.shift * uniform(hearts, count=2)

        first, second = points.split(1, dim=-1)
        first = torch.where(chance(hearts, 0.5 * self.flip), -first, first)
        angle = math.radians(self.degrees) * uniform(hearts)
        points = torch.cat([angle.cos() * first - angle.sin() * second, angle.sin() * first + angle.cos() * second], -1)

        zoom = (1 + self.scale) ** uniform(hearts)
        zoom = torch.where(chance(hearts, self.coarse), COARSE_ZOOM * zoom.sqrt(), zoom)
        smallest, largest = map(math.log, self.sizes)
        zoom = torch.where(chance(hearts, self.resized), uniform(hearts, -largest, -smallest).exp(), zoom)
        centre = torch.where(chance(hearts, self.on_heart), hearts[:, None, None], self.roam * uniform(hearts, count=2))
        return centre + zoom * points

    def _recoloured(self, images: Tensor) -> Tensor:
        def amount(largest: float, share: float) -> Tensor:
            return self.contrast * largest * uniform(images) * chance(images, share)

        blurred = functional.avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False)
        images = torch.lerp(images, blurred, amount(0.9, 0.5)).clamp_(0, 1)
        images = images ** amount(0.5, 0.7).exp()
        images = images * (amount(0.35, 0.7) + amount(0.3, 0.5) * smooth_field(images, self.size, 3)).exp()
        return with_rician_noise(images, amount(0.08, 0.4)).clamp_(0, 1)
