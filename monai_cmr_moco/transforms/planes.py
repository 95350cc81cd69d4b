"""A MetaTensor as the planes that it was acquired in, whatever stock transforms have done to it since."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

import torch
from monai.data import MetaTensor
from monai.utils import MetaKeys, SpaceKeys, TraceKeys
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.views import View
from monai_cmr_moco.transforms.channels import Frames, pick_frames
from monai_cmr_moco.transforms.keys import views_of

_MAX_BLEND: Final = 0.05  # the share of a neighbouring slice that rounding in headers can account for
_MIN_SLICE_TO_PIXEL: Final = 1.2
_DEVICES_WITH_FLOAT64: Final = ("cpu", "cuda")


@dataclass(frozen=True, eq=False)
class Slices:
    """The planes of a (C, X, Y, Z) MetaTensor, whose slice axis may be any of the three.

    Attributes:
        source: The MetaTensor.
        name: What messages call it.
        axis: Its spatial axis that runs across the planes.
        numbers: Each plane's slice number when it was loaded.
        affines: (planes, 4, 4) float64 on the CPU, from each plane's pixel ``(i, j, 0)`` to RAS+ mm.
    """

    source: MetaTensor
    name: str
    axis: int
    numbers: list[int]
    affines: Tensor

    @classmethod
    def of(cls, tensor: Tensor, name: str = "The input") -> "Slices":
        """Raises ``MocoError`` if ``tensor`` has no pose in 3D, or if its slices were blended."""
        tensor = _with_pose(tensor, name)
        affine = tensor.affine.double()
        if 1 in tensor.shape[1:]:
            axis = max(axis for axis in range(3) if tensor.shape[axis + 1] == 1)
            numbers = [0]
        else:
            axis, numbers = _acquired_slices(tensor, name)
        affines = affine[:, [*(other for other in range(3) if other != axis), axis, 3]].repeat(len(numbers), 1, 1)
        affines[:, :, 3] += torch.arange(len(numbers))[:, None] * affine[:, axis]
        return cls(tensor, name, axis, numbers, affines)

    @cached_property
    def pixels(self) -> Tensor:
        """(planes, C, X, Y), as a plain tensor. Those of a device without float64, as Apple's, are on the CPU."""
        pixels = self.source.as_tensor().movedim(self.axis + 1, 0)
        return pixels if pixels.device.type in _DEVICES_WITH_FLOAT64 else pixels.cpu()

    def frames(self, frames: Frames, of: int) -> Tensor:
        """The pixels at the phases of ``frames``, which count among the stack's ``of`` frames."""
        channels = pick_frames(self.source, frames, of, self.name)
        return self.pixels if channels == list(range(len(self.source))) else self.pixels[:, channels]

    @property
    def only_plane(self) -> int | None:
        """The index of the one plane that was acquired, if there is just one, however it has been padded since."""
        was_single = 1 in _acquired_shape(self.source) and 0 in self.numbers
        return self.numbers.index(0) if was_single or len(self.numbers) == 1 else None

    @cached_property
    def normal(self) -> Tensor:
        return torch.from_numpy(geometry.plane_normal(self.affines[0].numpy()))

    @cached_property
    def centres(self) -> Tensor:
        """(planes, 3), in RAS+ mm."""
        width, height = self.pixels.shape[2:]
        return self.affines[:, :3] @ self.affines.new_tensor([(width - 1) / 2, (height - 1) / 2, 0, 1])

    def with_pixels(self, pixels: Tensor) -> MetaTensor:
        """New ``pixels`` on this grid, with a copy of the metadata and of the history to invert.

        Each plane stays whole in memory, which is how every later step reads it.
        """
        return MetaTensor(pixels.to(self.source.device).movedim(0, self.axis + 1)).copy_meta_from(self.source)


class Row(NamedTuple):
    """The plane at ``index`` of some ``slices``, which is slice ``number`` of its ``view``."""

    slices: Slices
    index: int  # type: ignore[assignment]
    view: View
    number: int

    @property
    def centre(self) -> Tensor:
        return self.slices.centres[self.index]


def study_slices(tensors: Mapping[str, Tensor], views: Sequence[View | None] | None) -> dict[Slices, View]:
    """A study's named tensors, each with its view."""
    slices = [Slices.of(tensor, name) for name, tensor in tensors.items()]
    return dict(zip(slices, views_of(tensors, views), strict=True))


def stack_of(study: Mapping[Slices, View]) -> MetaTensor:
    """The tensor to whose frames the user's frame numbers refer: the stack, or else the first."""
    return min(study, key=lambda slices: study[slices] != "sa").source


def rows_of(study: Mapping[Slices, View], distinct: bool = False) -> list[Row]:
    """The acquired planes, by tensor and then as they were loaded. If ``distinct``, only where they first appear."""
    rows: list[Row] = []
    for slices, view in study.items():
        earlier = [row for row in rows if row.view == view]  # a view in several tensors is numbered through
        indices = range(len(slices.numbers)) if slices.only_plane is None else [slices.only_plane]
        for index in sorted(indices, key=slices.numbers.__getitem__):
            affine = slices.affines[index].numpy()
            if not (
                distinct and any(geometry.are_same_plane(affine, r.slices.affines[r.index].numpy()) for r in earlier)
            ):
                rows.append(Row(slices, index, view, len(earlier) + slices.numbers[index]))
    return rows


def name_inputs(tensors: Iterable[Tensor] | Tensor) -> dict[str, Tensor]:
    """The inputs of an array transform, under the names that its messages give them."""
    if isinstance(tensors, Tensor):
        raise MocoError("Give the study's views together in a list; within Compose, that needs map_items=False.")
    return {f"Input {number}": tensor for number, tensor in enumerate(tensors)}


def _with_pose(tensor: Tensor, name: str) -> MetaTensor:
    if not isinstance(tensor, MetaTensor) or torch.equal(tensor.affine.double(), torch.eye(4, dtype=torch.float64)):
        raise MocoError(
            f"{name} has no geometry; give a MetaTensor with the image's affine, or at least its spacing. "
            "PersistentDataset keeps that only with track_meta=True."
        )
    if tensor.ndim != 4 or tensor.affine.shape != (4, 4):
        raise MocoError(
            f"{name} has shape {tuple(tensor.shape)}, not (C, X, Y, Z); put channels first, keep a single plane as "
            "(C, X, Y, 1), and split a batch with decollate_batch."
        )
    if not tensor.affine.isfinite().all() or tensor.affine.det().abs() < 1e-9:
        raise MocoError(f"{name} has a singular affine, so no geometry.")
    if tensor.meta.get(MetaKeys.SPACE) == SpaceKeys.LPS:
        raise MocoError(f"{name} has an LPS affine; load it in RAS, as MONAI's readers do by default.")
    if tensor.pending_operations:
        raise MocoError(f"{name} has pending lazy transforms; put ApplyPending before this transform.")
    return tensor


def _acquired_shape(tensor: MetaTensor) -> list[int]:
    history = tensor.applied_operations
    return [int(size) for size in (history[0] if history else {}).get(TraceKeys.ORIG_SIZE, tensor.shape[1:])]


def _acquired_slices(tensor: MetaTensor, name: str) -> tuple[int, list[int]]:
    """The axis along which the acquired slices now lie, and their numbers."""
    acquired, shape = _acquired_affine(tensor, name), _acquired_shape(tensor)
    spacing = acquired[:3, :3].norm(dim=0)
    across = shape.index(1) if 1 in shape else int(spacing.argmax())
    has_thick_slices = 1 in shape or spacing.max() >= _MIN_SLICE_TO_PIXEL * spacing.median()
    # The acquired slice number is linear in the voxel index. It must follow one axis, in whole steps.
    *steps, first = torch.linalg.solve(acquired, tensor.affine.double())[across].tolist()
    axis = max(range(3), key=lambda axis: abs(steps[axis]))
    step = round(steps[axis])
    steps[axis] -= step
    drift = sum(abs(rest) * (size - 1) for rest, size in zip(steps, tensor.shape[1:], strict=True))
    if drift + abs(first - round(first)) > _MAX_BLEND or not step or not has_thick_slices:
        raise MocoError(
            f"{name} was resampled across its slices, which blends breath-holds; resample in-plane only, "
            "such as with Spacingd(pixdim=(1.5, 1.5, -1)) before any reorientation."
        )
    return axis, [round(first) + step * index for index in range(tensor.shape[axis + 1])]


def _acquired_affine(tensor: MetaTensor, name: str) -> Tensor:
    """The affine before any resampling: a reader's, or else the one that the first such transform started from."""
    steps = [step.get(TraceKeys.EXTRA_INFO) or {} for step in tensor.applied_operations]
    resamplings = [step for step in steps if "align_corners" in step]
    affine = tensor.meta.get(MetaKeys.ORIGINAL_AFFINE) if steps else None
    if affine is None:
        affine = resamplings[0].get("src_affine") if resamplings else tensor.affine
    if affine is None:
        raise MocoError(
            f"{name} was resampled across its slices, for all that its metadata tells; "
            "keep the affine that it had at first in meta['original_affine'], as MONAI's readers do."
        )
    return torch.as_tensor(affine).double()
