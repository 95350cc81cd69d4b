"""Segmenting the left ventricle with the four networks."""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, cast

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import Transform
from monai.utils import TransformBackends
from torch import Tensor

from monai_cmr_moco.core.labels import MYOCARDIUM, RIGHT_VENTRICLE, left_ventricle, right_ventricle
from monai_cmr_moco.core.options import Precision
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.views import View
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.transforms import metadata
from monai_cmr_moco.transforms.channels import Frames, pick_frames
from monai_cmr_moco.transforms.keys import IMAGE_KEYS, StudyMapTransform
from monai_cmr_moco.transforms.planes import Slices, name_inputs, stack_of, study_slices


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

    Examples:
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

    def segment(
        self,
        images: Mapping[str, Tensor],
        views: Sequence[View | None] | None,
        given: Mapping[str, Tensor] | None = None,
    ) -> list[MetaTensor]:
        """The labels of named images. Those ``given`` under the same names guide the others, and need no network."""
        study = study_slices(images, views)
        count = len(stack_of(study))
        segmenter = Segmenter(self.bundles, self.device or next(iter(study)).pixels.device, self.precision)
        sections, known = [], []
        for slices, view in study.items():
            frames = pick_frames(slices.source, self.frames, count, slices.name)
            settled = _settled_labels(slices, (given or {}).get(slices.name), segmenter)
            for index, pixels in enumerate(slices.frames(self.frames, count)):
                sections.append(Section.of_image(view, slices.affines[index], pixels.float()))
                known.append({n: settled[frame][index] for n, frame in enumerate(frames) if frame in settled})
        found = iter(segmenter.segment(sections, known))
        return [self._as_label(s, view, torch.stack([next(found) for _ in s.numbers])) for s, view in study.items()]

    def _as_label(self, image: Slices, view: View, labels: Tensor) -> MetaTensor:
        for plane in () if self.right_ventricle else labels:
            plane.copy_(left_ventricle(plane))  # one by one, so that the stack is held once
        label = image.with_pixels(labels)
        label.meta |= {metadata.VIEW: view, metadata.CHOSEN_FRAMES: self.frames != "all"}
        if self.frames != "all":
            label.meta |= {metadata.FIRST_FRAME: 0, metadata.FRAME_INTERVAL_MS: 0.0}
        label.meta.pop(metadata.SEGMENTATION, None)
        return _renamed(label, "lv_")


def _settled_labels(image: Slices, given: Tensor | None, segmenter: Segmenter) -> dict[int, Tensor]:
    """Labels (planes, X, Y) by the image's channel: those ``given`` in our values, or those that loading found."""
    first = pick_frames(image.source, None, len(image.source), image.name)
    if given is not None:
        labels = given.as_subclass(Tensor).to(image.pixels.device).movedim(image.axis + 1, 0)
        labels = (labels.round() if labels.is_floating_point() else labels).byte()
        frames = range(len(image.source)) if len(given) == len(image.source) else first
        return dict(zip(frames, labels.unbind(1), strict=True))
    packed = image.source.meta.get(metadata.SEGMENTATION)
    for found in metadata.unpack(packed, image.pixels[:, first].float(), segmenter):
        return dict(zip(first, found.to(image.pixels.device).unbind(1), strict=True))
    return {}


def _can_guide(labels: Tensor, image: Tensor) -> bool:
    """Whether ``labels`` are a label map in our values, on the image's grid."""
    if not isinstance(labels, MetaTensor) or not isinstance(image, MetaTensor) or labels.shape[1:] != image.shape[1:]:
        return False
    has_frames = len(labels) == len(image) or (len(labels) == 1 and not image.meta.get(metadata.CHOSEN_FRAMES))
    is_in_place = torch.allclose(labels.affine, image.affine, atol=0.01)
    return has_frames and is_in_place and round(float(labels.amax())) == MYOCARDIUM


def _renamed(label: MetaTensor, prefix: str) -> MetaTensor:
    if "filename_or_obj" in label.meta:  # or SaveImage would write the labels over the image
        path = Path(str(label.meta["filename_or_obj"]))
        label.meta["filename_or_obj"] = str(path.with_name(prefix + path.name.removeprefix("lv_")))
    return label


class SegmentLVd(StudyMapTransform):
    """:class:`SegmentLV` on the images under ``keys``; adds the labels under ``prefix + key``.

    Labels that are already under such a key are kept, and their image is not segmented. The labels always have three
    classes: with ``right_ventricle``, that is added as ``rv_sa``, with 1 inside.

    Examples:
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
        views = self.find(data, self.views, required=not any(str(key).startswith(self.prefix) for key in data))
        present = {key: data[f"{self.prefix}{key}"] for key in views if f"{self.prefix}{key}" in data}
        given = {key: labels for key, labels in present.items() if _can_guide(labels, data[key])}
        views = {key: view for key, view in views.items() if key in given or key not in present}
        if views.keys() <= present.keys():
            return result
        labels = self.segmenter.segment({key: data[key] for key in views}, list(views.values()), given)
        for key, label in zip(views, labels, strict=True):
            if key in present:
                continue
            result[f"{self.prefix}{key}"] = label
            if self.segmenter.right_ventricle and label.meta[metadata.VIEW] == "sa":
                result[f"rv_{key}"] = right = _renamed(cast(MetaTensor, right_ventricle(label)), "rv_")
                label.as_tensor().sub_(right.as_tensor(), alpha=RIGHT_VENTRICLE)
        return result
