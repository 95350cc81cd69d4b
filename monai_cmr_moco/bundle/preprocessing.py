"""The networks' preprocessing as a MONAI transform, shared by training, evaluation and inference.

A bundle's item is a list of dictionaries, one per plane, since the planes of a view need not share a grid. Each holds
``image``, a (frames, X, Y, 1) ``MetaTensor``, and ``original``, the plane as it was read.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from monai.data import MetaTensor
from monai.transforms import Transform

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.views import View
from monai_cmr_moco.segmentation.canvas import reorient, resample, standardize
from monai_cmr_moco.selection.sections import read_section


def as_meta_tensor(image: Section) -> MetaTensor:
    return MetaTensor(image.pixels[..., None], affine=image.affine)


def as_plane_image(tensor: MetaTensor, view: View) -> Section:
    return Section.of_image(view, tensor.affine, tensor.as_tensor()[..., 0])


def read_image(plane: Plane, frames: Sequence[int]) -> Section:
    if plane.cine is None:
        raise StudyError(f"{plane.source} holds labels but no images to segment.", "no images")
    return read_section(plane, frames)


def plane_item(image: Section) -> dict[Hashable, Any]:
    return {"image": as_meta_tensor(image), "original": image}


class Standardized(Transform):
    """Reorients ``image``, resamples it to 1.8 mm and scales it to 0–1. A one-hot ``label`` follows it."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item, view = dict(data), data["original"].view
        item["image"] = as_meta_tensor(standardize(as_plane_image(item["image"], view)))
        if "label" in item:
            item["label"] = as_meta_tensor(resample(reorient(as_plane_image(item["label"], view))))
        return item
