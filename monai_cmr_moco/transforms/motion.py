"""Adding breath-hold motion to a study's tensors, with its truth."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, RandomizableTransform
from monai.utils import ensure_tuple_rep
from torch import Tensor

from monai_cmr_moco.core.correction import Correction, PlaneStatus
from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.simulation.motion import Breathing
from monai_cmr_moco.transforms.apply import ApplyShifts
from monai_cmr_moco.transforms.keys import STUDY_KEYS, StudyMapTransform
from monai_cmr_moco.transforms.planes import name_inputs, rows_of, study_slices
from monai_cmr_moco.transforms.shifts import Shifts, shifts_table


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

    Examples:
        >>> from monai_cmr_moco.transforms import LoadStudy
        >>> study = LoadStudy()("patient_01")
        >>> moved, truth = RandBreathHold(motion_mm=4)([study["sa"], study["la_4ch"]])
        >>> truth["view"][-2:]
        ['sa', '4ch']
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
        rows = sorted(rows_of(study_slices(tensors, views), distinct=True), key=lambda row: VIEWS.index(row.view))
        normals = torch.stack([row.slices.normal for row in rows])
        in_stack = torch.tensor([row.slices.only_plane is None for row in rows])[:, None]
        self.randomize(None)
        holds = self.breathing.draw(self.R, [row.view for row in rows], normals.numpy())
        moves = torch.from_numpy(holds.displacements * self._do_transform)
        moves -= in_stack * normals * (moves * normals).sum(1, keepdim=True)
        shifts = moves.to(rows[0].slices.pixels.device)
        statuses: tuple[PlaneStatus, ...] = ("aligned",)
        motion = shifts_table(rows, Correction(shifts, statuses * len(rows), shifts.new_zeros(len(rows), 3, 3)))
        return motion, {**motion, "shift": -shifts, "position": motion["position"] + (~in_stack * moves).to(shifts)}


class RandBreathHoldd(RandomizableTransform, StudyMapTransform, InvertibleTransform):
    """:class:`RandBreathHold` on the tensors under ``keys``: by default, all of a study's images and labels.

    Adds the true correction under ``truth_key``, row for row as the aligners give theirs. ``labels`` is as for
    :class:`ApplyShiftsd`.

    Examples:
        >>> from monai_cmr_moco.transforms import LoadStudy
        >>> RandBreathHoldd(motion_mm=4)(LoadStudy()("patient_01"))["true_shifts"]["shift"].shape[1]
        3
    """

    backend = RandBreathHold.backend
    default_keys = STUDY_KEYS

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
