"""The training slices, preprocessed once and kept in memory."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, RandomSampler

from monai_cmr_moco.bundle.cases import Case
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.labels import RIGHT_VENTRICLE
from monai_cmr_moco.segmentation.canvas import CANVAS_SIZE


@dataclass
class _Slice:
    pixels: Tensor  # (1 + classes, X, Y) uint8: the image, and each pixel's share of each class
    heart: Tensor  # (2,), in pixels


class Patches(Dataset):
    """Each slice of each case as 224×224 pixels that hold its heart, at up to 200 kB a slice.

    An item has ``patch``, (1 + classes, 224, 224) uint8, and ``heart``, its place (2,) from the patch's centre.
    """

    def __init__(self, data: Sequence[Case], transform: Callable) -> None:
        self.data = data
        self._slices: list[_Slice] = []
        alike = defaultdict(list)
        for case in data:
            for plane in transform(case):
                channels = torch.cat([plane["image"].as_tensor(), plane["label"].as_tensor()])[..., 0]
                alike[case.subject, channels.shape].append((channels * 255).round().byte())
        for slices in alike.values():
            self._add(slices)
        if self._slices and not any(each.pixels[1:RIGHT_VENTRICLE].any() for each in self._slices):
            raise MocoError("The labels hold no blood pool or myocardium; check --blood_pool and --myocardium.")
        # Their right ventricle would be learnt as background.
        subjects = {subject for subject, shape in alike if shape[0] > RIGHT_VENTRICLE}
        subjects -= {
            subject for (subject, _), slices in alike.items() if any(p[RIGHT_VENTRICLE:].any() for p in slices)
        }
        if subjects:
            raise MocoError(
                f"The labels of {min(subjects)} hold no right ventricle; add it, or check --right_ventricle."
            )

    def _add(self, slices: list[Tensor]) -> None:
        """A slice without a ventricle is centred where the subject's others have it: that is where networks err."""
        hearts = [pixels[1:].any(0).nonzero().float().mean(0) for pixels in slices]
        usual = torch.stack(hearts).nanmean(0)
        usual = usual.where(usual.isfinite(), torch.tensor(slices[0].shape[1:]) / 2)
        self._slices += [
            _Slice(p, heart.where(heart.isfinite(), usual)) for p, heart in zip(slices, hearts, strict=True)
        ]

    def __len__(self) -> int:
        return len(self._slices)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        pixels, heart = self._slices[index].pixels, self._slices[index].heart
        spare = torch.tensor(pixels.shape[1:]) - CANVAS_SIZE
        corner = (heart - CANVAS_SIZE / 2).long().minimum(spare).clamp(min=0)
        (top, left), (bottom, right) = corner.tolist(), (spare - corner).tolist()
        patch = functional.pad(pixels, (-left, -right, -top, -bottom))
        return {"patch": patch, "heart": heart - corner - (CANVAS_SIZE - 1) / 2}


def patch_loader(patches: Patches, batch_size: int, epoch_length: int | None, device: str | torch.device) -> DataLoader:
    """Shuffled batches: ``epoch_length`` of them, or else this process's share of one pass over the slices."""
    processes = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
    batches = epoch_length or max(1, math.ceil(len(patches) / (batch_size * processes)))
    sampler = RandomSampler(patches, num_samples=batches * batch_size)
    return DataLoader(patches, batch_size, sampler=sampler, pin_memory=torch.device(device).type == "cuda")
