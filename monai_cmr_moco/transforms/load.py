"""Loading a study as MetaTensors."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform
from monai.utils import MetaKeys, SpaceKeys
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import left_ventricle, right_ventricle
from monai_cmr_moco.core.placement import Placement, is_one_stack
from monai_cmr_moco.core.plane import Cine, Plane, usual_interval_ms
from monai_cmr_moco.core.resampling import shift_slices
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import RIGHT_VENTRICLE_NAME, VIEWS, image_name, label_name
from monai_cmr_moco.io import Choices, find_studies
from monai_cmr_moco.io.reading import check_views, survey_study
from monai_cmr_moco.io.volumes import Volume, VolumeCine
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import check_user_labels, needs_labels, select_and_label
from monai_cmr_moco.transforms import metadata


class LoadStudy(Transform):
    """Read a study in any layout that ``cmr-moco correct`` takes, with whichever views it has.

    Gives a dictionary of (frames, X, Y, slices) MetaTensors: float32 images under ``sa``, ``la_2ch``, ``la_3ch`` and
    ``la_4ch``, and uint8 labels under ``lv_sa`` and so on. Slices that lie to the side of their stack are moved onto
    its grid. Slices that differ in size or spacing come one by one, as ``sa_0``, ``sa_1`` and so on.

    Args:
        frames: The frames to read, from 0.
        use_labels: Also read the label files beside the images. Without images, they are always read.
        choices: Overrides of what is read, and as which view.
        right_ventricle: Also give the right ventricle of the label files, as ``rv_sa``.
        bundles: As for :class:`SegmentLV`. Where names do not say which planes to use, the networks decide.

    Examples:
        >>> sa = LoadStudy(frames=[0])("patient_01")["sa"]
        >>> len(sa), sa.ndim, tuple(sa.affine.shape)
        (1, 4, (4, 4))
    """

    def __init__(
        self,
        frames: Sequence[int] | Literal["all"] = "all",
        use_labels: bool = False,
        choices: Choices | None = None,
        right_ventricle: bool = False,
        bundles: str | PathLike[str] | None = None,
    ) -> None:
        self.frames = None if frames == "all" else frames
        self.use_labels = use_labels
        self.choices = choices or Choices()
        self.right_ventricle = right_ventricle
        self.bundles = Path(bundles) if bundles else None

    def __call__(self, path: str | PathLike[str]) -> dict[str, MetaTensor]:
        locations = find_studies([Path(path)])
        if len(locations) != 1:
            raise MocoError(f"{path} holds {len(locations)} studies; give one at a time.")
        study = survey_study(locations[0], self.choices, use_labels=self.use_labels)
        if not study.planes:
            check_views(study)
        if self.use_labels and not any(plane.labels for plane in study.planes):
            raise MocoError(f"{study.name} has no label files beside its images; drop use_labels=True.")
        segmenter, found = Segmenter(self.bundles), {}
        if _must_segment(study):
            study, sections = select_and_label(study, segmenter, self.frames or [0])
            found = {plane: section.labels for plane, section in zip(study.planes, sections, strict=True)}
        return dict(self._tensors(check_user_labels(study, segmenter.segment), found, segmenter))

    def _tensors(
        self, study: Study, found: Mapping[Plane, Tensor], segmenter: Segmenter
    ) -> Iterator[tuple[str, MetaTensor]]:
        for suffix, planes, placement in _stacks(study.planes):
            view, offsets, meta = planes[0].view, placement.offsets, self._metadata(study, planes, placement)
            parts: dict[str, Tensor] = {}
            if all(plane.cine for plane in planes):
                parts[image_name(view)] = self._read(study, planes, offsets, labels=False)
            if all(plane.labels for plane in planes):
                labels = self._read(study, planes, offsets, labels=True)
                parts[label_name(view)] = left_ventricle(labels)
                if self.right_ventricle and view == "sa":
                    parts[RIGHT_VENTRICLE_NAME] = right_ventricle(labels)
            if found:
                before = torch.stack([found[plane] for plane in planes])
                after = shift_slices(before, offsets, labels=True)
                if offsets.any():
                    packed = metadata.pack(left_ventricle(after), left_ventricle(before), torch.from_numpy(offsets))
                    meta[metadata.BEFORE_RESAMPLING] = packed
                if label_name(view) not in parts and any(plane.labels for plane in planes):
                    parts[label_name(view)] = left_ventricle(after)
                if label_name(view) not in parts and (image := parts.get(image_name(view))) is not None:
                    shown = image if self.frames else image[:, [planes[0].first_frame]]
                    meta[metadata.SEGMENTATION] = metadata.pack(shown, after, segmenter=segmenter)
            for key, slices in parts.items():
                named = deepcopy(meta) | {"filename_or_obj": f"{study.name}/{study.name}_{key}{suffix}"}
                yield key + suffix, MetaTensor(slices.movedim(0, -1), meta=named)

    def _read(self, study: Study, planes: Sequence[Plane], offsets: Floats, labels: bool) -> Tensor:
        """The planes' images or labels (planes, frames, X, Y), on the grid of their stack."""
        cines = {plane: cine for plane in planes if (cine := plane.labels if labels else plane.cine)}
        frames = [self._frames(study, plane, cine) for plane, cine in cines.items()]
        if volume := _whole_volume(list(cines.values())):  # whose pixels then need no copy
            pixels = np.require(np.moveaxis(volume.read(frames[0]), -1, 0), np.float32, "W")
        else:
            read = [cine.read(own) for cine, own in zip(cines.values(), frames, strict=True)]
            pixels = np.array(read, np.uint8 if labels else np.float32, order="C")
        slices = torch.from_numpy(pixels)
        return shift_slices(slices, offsets, labels) if offsets.any() else slices

    def _frames(self, study: Study, plane: Plane, cine: Cine) -> Sequence[int]:
        if cine.frame_count != plane.frame_count and any(self.frames or ()):
            raise MocoError(f"The label file of {plane.source} has one frame, so frames={self.frames} cannot be used.")
        return study.frames_of(plane, self.frames) if cine.frame_count == plane.frame_count else [0]

    def _metadata(self, study: Study, planes: Sequence[Plane], placement: Placement) -> dict[str, Any]:
        plane, interval = planes[0], usual_interval_ms(plane.frame_interval_ms for plane in planes)
        return {
            metadata.VIEW: plane.view,
            metadata.CHOSEN_FRAMES: self.frames is not None,
            metadata.FIRST_FRAME: 0 if self.frames else plane.first_frame,
            metadata.FRAME_INTERVAL_MS: 0.0 if self.frames else float(interval or 0),
            metadata.NOTICES: metadata.pack_notices(study),
            MetaKeys.AFFINE: torch.tensor(placement.affine),
            MetaKeys.ORIGINAL_AFFINE: torch.tensor(placement.affine),
            MetaKeys.SPATIAL_SHAPE: torch.tensor([*plane.shape, len(planes)]),
            MetaKeys.SPACE: SpaceKeys.RAS,
            MetaKeys.ORIGINAL_CHANNEL_DIM: 0,
        }


def _must_segment(study: Study) -> bool:
    """To choose the planes, to label slices before they are resampled, or to complete the user's labels of a stack."""
    return needs_labels(study) or any(
        placement.offsets.any() or len({plane.labels is None for plane in planes}) > 1
        for _, planes, placement in _stacks(study.planes)
    )


def _whole_volume(cines: Sequence[Cine]) -> Volume | None:
    """The image file of which these are all the slices, in its order."""
    if not isinstance(first := cines[0], VolumeCine):
        return None
    slices = [(cine.volume, cine.index) for cine in cines if isinstance(cine, VolumeCine)]
    whole = [(first.volume, index) for index in range(first.volume.shape[2])]
    return first.volume if len(cines) == len(whole) and slices == whole else None


def _stacks(planes: Sequence[Plane]) -> Iterator[tuple[str, Sequence[Plane], Placement]]:
    """The planes that share a tensor, with the suffix of its key and their places in it."""
    for view in VIEWS:
        of_view = [plane for plane in planes if plane.view == view]
        if is_one_stack(of_view):
            affines = [plane.affine for plane in of_view]
            grid = geometry.stack_affine(affines)  # a tensor's grid may be sheared, which spares the resampling
            yield "", of_view, Placement.upright(affines) if grid is None else Placement.unmoved(grid, len(affines))
        else:
            yield from ((f"_{plane.index}", [plane], Placement.unmoved(plane.affine)) for plane in of_view)


class LoadStudyd(MapTransform):
    """:class:`LoadStudy` on the path under ``keys``; adds its tensors to the dictionary.

    Examples:
        >>> sorted(LoadStudyd()({"study": "patient_01"}))
        ['la_2ch', 'la_3ch', 'la_4ch', 'sa', 'study']
    """

    def __init__(
        self,
        keys: Hashable = "study",
        frames: Sequence[int] | Literal["all"] = "all",
        use_labels: bool = False,
        choices: Choices | None = None,
        right_ventricle: bool = False,
        bundles: str | PathLike[str] | None = None,
    ) -> None:
        super().__init__(keys)
        if len(self.keys) != 1:
            raise MocoError("LoadStudyd takes one key, whose value is the path of a study.")
        self.load = LoadStudy(frames, use_labels, choices, right_ventricle, bundles)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **self.load(data[self.keys[0]])}  # type: ignore[dict-item]
