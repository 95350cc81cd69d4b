"""Adding breath-hold motion to a study's tensors, with its truth."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, RandomizableTransform
from monai.utils import ensure_tuple_rep
from torch import Tensor

from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.simulation.motion import Breathing
from monai_cmr_moco.transforms.align import Shifts
from monai_cmr_moco.transforms.apply import ApplyShifts
from monai_cmr_moco.transforms.keys import IMAGE_KEYS, LABEL_KEYS, StudyMapTransform, views_of
from monai_cmr_moco.transforms.planes import Slices, distance_if_same_plane, name_inputs


class _Plane(NamedTuple):
    view: View
    number: int
    centre: Tensor
    normal: Tensor
    in_stack: bool


class RandBreathHold(RandomizableTransform):
    """Move each plane of a study as if it had been acquired in a breath-hold of its own.

    Takes a list of (C, X, Y, Z) MetaTensors. Gives the moved tensors, and the :class:`Shifts` that would correct
    them. Images and labels of one plane move together. As in :class:`ApplyShifts`, a single plane takes its motion in
    its affine, while a stack's slices are resampled and can only move within their planes; the truth says the same.

    Args:
        prob: How likely the study is to move at all.
        motion_mm: The standard deviation of the displacement along the direction of breathing.
        direction: That direction in RAS. By default it is roughly head to foot, and drawn anew for each study.
        slices_per_hold: How many neighbouring short-axis slices move together.
        in_plane_only: Move no plane along its normal.
        views: Each tensor's view, where its metadata or file name does not say it.

    Example:
        >>> moved, truth = RandBreathHold(motion_mm=4, views=["sa", "4ch"])([sa, la_4ch])  # doctest: +SKIP
    """

    backend = ApplyShifts.backend

    def __init__(
        self,
        prob: float = 1.0,
        motion_mm: float = 3.0,
        direction: Sequence[float] | None = None,
        slices_per_hold: int = 1,
        in_plane_only: bool = False,
        views: Sequence[View] | None = None,
    ) -> None:
        super().__init__(prob)
        self.breathing = Breathing(motion_mm, direction, slices_per_hold=slices_per_hold, in_plane_only=in_plane_only)
        self.views = views
        self.mover = ApplyShifts()

    def __call__(self, tensors: Sequence[Tensor]) -> tuple[list[MetaTensor], Shifts]:
        named = name_inputs(tensors)
        motion, truth = self.draw(named, self.views)
        return [self.mover(tensor, motion, name) for name, tensor in named.items()], truth

    def draw(self, tensors: Mapping[str, Tensor], views: Sequence[View | None] | None) -> tuple[Shifts, Shifts]:
        """A new motion for the planes of named tensors, and the correction that undoes it."""
        planes = _distinct_planes(tensors, views_of(tensors, views))
        centres, normals = torch.stack([p.centre for p in planes]), torch.stack([p.normal for p in planes])
        in_stack = torch.tensor([plane.in_stack for plane in planes])[:, None]
        self.randomize(None)
        holds = self.breathing.draw(self.R, [plane.view for plane in planes], normals.numpy())
        moves = torch.from_numpy(holds.displacements * self._do_transform)
        moves -= in_stack * normals * (moves * normals).sum(1, keepdim=True)
        device = next(iter(tensors.values())).device

        def table(shifts: Tensor, positions: Tensor) -> Shifts:
            return Shifts(
                view=[plane.view for plane in planes],
                slice=torch.tensor([plane.number for plane in planes], device=device),
                shift=shifts.to(device),
                status=["aligned"] * len(planes),
                covariance=torch.zeros(len(planes), 3, 3, dtype=shifts.dtype, device=device),
                position=positions.to(device),
                normal=normals.to(device),
                review="",
            )

        return table(moves, centres), table(-moves, centres + ~in_stack * moves)


class RandBreathHoldd(RandomizableTransform, StudyMapTransform, InvertibleTransform):
    """:class:`RandBreathHold` on the tensors under ``keys``: by default, all of a study's images and labels.

    Adds the true correction under ``truth_key``, row for row as the aligners give theirs. ``labels`` is as for
    :class:`ApplyShiftsd`.

    Example:
        >>> pipeline = Compose([LoadStudyd(), RandBreathHoldd(), SegmentLVd(), JointAlignd()])  # doctest: +SKIP
    """

    backend = RandBreathHold.backend
    default_keys = IMAGE_KEYS + LABEL_KEYS

    def __init__(
        self,
        keys: KeysCollection | None = None,
        prob: float = 1.0,
        motion_mm: float = 3.0,
        direction: Sequence[float] | None = None,
        slices_per_hold: int = 1,
        in_plane_only: bool = False,
        views: Sequence[View] | None = None,
        labels: Sequence[bool | None] | bool | None = None,
        truth_key: str = "true_shifts",
        allow_missing_keys: bool = False,
    ) -> None:
        StudyMapTransform.__init__(self, keys, views, allow_missing_keys)
        RandomizableTransform.__init__(self, prob)
        self.breath_hold = RandBreathHold(prob, motion_mm, direction, slices_per_hold, in_plane_only)
        self.movers = [ApplyShifts(flag) for flag in ensure_tuple_rep(labels, len(self.keys))]
        self.truth_key = truth_key

    def set_random_state(
        self, seed: int | None = None, state: np.random.RandomState | None = None
    ) -> "RandBreathHoldd":
        super().set_random_state(seed, state)
        self.breath_hold.set_random_state(seed, state)
        return self

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        views = self.find(data, self.views)
        motion, truth = self.breath_hold.draw({key: data[key] for key in views}, list(views.values()))
        movers = self.find(data, self.movers).items()
        return {**data, **{key: mover(data[key], motion, key) for key, mover in movers}, self.truth_key: truth}

    def inverse(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: mover.inverse(data[key]) for key, mover in self.find(data, self.movers).items()}}


def _distinct_planes(tensors: Mapping[str, Tensor], views: Sequence[View]) -> list[_Plane]:
    """Each plane once, however many of the tensors show it, by view and then by slice."""
    planes: list[_Plane] = []
    for (name, tensor), view in zip(tensors.items(), views, strict=True):
        slices, known = Slices.of(tensor, name), [plane for plane in planes if plane.view == view]
        rows = sorted(zip(slices.numbers, slices.centres, strict=True), key=lambda row: row[0])
        for number, centre in rows:
            if not any(_lies_in(centre, slices.normal, plane) for plane in known):
                # A view that comes in several tensors is numbered through.
                planes.append(_Plane(view, len(known) + number, centre, slices.normal, len(rows) > 1))
    return sorted(planes, key=lambda plane: VIEWS.index(plane.view))


def _lies_in(centre: Tensor, normal: Tensor, plane: _Plane) -> bool:
    return bool(distance_if_same_plane(centre, normal, plane.centre, plane.normal).isfinite())
