"""Segmenting the left ventricle with the four networks."""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import Transform
from monai.utils import TransformBackends
from torch import Tensor

from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.views import View
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.transforms.channels import CHOSEN_FRAMES, Frames, pick_frames
from monai_cmr_moco.transforms.keys import IMAGE_KEYS, VIEW, StudyMapTransform, views_of
from monai_cmr_moco.transforms.planes import Slices, name_inputs


class SegmentLV(Transform):
    """Label the blood pool (1) and myocardium (2) in one image, or in a list of one study's images.

    Images are (frames, X, Y, Z) MetaTensors on any intensity scale. Labels are uint8, on the image's grid and device.

    Args:
        views: Each image's view, where its metadata or file name does not say it.
        frames: The frames to segment, or ``"all"``. By default those chosen when loading, or else the first.
        bundles: A retrained bundle, or a folder of them, to use in place of the shipped networks.
        device: Where the networks run. By default, where the images are.

    Example:
        >>> lv_sa, lv_4ch = SegmentLV(views=["sa", "4ch"])([sa, la_4ch])  # doctest: +SKIP
    """

    backend = [TransformBackends.TORCH]

    def __init__(
        self,
        views: Sequence[View] | None = None,
        frames: Frames = None,
        bundles: str | PathLike[str] | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        self.views = views
        self.frames = frames
        self.bundles = Path(bundles) if bundles else None
        self.device = device

    def __call__(self, images: Tensor | Sequence[Tensor]) -> MetaTensor | list[MetaTensor]:
        if isinstance(images, Tensor):
            return self.segment(name_inputs([images]), self.views)[0]
        return self.segment(name_inputs(images), self.views)

    def segment(self, images: Mapping[str, Tensor], views: Sequence[View | None] | None) -> list[MetaTensor]:
        """The labels of named images."""
        stacks = [Slices.of(image, name) for name, image in images.items()]
        known = views_of(images, views)
        frame_count = len(stacks[known.index("sa") if "sa" in known else 0].source)
        planes = []
        for name, stack, view in zip(images, stacks, known, strict=True):
            pixels = stack.pixels[:, pick_frames(stack.source, self.frames, frame_count, name)].float()
            planes += [
                Section.of_image(view, *plane) for plane in zip(stack.affines.to(pixels.device), pixels, strict=True)
            ]
        found = iter(Segmenter(self.bundles, self.device or planes[0].pixels.device).segment(planes))
        labels = [stack.with_pixels([next(found) for _ in stack.numbers]) for stack in stacks]
        for label, view in zip(labels, known, strict=True):
            label.meta |= {VIEW: view, CHOSEN_FRAMES: self.frames != "all"}
            if "filename_or_obj" in label.meta:  # or SaveImage would write the labels over the image
                path = Path(str(label.meta["filename_or_obj"]))
                label.meta["filename_or_obj"] = str(path.with_name(f"lv_{path.name}"))
        return labels


class SegmentLVd(StudyMapTransform):
    """:class:`SegmentLV` on the images under ``keys``; adds the labels under ``prefix + key``.

    Labels that are already under such a key are kept, and their image is not segmented.

    Example:
        >>> SegmentLVd()(LoadStudy()("patient_01"))["lv_sa"].shape  # doctest: +SKIP
        torch.Size([1, 208, 210, 10])
    """

    backend = SegmentLV.backend
    default_keys = IMAGE_KEYS

    def __init__(
        self,
        keys: KeysCollection | None = None,
        views: Sequence[View] | None = None,
        frames: Frames = None,
        bundles: str | PathLike[str] | None = None,
        device: str | torch.device | None = None,
        prefix: str = "lv_",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, views, allow_missing_keys)
        self.segmenter = SegmentLV(frames=frames, bundles=bundles, device=device)
        self.prefix = prefix

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        if keys := {
            key: view for key, view in self.find(data, self.views).items() if f"{self.prefix}{key}" not in data
        }:
            labels = self.segmenter.segment({key: data[key] for key in keys}, list(keys.values()))
            result.update((f"{self.prefix}{key}", label) for key, label in zip(keys, labels, strict=True))
        return result
