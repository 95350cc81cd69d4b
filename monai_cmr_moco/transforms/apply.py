"""Moving images and labels by their planes' shifts."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform
from monai.utils import MetaKeys, TraceKeys, TransformBackends, ensure_tuple_rep
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.placement import Placement, shift_of_grid
from monai_cmr_moco.core.resampling import shift_slices
from monai_cmr_moco.core.views import View
from monai_cmr_moco.transforms.channels import has_background, is_one_hot, looks_like_labels
from monai_cmr_moco.transforms.keys import STUDY_KEYS, StudyMapTransform
from monai_cmr_moco.transforms.planes import Slices
from monai_cmr_moco.transforms.shifts import Shifts

# So that a PersistentDataset can load the history that these transforms leave, with its default weights_only=True.
torch.serialization.add_safe_globals([TraceKeys])


class ApplyShifts(InvertibleTransform):
    """Move the planes of a (C, X, Y, Z) MetaTensor by the :class:`Shifts` of an aligner.

    Planes are matched by their place in the world, so the tensor may be oriented, cropped or spaced unlike the labels
    that were aligned. A single plane keeps its pixels, and takes the whole shift in its affine. The short-axis stack
    keeps its grid, and each slice is resampled by the in-plane part of its shift. A slice that has no shift stays.

    Args:
        labels: Whether the tensor holds labels, whose classes keep their values and areas. By default it does if it
            holds whole numbers that are few, or constant in patches.
            Anything else is interpolated with a windowed sinc.

    Examples:
        >>> from monai_cmr_moco.transforms import JointAlign, LoadStudy, SegmentLV
        >>> study = LoadStudy()("patient_01")
        >>> shifts = JointAlign()(SegmentLV()([study["sa"], study["la_4ch"]]))
        >>> ApplyShifts()(study["sa"], shifts).shape == study["sa"].shape
        True
    """

    backend = [TransformBackends.TORCH]

    def __init__(self, labels: bool | None = None) -> None:
        super().__init__()
        self.labels = labels

    def __call__(self, tensor: Tensor, shifts: Shifts, name: str = "The input") -> MetaTensor:  # type: ignore[override]
        slices = Slices.of(tensor, name)
        own, view = _shifts_of(slices, shifts)
        affines, alone = slices.affines.numpy(), slices.only_plane
        carried = own[alone].numpy() if alone is not None else shift_of_grid(view, own, is_stack=True)
        placement = Placement.onto(geometry.translated(affines[0], carried), list(affines), own.numpy())
        offsets, translation = torch.from_numpy(placement.offsets) * (alone is None), torch.from_numpy(carried)
        labels = bool(offsets.any()) and (looks_like_labels(slices.pixels) if self.labels is None else self.labels)
        moved = _moved(slices, translation, offsets, labels)
        # Invertd(nearest_interp=True) changes the entry "mode".
        applied = {"table": shifts["shift"].cpu(), "translation": translation, "offsets": offsets}
        lost = torch.outer((own - translation) @ slices.normal, slices.normal)
        self.push_transform(moved, extra_info=applied | {"lost": lost, "mode": "nearest" if labels else "bicubic"})
        return moved

    def inverse(self, data: MetaTensor) -> MetaTensor:
        data = data.clone()
        applied = self.pop_transform(data)[TraceKeys.EXTRA_INFO]
        slices, offsets, nearest = Slices.of(data), -applied["offsets"], applied["mode"] == "nearest"
        if nearest and not (self.labels or looks_like_labels(slices.pixels)):  # such as a network's probabilities
            return _moved(slices, -applied["translation"], offsets.round(), labels=False)
        return _moved(slices, -applied["translation"], offsets, nearest)


class ApplyShiftsd(StudyMapTransform, InvertibleTransform):
    """:class:`ApplyShifts` on the tensors under ``keys``: by default, all of a study's images and labels.

    Examples:
        >>> from monai_cmr_moco.transforms import JointAlignd, LoadStudy, SegmentLVd
        >>> data = JointAlignd()(SegmentLVd()(LoadStudy()("patient_01")))
        >>> ApplyShiftsd(["sa", "lv_sa"], labels=[False, True])(data)["lv_sa"].unique().tolist()
        [0, 1, 2]
    """

    backend = ApplyShifts.backend
    default_keys = STUDY_KEYS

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


def remaining_shifts(slices: Slices, shifts: Shifts) -> Tensor:
    """What each slice (planes, 3) still has to move: its shift, or what ``ApplyShifts`` has just left of it."""
    history = slices.source.applied_operations
    if history and _applied(history[-1], shifts):
        return history[-1][TraceKeys.EXTRA_INFO]["lost"]
    return _shifts_of(slices, shifts)[0]


def _shifts_of(slices: Slices, shifts: Shifts) -> tuple[Tensor, View]:
    """The shift (planes, 3) of each slice, on the CPU with its affine, and the view that the table gives them."""
    # A stack keeps its grid, so its position cannot tell.
    if any(_applied(step, shifts) for step in slices.source.applied_operations):
        raise MocoError(f"{slices.name} is already moved by these shifts.")
    shift, position, normal = (
        column.as_subclass(Tensor).cpu().double() for column in (shifts["shift"], shifts["position"], shifts["normal"])
    )
    planes = (vectors.numpy() for vectors in (slices.centres[:, None], slices.normal, position, normal))
    distance, row = torch.from_numpy(geometry.distance_if_parallel(*planes)).min(1)
    if not (is_found := distance < geometry.SAME_PLANE_MM / 2).any():
        message = f"{slices.name} lies in none of the aligned planes; it is from another study, or is already moved."
        raise MocoError(message)
    return shift[row] * is_found[:, None], shifts["view"][row[distance.argmin()]]


def _moved(slices: Slices, translation: Tensor, offsets: Tensor, labels: bool) -> MetaTensor:
    pixels = slices.pixels
    if labels and offsets.any() and is_one_hot(pixels) and has_background(pixels):
        classes = shift_slices(pixels.float().argmax(1, keepdim=True), offsets, labels)
        moved = slices.with_pixels(torch.zeros_like(pixels).scatter_(1, classes, 1))
    else:
        moved = slices.with_pixels(shift_slices(pixels, offsets, labels))
    # The original affine too, or resampling to it, as SaveImage can, would undo the shift.
    for key in moved.meta.keys() & {MetaKeys.AFFINE, MetaKeys.ORIGINAL_AFFINE}:
        moved.meta[key] = torch.from_numpy(geometry.translated(np.asarray(moved.meta[key]), translation.numpy()))
    return moved


def _applied(step: Mapping[str, Any], shifts: Shifts) -> bool:
    """Whether a step in a tensor's history moved it by these shifts."""
    table = step[TraceKeys.EXTRA_INFO]["table"] if step[TraceKeys.CLASS_NAME] == ApplyShifts.__name__ else None
    return table is not None and bool(table.any()) and torch.equal(table, shifts["shift"].cpu())
