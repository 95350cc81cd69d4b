"""The table of shifts that transforms pass on, and its way through a ``DataLoader``."""

from collections import UserList
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, TypedDict

import torch
from torch import Tensor
from torch.utils.data._utils.collate import default_collate_fn_map  # where torch's docs say to register a type

from monai_cmr_moco.core.correction import Correction
from monai_cmr_moco.core.notice import Notice, in_order
from monai_cmr_moco.core.views import View, plane_name
from monai_cmr_moco.transforms.planes import Row


class Shifts(TypedDict):
    """The columns of ``shifts.csv``, with a row for each plane. Tensors are on the labels' device.

    Attributes:
        view: Each plane's view.
        slice: (planes,) its slice number within its view, as loaded.
        shift: (planes, 3) the translation to add to its position, in RAS mm.
        status: ``"aligned"``, ``"no_ventricle"`` or ``"no_crossing"``.
        covariance: (planes, 3, 3) in mm², or NaN where the method gives none.
        position: (planes, 3) its centre before the shift, in RAS mm.
        normal: (planes, 3) its unit normal.
        notices: Each notice's ``severity``, ``code``, ``reason`` and ``planes``, which are rows of this table.
        review: Why the result should not be trusted; empty if it can be.
    """

    view: list[View]
    slice: Tensor
    shift: Tensor
    status: list[str]
    covariance: Tensor
    position: Tensor
    normal: Tensor
    notices: list[dict[str, Any]]
    review: str


def shifts_table(rows: Sequence[Row], correction: Correction, notices: Iterable[Notice] = ()) -> Shifts:
    """The table of a correction. ``notices`` are those from before the alignment."""
    shifts, covariances = correction.shifts, correction.covariances
    table = Shifts(
        view=[row.view for row in rows],
        slice=torch.tensor([row.number for row in rows], device=shifts.device),
        shift=shifts,
        status=list(correction.statuses),
        covariance=shifts.new_full((len(shifts), 3, 3), torch.nan) if covariances is None else covariances,
        position=torch.stack([row.centre for row in rows]).to(shifts),
        normal=torch.stack([row.slices.normal for row in rows]).to(shifts),
        notices=[],
        review="",
    )
    return with_notices(table, (*notices, *correction.notices))


def with_notices(shifts: Shifts, further: Iterable[Notice]) -> Shifts:
    earlier = (
        Notice(each["severity"], each["code"], each["reason"], tuple(each["planes"])) for each in shifts["notices"]
    )
    notices = in_order((*earlier, *further))
    names = list(map(plane_name, shifts["view"], shifts["slice"].tolist()))
    review = "; ".join(notice.describe(names) for notice in notices if notice.needs_review)
    return {**shifts, "notices": list(map(asdict, notices)), "review": review}


class Batch(UserList):
    """The shifts or ventricles of a batch of studies, which may differ in their numbers of planes and frames.

    ``batch[0]`` is the first study's. ``batch["shift"]`` is that entry of all, stacked if their shapes agree.
    """

    ndim = 0  # so that decollate_batch takes item(), and leaves each study's entry whole

    def item(self) -> list:
        return self.data

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self.data[key]
        column = [study[key] for study in self.data]
        can_stack = isinstance(column[0], Tensor) and len({entry.shape for entry in column}) == 1
        return torch.stack(column) if can_stack else column


def collate_by_study(kind: type) -> None:
    """Make every ``DataLoader`` gather objects of this ``kind`` in a :class:`Batch`."""
    default_collate_fn_map[kind] = lambda studies, **_: Batch(studies)


class _HasColumnsOfShifts(type):
    # MONAI's caches rebuild every mapping as a plain dict, so only its keys can tell what it is.
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, dict) and value.keys() >= Shifts.__required_keys__


collate_by_study(_HasColumnsOfShifts("AnyShifts", (), {}))
