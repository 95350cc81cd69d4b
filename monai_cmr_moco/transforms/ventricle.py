"""The beating ventricle's surfaces and measures, from a study's labels and their shifts."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import Transform
from monai.utils import TransformBackends
from torch import Tensor

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.labels import RIGHT_VENTRICLE
from monai_cmr_moco.core.plane import usual_interval_ms
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.ventricle import Ventricle
from monai_cmr_moco.core.views import View
from monai_cmr_moco.transforms.apply import remaining_shifts
from monai_cmr_moco.transforms.channels import LabelValues
from monai_cmr_moco.transforms.keys import LABEL_KEYS, StudyMapTransform
from monai_cmr_moco.transforms.metadata import FRAME_INTERVAL_MS
from monai_cmr_moco.transforms.planes import Slices, name_inputs, rows_of, stack_of, study_slices
from monai_cmr_moco.transforms.shifts import Shifts, collate_by_study, with_notices
from monai_cmr_moco.ventricle import fit_ventricle

collate_by_study(Ventricle)


class FitVentricle(Transform):
    """Fit the left ventricle's surfaces in every frame of a study's labels, and measure both ventricles.

    Takes a list of labels as :class:`JointAlign` does, with all their frames, and their :class:`Shifts`. Each plane
    counts at its full 3D position, also after :class:`ApplyShifts` has moved the stack within its planes. Gives a
    :class:`~monai_cmr_moco.core.ventricle.Ventricle`, as the command's ``function`` and ``surfaces`` are made from.

    Args:
        views: Each tensor's view, where its metadata or file name does not say it.
        blood_pool: The class of the LV blood pool, for labels that are not just 0, 1 and 2 in our convention.
        myocardium: The class of the LV myocardium, likewise.
        right_ventricle: The class of the right ventricle, if the labels have one. It needs the other two.
        frame_interval_ms: The time between the stack's frames. By default, what :class:`LoadStudy` found.

    Examples:
        >>> from monai_cmr_moco.transforms import JointAlign, LoadStudy, SegmentLV
        >>> labels = SegmentLV(right_ventricle=True)(list(LoadStudy()("patient_01").values()))
        >>> shifts = JointAlign(blood_pool=1, myocardium=2)(labels)
        >>> FitVentricle(blood_pool=1, myocardium=2, right_ventricle=3)(labels, shifts).measures["edv_ml"] > 50
        True
    """

    backend = [TransformBackends.TORCH]

    def __init__(
        self,
        views: Sequence[View] | None = None,
        blood_pool: int | None = None,
        myocardium: int | None = None,
        right_ventricle: int | None = None,
        frame_interval_ms: float | None = None,
    ) -> None:
        self.views = views
        self.values = LabelValues(blood_pool, myocardium, right_ventricle)
        self.frame_interval_ms = frame_interval_ms

    def __call__(self, labels: Sequence[Tensor], shifts: Shifts) -> Ventricle:  # type: ignore[override]
        return self.fit(name_inputs(labels), self.views, shifts, {})

    def fit(
        self,
        labels: Mapping[str, Tensor],
        views: Sequence[View | None] | None,
        shifts: Shifts,
        right: Mapping[str, Tensor],
    ) -> Ventricle:
        """The ventricle of named labels. ``right`` has masks of the right ventricle under the same names."""
        study = study_slices(labels, views)
        rows, count = rows_of(study), len(stack_of(study))
        pixels = {slices: self._both_ventricles(slices, right.get(slices.name)) for slices in study}
        remaining = {slices: remaining_shifts(slices, shifts) for slices in study}
        moves = torch.stack([remaining[row.slices][row.index] for row in rows])
        sections = [
            Section(row.view, row.slices.affines[row.index], pixels[row.slices][row.index].cpu()).shifted(move)
            for row, move in zip(rows, moves, strict=True)
        ]
        stack = [slices for slices, view in study.items() if view == "sa" and len(slices.source) == count]
        interval = usual_interval_ms(float(slices.source.meta.get(FRAME_INTERVAL_MS, 0)) for slices in stack)
        ventricle = fit_ventricle(sections, None, self.frame_interval_ms or interval, shifts=moves)
        # Notices name planes by their rows in the table of shifts.
        table = {key: row for row, key in enumerate(zip(shifts["view"], shifts["slice"].tolist(), strict=True))}
        places = [table.get((row.view, row.number)) for row in rows]
        notices = (
            replace(n, planes=tuple(row for p in n.planes if (row := places[p]) is not None)) for n in ventricle.notices
        )
        return replace(ventricle, notices=tuple(notices))

    def _both_ventricles(self, slices: Slices, right: Tensor | None) -> list[Tensor]:
        planes = self.values.translate(slices.pixels, slices.name)
        if right is None:
            return planes
        mask = Slices.of(right, f"The right ventricle of {slices.name}")
        shape = (len(planes), *planes[0].shape)
        if mask.pixels.shape != shape or not torch.allclose(mask.affines, slices.affines, atol=0.01):
            raise MocoError(f"{mask.name} is on another grid; give both keys to every spatial transform.")
        inside = (each > 0.5 if each.is_floating_point() else each.byte().clamp(max=1) for each in mask.pixels)
        return [
            left.clone().eq_(0).mul_(each).mul_(RIGHT_VENTRICLE).add_(left)
            for left, each in zip(planes, inside, strict=True)
        ]


class FitVentricled(StudyMapTransform):
    """:class:`FitVentricle` on the labels under ``keys``, and on ``rv_sa`` if that is there beside ``lv_sa``.

    Adds the result under ``ventricle_key``, and its notices to those under ``shifts_key``.

    Examples:
        >>> from monai.transforms import Compose
        >>> from monai_cmr_moco.transforms import JointAlignd, LoadStudyd, SegmentLVd
        >>> steps = [LoadStudyd(), SegmentLVd(frames="all", right_ventricle=True), JointAlignd(), FitVentricled()]
        >>> Compose(steps)({"study": "patient_01"})["ventricle"].endocardium.shape[-1]
        3
    """

    backend = FitVentricle.backend
    default_keys = LABEL_KEYS

    def __init__(
        self,
        keys: KeysCollection | None = None,
        views: Sequence[View] | None = None,
        blood_pool: int | None = None,
        myocardium: int | None = None,
        right_ventricle: int | None = None,
        frame_interval_ms: float | None = None,
        shifts_key: str = "shifts",
        ventricle_key: str = "ventricle",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, views, allow_missing_keys)
        self.fitter = FitVentricle(None, blood_pool, myocardium, right_ventricle, frame_interval_ms)
        self.shifts_key = shifts_key
        self.ventricle_key = ventricle_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        keys, shifts = self.find(data, self.views), data[self.shifts_key]
        beside = {key: f"rv_{str(key).removeprefix('lv_')}" for key in keys}
        right = {key: data[other] for key, other in beside.items() if other in data}
        ventricle = self.fitter.fit({key: data[key] for key in keys}, list(keys.values()), shifts, right)
        return {**data, self.ventricle_key: ventricle, self.shifts_key: with_notices(shifts, ventricle.notices)}
