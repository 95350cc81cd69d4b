"""Loading a study as MetaTensors."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform
from monai.utils import MetaKeys, SpaceKeys
from numpy.typing import NDArray

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import Floats, stack_affine
from monai_cmr_moco.core.plane import Cine, Plane
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import VIEWS, View, image_name, label_name
from monai_cmr_moco.io import Choices, find_studies, read_study
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import select_planes
from monai_cmr_moco.transforms.channels import CHOSEN_FRAMES
from monai_cmr_moco.transforms.keys import VIEW


class LoadStudy(Transform):
    """Read a study in any layout that ``cmr-moco correct`` takes.

    Gives a dictionary of (frames, X, Y, slices) MetaTensors: float32 images under ``sa``, ``la_2ch``, ``la_3ch`` and
    ``la_4ch``, and uint8 labels under ``lv_sa`` and so on. Slices that are no even stack come one by one, as ``sa_0``,
    ``sa_1`` and so on.

    Args:
        frames: The frames to read, from 0.
        use_labels: Also read the label files beside the images. Without images, they are always read.
        choices: Overrides of what is read, and as which view.

    Example:
        >>> LoadStudy(frames=[0])("patient_01")["sa"].shape  # doctest: +SKIP
        torch.Size([1, 208, 210, 10])
    """

    def __init__(
        self, frames: Sequence[int] | Literal["all"] = "all", use_labels: bool = False, choices: Choices | None = None
    ) -> None:
        self.frames = frames
        self.use_labels = use_labels
        self.choices = choices or Choices()

    def __call__(self, path: str | PathLike[str]) -> dict[str, MetaTensor]:
        locations = find_studies([Path(path)])
        if len(locations) != 1:
            raise MocoError(f"{path} holds {len(locations)} studies; give one at a time.")
        study = read_study(locations[0], self.choices, use_labels=self.use_labels)
        study = select_planes(study, Segmenter(), self.choices)
        tensors: dict[str, MetaTensor] = {}
        for view in VIEWS:
            tensors |= self._view(study, view, image_name(view), lambda plane: plane.cine, np.float32)
            tensors |= self._view(study, view, label_name(view), lambda plane: plane.labels, np.uint8)
        return tensors

    def _view(
        self, study: Study, view: View, key: str, cine_of: Callable[[Plane], Cine | None], dtype: type
    ) -> dict[str, MetaTensor]:
        frames = None if self.frames == "all" else self.frames
        cines = {plane: cine for plane in study.of_view(view) if (cine := cine_of(plane))}
        read = {plane: cine.read(study.frames_of(plane, frames, cine)) for plane, cine in cines.items()}
        if not read:
            return {}

        def tensor(name: str, planes: list[NDArray], affine: Floats) -> MetaTensor:
            meta = {
                VIEW: view,
                CHOSEN_FRAMES: self.frames != "all",
                MetaKeys.ORIGINAL_AFFINE: affine,
                MetaKeys.SPATIAL_SHAPE: np.array([*planes[0].shape[1:], len(planes)]),
                MetaKeys.SPACE: SpaceKeys.RAS,
                MetaKeys.ORIGINAL_CHANNEL_DIM: 0,
                "filename_or_obj": f"{study.name}/{study.name}_{name}",
            }
            # Slices stay whole in memory, which is how every later step reads them.
            stacked = torch.from_numpy(np.stack(planes, 1, dtype=dtype, casting="unsafe")).movedim(1, -1)
            return MetaTensor(stacked, meta=meta | {MetaKeys.AFFINE: torch.tensor(affine)})

        stack = stack_affine([plane.affine for plane in read])
        if stack is not None and len({pixels.shape for pixels in read.values()}) == 1:
            return {key: tensor(key, list(read.values()), stack)}
        names = {plane: f"{key}_{plane.index}" for plane in read}
        return {name: tensor(name, [read[plane]], plane.affine) for plane, name in names.items()}


class LoadStudyd(MapTransform):
    """:class:`LoadStudy` on the path under ``key``; adds its tensors to the dictionary.

    Example:
        >>> sorted(LoadStudyd()({"study": "patient_01"}))  # doctest: +SKIP
        ['la_2ch', 'la_3ch', 'la_4ch', 'sa', 'study']
    """

    def __init__(
        self,
        keys: Hashable = "study",
        frames: Sequence[int] | Literal["all"] = "all",
        use_labels: bool = False,
        choices: Choices | None = None,
    ) -> None:
        super().__init__(keys)
        if len(self.keys) != 1:
            raise MocoError("LoadStudyd takes one key, whose value is the path of a study.")
        self.load = LoadStudy(frames, use_labels, choices)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **self.load(data[self.keys[0]])}  # type: ignore[dict-item]
