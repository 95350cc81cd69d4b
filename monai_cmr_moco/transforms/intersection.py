"""What the other planes show on a plane."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import Transform
from monai.utils import TransformBackends
from torch import Tensor

from monai_cmr_moco.alignment import intersect
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.transforms.channels import is_one_hot, label_maps
from monai_cmr_moco.transforms.keys import LABEL_KEYS, StudyMapTransform
from monai_cmr_moco.transforms.planes import Slices, name_inputs


class PlaneIntersection(Transform):
    """The labels that other planes show where they cross a target's planes, by nearest neighbour.

    This is the image that the paper registers each plane to. Called with the target, of which only the grid counts,
    and a list of the others' label maps or one-hot MetaTensors. Gives labels of the others' form, with every class,
    and a (1, X, Y, Z) boolean mask of where they are defined. They are 0 elsewhere.

    Examples:
        >>> from monai_cmr_moco.transforms import LoadStudy, SegmentLVd
        >>> data = SegmentLVd()(LoadStudy()("patient_01"))
        >>> labels, mask = PlaneIntersection()(data["lv_la_4ch"], [data["lv_sa"], data["lv_la_2ch"]])
        >>> labels[mask].unique().tolist()
        [0, 1, 2]
    """

    backend = [TransformBackends.TORCH]

    def __call__(self, target: Tensor, others: Sequence[Tensor]) -> tuple[MetaTensor, MetaTensor]:  # type: ignore[override]
        return self.intersect(Slices.of(target, "The target"), name_inputs(others))

    def intersect(self, target: Slices, others: Mapping[str, Tensor]) -> tuple[MetaTensor, MetaTensor]:
        """The labels and mask that named labels leave on ``target``."""
        sections, forms = [], set()
        for name, other in others.items():
            stack = Slices.of(other, name)
            classes = [each.long() for each in label_maps(stack.pixels, name)]
            forms.add((len(other), is_one_hot(stack.pixels)))
            # Geometry alone says what crosses what, so any view will do.
            sections += [Section("sa", *plane) for plane in zip(stack.affines, classes, strict=True)]
        if len(forms) != 1:
            raise MocoError("PlaneIntersection needs at least one other view, and all with the same channels.")
        [(channels, one_hot)], example = forms, next(iter(others.values()))

        shape = target.pixels.shape[2:]
        found = [intersect(affine, shape, sections) for affine in target.affines]
        labels, masks = torch.stack([labels for labels, _ in found]), torch.stack([mask[None] for _, mask in found])
        if one_hot:
            labels = (labels == torch.arange(channels, device=labels.device)[:, None, None]) & masks
        return target.with_pixels(labels.to(example.dtype)), target.with_pixels(masks)


class PlaneIntersectiond(StudyMapTransform):
    """:class:`PlaneIntersection` of each of ``keys`` with the rest; adds ``<key>_intersection`` and ``<key>_mask``.

    Examples:
        >>> from monai_cmr_moco.transforms import LoadStudy, SegmentLVd
        >>> PlaneIntersectiond()(SegmentLVd()(LoadStudy()("patient_01")))["lv_sa_mask"].dtype
        torch.bool
    """

    backend = PlaneIntersection.backend
    default_keys = LABEL_KEYS

    def __init__(self, keys: KeysCollection | None = None, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys=allow_missing_keys)
        self.intersection = PlaneIntersection()

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result, keys = dict(data), self.find(data, self.views)
        for key in keys:
            others = {other: data[other] for other in keys if other != key}
            labels, mask = self.intersection.intersect(Slices.of(data[key], key), others)
            result[f"{key}_intersection"], result[f"{key}_mask"] = labels, mask
        return result
