"""Finding each plane's shift from a study's labels."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

from monai.config import KeysCollection
from monai.transforms import Transform
from monai.utils import TransformBackends
from torch import Tensor

from monai_cmr_moco.alignment import align
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.options import Method
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.views import View
from monai_cmr_moco.pipeline.diastole import reason_to_align_at
from monai_cmr_moco.transforms import metadata
from monai_cmr_moco.transforms.channels import Frames, LabelValues, is_one_hot
from monai_cmr_moco.transforms.keys import LABEL_KEYS, StudyMapTransform
from monai_cmr_moco.transforms.planes import Slices, name_inputs, rows_of, stack_of, study_slices
from monai_cmr_moco.transforms.shifts import Shifts, shifts_table
from monai_cmr_moco.ventricle import end_diastole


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
        self.views = views
        self.frames = frames
        self.values = LabelValues(blood_pool, myocardium)
        self.in_plane_only = in_plane_only

    def __call__(self, labels: Sequence[Tensor]) -> Shifts:
        return self.find_shifts(name_inputs(labels), self.views)

    def find_shifts(self, labels: Mapping[str, Tensor], views: Sequence[View | None] | None) -> Shifts:
        """The shifts of named labels."""
        study = study_slices(labels, views)
        rows, count = rows_of(study), len(stack_of(study))
        frames, notices = self._frames(study, count)
        planes = {slices: self._planes(slices, view, frames, count) for slices, view in study.items()}
        sections = [planes[row.slices][row.index] for row in rows]
        if len({(len(section.labels), section.labels.device) for section in sections}) > 1:
            raise MocoError("The labels differ in their number of frames or their device; make them agree.")
        keys = [(row.view, row.number) for row in rows]
        loaded = [notice for slices in study for notice in metadata.unpack_notices(slices.source, keys)]
        return shifts_table(rows, align(sections, self.method, in_plane_only=self.in_plane_only), [*loaded, *notices])

    def _frames(self, study: Mapping[Slices, View], count: int) -> tuple[Frames, list[Notice]]:
        """Labels of a whole heartbeat show where end-diastole is, as they do for the command."""
        stack = stack_of(study)
        is_chosen = self.frames is not None or stack.meta.get(metadata.CHOSEN_FRAMES)
        if is_chosen or any(len(slices.source) == 1 or is_one_hot(slices.pixels) for slices in study):
            return self.frames, []
        cines = [plane for slices, view in study.items() for plane in self._planes(slices, view, "all", count)]
        first, diastole = int(stack.meta.get(metadata.FIRST_FRAME, 0)), end_diastole(cines, count)
        notice = reason_to_align_at(diastole, first, cines, count)
        return ([(diastole - first) % count], [notice]) if notice else (None, [])

    def _planes(self, slices: Slices, view: View, frames: Frames, frame_count: int) -> list[Section]:
        pixels = slices.pixels if is_one_hot(slices.pixels) else slices.frames(frames, frame_count)
        labels, affines = self.values.translate(pixels, slices.name), slices.affines.clone()
        if packed := metadata.unpack(slices.source.meta.get(metadata.BEFORE_RESAMPLING), labels):
            labels = list(packed[0].to(pixels.device))
            affines[:, :3, 3] += packed[1] @ affines[0, :3, :2].T
        return [Section(view, *plane) for plane in zip(affines, labels, strict=True)]


class MultiplanarAlign(_Align):
    """The iterative SSD registration of Sinclair et al. 2017: whole pixels, in-plane, one plane at a time.

    Takes a list of one study's labels, as (frames, X, Y, Z) label maps or (classes, X, Y, Z) one-hot MetaTensors, and
    works on their device. Gives :class:`Shifts`, for :class:`ApplyShifts`.

    Args:
        views: Each tensor's view, where its metadata or file name does not say it.
        frames: The channels to use, or ``"all"``. By default the frames chosen upstream, or else the first; or
            end-diastole, if the labels show that the cine starts elsewhere.
        blood_pool: The class of the LV blood pool, for labels that are not just 0, 1 and 2 in our convention.
        myocardium: The class of the LV myocardium, likewise.
        in_plane_only: Move no plane along its normal, which this method never does.

    Examples:
        >>> from monai_cmr_moco.transforms import LoadStudy, SegmentLV
        >>> study = LoadStudy()("patient_01")
        >>> MultiplanarAlign()(SegmentLV()([study["sa"], study["la_4ch"]]))["view"][-2:]
        ['sa', '4ch']
    """

    method = "ssd"


class JointAlign(_Align):
    """All planes' 3D shifts at once, sub-pixel and with their uncertainty. Arguments as :class:`MultiplanarAlign`.

    It also aligns a short-axis stack alone, whose affine need hold no more than the spacing.

    Examples:
        >>> from monai_cmr_moco.transforms import LoadStudy, SegmentLV
        >>> lv_sa = SegmentLV()(LoadStudy()("patient_01")["sa"])
        >>> JointAlign()([lv_sa])["shift"].shape == (lv_sa.shape[-1], 3)
        True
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

    Examples:
        >>> from monai_cmr_moco.transforms import LoadStudy, SegmentLVd
        >>> MultiplanarAlignd()(SegmentLVd()(LoadStudy()("patient_01")))["shifts"]["view"][-3:]
        ['2ch', '3ch', '4ch']
    """

    array_form = MultiplanarAlign


class JointAlignd(_Alignd):
    """:class:`JointAlign` on the labels under ``keys``; adds :class:`Shifts` under ``shifts_key``.

    Examples:
        >>> from monai_cmr_moco.transforms import LoadStudy, SegmentLVd
        >>> JointAlignd()(SegmentLVd()(LoadStudy()("patient_01")))["shifts"]["status"][-1]
        'aligned'
    """

    array_form = JointAlign
