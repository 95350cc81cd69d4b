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

from monai_cmr_moco.core.labels import RIGHT_VENTRICLE, left_ventricle
from monai_cmr_moco.core.options import Precision
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.views import View
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.transforms import metadata
from monai_cmr_moco.transforms.channels import Frames, pick_frames
from monai_cmr_moco.transforms.keys import IMAGE_KEYS, StudyMapTransform
from monai_cmr_moco.transforms.planes import Slices, name_inputs, study_slices, usual_frame_count


class SegmentLV(Transform):
    """Label the blood pool (1) and myocardium (2) in one image, or in a list of one study's images.

    Images are (frames, X, Y, Z) MetaTensors on any intensity scale. Labels are uint8, on the image's grid and device.

    Args:
        views: Each image's view, where its metadata or file name does not say it.
        frames: The frames to segment, or ``"all"``. By default those chosen when loading, or else the first.
        bundles: A retrained bundle, or a folder of them, to use in place of the shipped networks.
        device: Where the networks run. By default, where the images are.
        precision: The networks' arithmetic, as the command's ``--precision``.
        right_ventricle: Also label the right ventricle (3) in the short axis.

    Example:
        >>> from monai_cmr_moco.transforms import LoadStudy
        >>> study = LoadStudy()("patient_01")
        >>> lv_sa, lv_4ch = SegmentLV()([study["sa"], study["la_4ch"]])
        >>> lv_sa.unique().tolist()
        [0, 1, 2]
    """

    backend = [TransformBackends.TORCH]

    def __init__(
        self,
        views: Sequence[View] | None = None,
        frames: Frames = None,
        bundles: str | PathLike[str] | None = None,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
        right_ventricle: bool = False,
    ) -> None:
        self.views = views
        self.frames = frames
        self.bundles = Path(bundles) if bundles else None
        self.device = device
        self.precision = precision
        self.right_ventricle = right_ventricle

    def __call__(self, images: Tensor | Sequence[Tensor]) -> MetaTensor | list[MetaTensor]:
        if isinstance(images, Tensor):
            return self.segment(name_inputs([images]), self.views)[0]
        return self.segment(name_inputs(images), self.views)

    def segment(self, images: Mapping[str, Tensor], views: Sequence[View | None] | None) -> list[MetaTensor]:
        """The labels of named images."""
        study = study_slices(images, views)
        count = usual_frame_count(study)
        segmenter = Segmenter(self.bundles, self.device or next(iter(study)).pixels.device, self.precision)
        # As in the command, the frames to align come first, and then guide the others.
        first = None if self.frames == "all" else self.frames
        pixels = {slices: slices.frames(first, count).float() for slices in study}
        found = _loaded_labels(segmenter, study, pixels) or _segment(segmenter, study, pixels)
        if self.frames == "all" and any(pixels[slices].shape != slices.pixels.shape for slices in study):
            frames = {slices: pick_frames(slices.source, first, count, slices.name) for slices in study}
            known = [dict(zip(frames[slices], plane, strict=True)) for slices in study for plane in found[slices]]
            found = _segment(segmenter, study, {slices: slices.pixels.float() for slices in study}, known)
        return [self._as_label(slices, view, found[slices]) for slices, view in study.items()]

    def _as_label(self, image: Slices, view: View, labels: Tensor) -> MetaTensor:
        label = image.with_pixels(labels if self.right_ventricle else left_ventricle(labels))
        label.meta |= {metadata.VIEW: view, metadata.CHOSEN_FRAMES: self.frames != "all"}
        label.meta.pop(metadata.SEGMENTATION, None)
        return _renamed(label, "lv_")


def _loaded_labels(
    segmenter: Segmenter, study: Mapping[Slices, View], pixels: Mapping[Slices, Tensor]
) -> dict[Slices, Tensor]:
    """The labels that ``LoadStudy`` found, if they hold for all the images."""
    found = {s: metadata.unpack_labels(s.source, pixels[s], view, segmenter) for s, view in study.items()}
    kept = {slices: labels for slices, labels in found.items() if labels is not None}
    return kept if len(kept) == len(study) else {}


def _segment(
    segmenter: Segmenter,
    study: Mapping[Slices, View],
    pixels: Mapping[Slices, Tensor],
    known: Sequence[Mapping[int, Tensor]] | None = None,
) -> dict[Slices, Tensor]:
    planes = [Section.of_image(study[s], *plane) for s in study for plane in zip(s.affines, pixels[s], strict=True)]
    found = iter(segmenter.segment(planes, known))
    return {slices: torch.stack([next(found) for _ in slices.numbers]) for slices in study}


def _renamed(label: MetaTensor, prefix: str) -> MetaTensor:
    if "filename_or_obj" in label.meta:  # or SaveImage would write the labels over the image
        path = Path(str(label.meta["filename_or_obj"]))
        label.meta["filename_or_obj"] = str(path.with_name(prefix + path.name.removeprefix("lv_")))
    return label


class SegmentLVd(StudyMapTransform):
    """:class:`SegmentLV` on the images under ``keys``; adds the labels under ``prefix + key``.

    Labels that are already under such a key are kept, and their image is not segmented. The labels always have three
    classes: with ``right_ventricle``, that is added as ``rv_sa``, with 1 inside.

    Example:
        >>> from monai_cmr_moco.transforms import LoadStudy
        >>> data = SegmentLVd(right_ventricle=True)(LoadStudy()("patient_01"))
        >>> data["lv_sa"].unique().tolist(), data["rv_sa"].unique().tolist()
        ([0, 1, 2], [0, 1])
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
        precision: Precision = "auto",
        right_ventricle: bool = False,
    ) -> None:
        super().__init__(keys, views, allow_missing_keys)
        self.segmenter = SegmentLV(None, frames, bundles, device, precision, right_ventricle)
        self.prefix = prefix

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        keys = {key: view for key, view in self.find(data, self.views).items() if f"{self.prefix}{key}" not in data}
        labels = self.segmenter.segment({key: data[key] for key in keys}, list(keys.values())) if keys else []
        for key, label in zip(keys, labels, strict=True):
            result[f"{self.prefix}{key}"] = left_ventricle(label) if self.segmenter.right_ventricle else label
            if self.segmenter.right_ventricle and label.meta[metadata.VIEW] == "sa":
                result[f"rv_{key}"] = _renamed((label == RIGHT_VENTRICLE).byte(), "rv_")
        return result
