"""Moving images and labels by their planes' shifts."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform
from monai.utils import MetaKeys, TraceKeys, TransformBackends, ensure_tuple_rep
from torch import Tensor

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.resampling import shift_image, shift_labels
from monai_cmr_moco.transforms.align import Shifts
from monai_cmr_moco.transforms.channels import has_background, is_one_hot, looks_like_labels
from monai_cmr_moco.transforms.keys import IMAGE_KEYS, LABEL_KEYS, StudyMapTransform
from monai_cmr_moco.transforms.planes import Slices, distance_if_same_plane


class ApplyShifts(InvertibleTransform):
    """Move the planes of a (C, X, Y, Z) MetaTensor by the :class:`Shifts` of an aligner.

    Planes are matched by their place in the world, so the tensor may be oriented, cropped or spaced unlike the labels
    that were aligned. A single plane keeps its pixels, and takes the whole shift in its affine. A stack keeps its
    grid, and each slice is resampled by the in-plane part of its shift. A slice that has no shift stays.

    Args:
        labels: Whether the tensor holds labels, whose classes keep their values and areas. By default it does if it
            holds whole numbers that are few, or constant in patches.
            Anything else is interpolated with a windowed sinc.

    Example:
        >>> corrected = ApplyShifts()(sa, JointAlign()([lv_sa, lv_la_4ch]))  # doctest: +SKIP
    """

    backend = [TransformBackends.TORCH]

    def __init__(self, labels: bool | None = None) -> None:
        super().__init__()
        self.labels = labels

    def __call__(self, tensor: Tensor, shifts: Shifts, name: str = "The input") -> MetaTensor:  # type: ignore[override]
        slices = Slices.of(tensor, name)
        own = _shifts_of(slices, shifts, name)
        if _was_moved_by(slices.source, own):  # a stack keeps its grid, so its position cannot tell
            raise MocoError(f"{name} is already moved by these shifts.")
        labels = looks_like_labels(slices.pixels) if self.labels is None else self.labels
        moved = _moved(slices, own, labels)
        self.push_transform(moved, extra_info={"shifts": own, "labels": labels})
        return moved

    def inverse(self, data: MetaTensor) -> MetaTensor:
        data = data.clone()
        applied = self.pop_transform(data)[TraceKeys.EXTRA_INFO]
        return _moved(Slices.of(data), -torch.as_tensor(applied["shifts"]), bool(applied["labels"]))


class ApplyShiftsd(StudyMapTransform, InvertibleTransform):
    """:class:`ApplyShifts` on the tensors under ``keys``: by default, all of a study's images and labels.

    Example:
        >>> ApplyShiftsd(["sa", "seg_sa"], labels=[False, True])(data)  # doctest: +SKIP
    """

    backend = ApplyShifts.backend
    default_keys = IMAGE_KEYS + LABEL_KEYS

    def __init__(
        self,
        keys: KeysCollection | None = None,
        labels: Sequence[bool | None] | bool | None = None,
        shifts_key: str = "shifts",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys=allow_missing_keys)
        self.movers = [ApplyShifts(flag) for flag in ensure_tuple_rep(labels, len(self.keys))]
        self.shifts_key = shifts_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        movers = self.find(data, self.movers)
        return {**data, **{key: mover(data[key], data[self.shifts_key], key) for key, mover in movers.items()}}

    def inverse(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: mover.inverse(data[key]) for key, mover in self.find(data, self.movers).items()}}


def _shifts_of(slices: Slices, shifts: Shifts, name: str) -> Tensor:
    """The shift (planes, 3) of each slice, on the CPU with its affine."""
    shift, position, normal = (
        column.cpu().double() for column in (shifts["shift"], shifts["position"], shifts["normal"])
    )
    distance, row = distance_if_same_plane(slices.centres[:, None], slices.normal, position, normal).min(1)
    if not distance.isfinite().any():
        raise MocoError(f"{name} lies in none of the aligned planes; it is from another study, or is already moved.")
    return shift[row] * distance.isfinite()[:, None]


def _moved(slices: Slices, shifts: Tensor, labels: bool) -> MetaTensor:
    pixels = slices.pixels
    if slices.only_plane is not None:
        moved, translation = slices.with_pixels(pixels), torch.zeros(4, 4, dtype=torch.float64)
        translation[:3, 3] = shifts[slices.only_plane]
        moved.affine = moved.affine + translation
        if MetaKeys.ORIGINAL_AFFINE in moved.meta:  # or resampling to it, as SaveImage can, would undo the shift
            moved.meta[MetaKeys.ORIGINAL_AFFINE] = torch.as_tensor(moved.meta[MetaKeys.ORIGINAL_AFFINE]) + translation
        return moved
    offsets = shifts @ torch.linalg.pinv(slices.affines[0, :3, :2]).T
    one_hot = labels and is_one_hot(pixels) and has_background(pixels)
    classes = pixels.float().argmax(1, keepdim=True) if one_hot else pixels
    planes = [(shift_labels if labels else shift_image)(*plane) for plane in zip(classes, offsets, strict=True)]
    if one_hot:
        planes = [torch.zeros_like(pixels[0]).scatter_(0, plane, 1) for plane in planes]
    return slices.with_pixels(planes)


def _was_moved_by(tensor: MetaTensor, shifts: Tensor) -> bool:
    steps = (step for step in tensor.applied_operations if step[TraceKeys.CLASS_NAME] == ApplyShifts.__name__)
    earlier = (torch.as_tensor(step[TraceKeys.EXTRA_INFO]["shifts"]) for step in steps)
    return bool(shifts.any()) and any(torch.equal(shifts, other) for other in earlier)
