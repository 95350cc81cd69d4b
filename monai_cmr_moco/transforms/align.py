"""Finding each plane's shift from a study's labels."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, TypedDict

import torch
from monai.config import KeysCollection
from monai.transforms import Transform
from monai.utils import TransformBackends
from torch import Tensor

from monai_cmr_moco.alignment import Method, align
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.views import View, plane_name
from monai_cmr_moco.transforms.channels import Frames, is_one_hot, label_map, pick_frames, ventricle_labels
from monai_cmr_moco.transforms.keys import LABEL_KEYS, StudyMapTransform, views_of
from monai_cmr_moco.transforms.planes import Slices, name_inputs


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
        review: Why the result should not be trusted; empty if it can be.
    """

    view: list[View]
    slice: Tensor
    shift: Tensor
    status: list[str]
    covariance: Tensor
    position: Tensor
    normal: Tensor
    review: str


class _Align(Transform):
    backend = [TransformBackends.TORCH]
    method: ClassVar[Method]

    def __init__(
        self,
        views: Sequence[View] | None = None,
        frames: Frames = None,
        blood_pool: int | None = None,
        myocardium: int | None = None,
        in_plane_only: bool = False,
    ) -> None:
        if (blood_pool is None) != (myocardium is None) or (blood_pool is not None and blood_pool == myocardium):
            raise MocoError("Give both blood_pool= and myocardium=, as two different classes, or neither.")
        self.views = views
        self.frames = frames
        self.blood_pool = blood_pool
        self.myocardium = myocardium
        self.in_plane_only = in_plane_only

    def __call__(self, labels: Sequence[Tensor]) -> Shifts:
        return self.find_shifts(name_inputs(labels), self.views)

    def find_shifts(self, labels: Mapping[str, Tensor], views: Sequence[View | None] | None) -> Shifts:
        """The shifts of named labels."""
        stacks = [Slices.of(label, name) for name, label in labels.items()]
        known = views_of(labels, views)
        frame_count = len(stacks[known.index("sa") if "sa" in known else 0].source)
        sections: list[Section] = []
        numbers, positions, normals = [], [], []
        for name, stack, view in zip(labels, stacks, known, strict=True):
            pixels = self._ventricle(stack, frame_count, name)
            affines = stack.affines.to(pixels.device)
            # A view that comes in several tensors is numbered through.
            first = sum(section.view == view for section in sections)
            indices = range(len(pixels)) if stack.only_plane is None else [stack.only_plane]
            for index in sorted(indices, key=stack.numbers.__getitem__):
                sections.append(Section(view, affines[index], pixels[index]))
                numbers.append(first + stack.numbers[index])
                positions.append(stack.centres[index])
                normals.append(stack.normal)
        if len({(len(section.labels), section.labels.device) for section in sections}) > 1:
            raise MocoError("The labels differ in their number of frames or their device; make them agree.")

        correction = align(sections, self.method, in_plane_only=self.in_plane_only)
        shifts, covariances = correction.shifts, correction.covariances
        names = [plane_name(section.view, number) for section, number in zip(sections, numbers, strict=True)]
        return Shifts(
            view=[section.view for section in sections],
            slice=torch.tensor(numbers, device=shifts.device),
            shift=shifts,
            status=list(correction.statuses),
            covariance=shifts.new_full((len(shifts), 3, 3), torch.nan) if covariances is None else covariances,
            position=torch.stack(positions).to(shifts),
            normal=torch.stack(normals).to(shifts),
            review="; ".join(concern.describe(names) for concern in correction.concerns),
        )

    def _ventricle(self, stack: Slices, frame_count: int, name: str) -> Tensor:
        pixels = stack.pixels
        if not is_one_hot(pixels):
            pixels = pixels[:, pick_frames(stack.source, self.frames, frame_count, name)]
        return ventricle_labels(label_map(pixels, name), self.blood_pool, self.myocardium, name)


class MultiplanarAlign(_Align):
    """The iterative SSD registration of Sinclair et al. 2017: whole pixels, in-plane, one plane at a time.

    Takes a list of one study's labels, as (frames, X, Y, Z) label maps or (classes, X, Y, Z) one-hot MetaTensors, and
    works on their device. Gives :class:`Shifts`, for :class:`ApplyShifts`.

    Args:
        views: Each tensor's view, where its metadata or file name does not say it.
        frames: The channels to use, or ``"all"``. By default the frames chosen upstream, or else the first.
        blood_pool: The class of the LV blood pool, for labels that are not just 0, 1 and 2 in our convention.
        myocardium: The class of the LV myocardium, likewise.
        in_plane_only: Move no plane along its normal, which this method never does.

    Example:
        >>> MultiplanarAlign(views=["sa", "2ch", "4ch"])([sa, la_2ch, la_4ch])["shift"].shape  # doctest: +SKIP
        torch.Size([12, 3])
    """

    method = "ssd"


class JointAlign(_Align):
    """All planes' 3D shifts at once, sub-pixel and with their uncertainty. Arguments as :class:`MultiplanarAlign`.

    Example:
        >>> shifts = JointAlign(views=["sa", "4ch"], blood_pool=3, myocardium=2)([sa, la_4ch])  # doctest: +SKIP
    """

    method = "joint"


class _Alignd(StudyMapTransform):
    backend = _Align.backend
    default_keys = LABEL_KEYS
    array_form: ClassVar[type[_Align]]

    def __init__(
        self,
        keys: KeysCollection | None = None,
        views: Sequence[View] | None = None,
        frames: Frames = None,
        blood_pool: int | None = None,
        myocardium: int | None = None,
        in_plane_only: bool = False,
        shifts_key: str = "shifts",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, views, allow_missing_keys)
        self.aligner = self.array_form(None, frames, blood_pool, myocardium, in_plane_only)
        self.shifts_key = shifts_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        keys = self.find(data, self.views)
        shifts = self.aligner.find_shifts({key: data[key] for key in keys}, list(keys.values()))
        return {**data, self.shifts_key: shifts}


class MultiplanarAlignd(_Alignd):
    """:class:`MultiplanarAlign` on the labels under ``keys``; adds :class:`Shifts` under ``shifts_key``.

    Example:
        >>> pipeline = Compose([LoadStudyd(), SegmentLVd(), MultiplanarAlignd(), ApplyShiftsd()])  # doctest: +SKIP
    """

    array_form = MultiplanarAlign


class JointAlignd(_Alignd):
    """:class:`JointAlign` on the labels under ``keys``; adds :class:`Shifts` under ``shifts_key``.

    Example:
        >>> pipeline = Compose([LoadStudyd(), SegmentLVd(), JointAlignd(), ApplyShiftsd()])  # doctest: +SKIP
    """

    array_form = JointAlign
