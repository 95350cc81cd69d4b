"""How dictionary transforms find a study's tensors, and which view each one shows."""

import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Final, TypeVar, cast

from monai.config import KeysCollection
from monai.transforms import MapTransform
from monai.utils import ensure_tuple
from torch import Tensor

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.views import RIGHT_VENTRICLE_NAME, VIEWS, View, image_name, label_name
from monai_cmr_moco.transforms.metadata import VIEW

IMAGE_KEYS: Final = tuple(image_name(view) for view in VIEWS)
LABEL_KEYS: Final = tuple(label_name(view) for view in VIEWS)
STUDY_KEYS: Final = (*IMAGE_KEYS, *LABEL_KEYS, RIGHT_VENTRICLE_NAME)

T = TypeVar("T")
_VIEW_IN_NAME = re.compile(r"(?<![a-z])sa(?=x?(?![a-z]))|[234]ch")


class StudyMapTransform(MapTransform):
    """A dictionary transform over the views of a study.

    Unevenly spaced slices are held as ``sa_0``, ``sa_1`` and so on; the key ``sa`` stands for them all.

    Args:
        keys: The tensors to work on, or None for those of ``default_keys`` that are there.
        views: The view of each key, where neither the key nor the tensor's metadata or file name says it.
        allow_missing_keys: Pass over keys that are not there.
    """

    default_keys: tuple[str, ...] = ()

    def __init__(
        self, keys: KeysCollection | None, views: Sequence[View] | None = None, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(self.default_keys if keys is None else keys, allow_missing_keys or keys is None)
        self.views = _one_view_each(views, len(self.keys))

    def find(self, data: Mapping[Hashable, Any], settings: Sequence[T], required: bool = True) -> dict[str, T]:
        """The keys in ``data`` to work on, each with the one of ``settings`` that belongs to its entry in ``keys``."""
        found: dict[str, T] = {}
        for key, setting in zip(self.keys, settings, strict=True):
            pattern = re.compile(rf"{re.escape(str(key))}_\d+")
            present = [key] if key in data else [other for other in data if pattern.fullmatch(str(other))]
            if not present and not self.allow_missing_keys:
                raise KeyError(f"{type(self).__name__} finds no key {key!r}, and allow_missing_keys is False.")
            found |= dict.fromkeys(cast(list[str], present), setting)
        if required and not found:
            raise MocoError(f"{type(self).__name__} finds none of the keys {', '.join(map(str, self.keys))}.")
        return found


def views_of(tensors: Mapping[str, Tensor], given: Sequence[View | None] | None) -> list[View]:
    """Each tensor's view: the one given, or else the one in its metadata, its key or its file's name."""
    views = []
    for (name, tensor), view in zip(tensors.items(), _one_view_each(given, len(tensors)), strict=True):
        meta = getattr(tensor, "meta", {})
        hints = view, meta.get(VIEW), name, Path(str(meta.get("filename_or_obj"))).name
        named = (set(_VIEW_IN_NAME.findall(str(hint).lower())) for hint in hints)
        if (single := next((found for found in named if len(found) == 1), None)) is None:
            raise MocoError(f"{name} does not say which view it shows; give views=, one of {VIEWS} for each input.")
        views.append(single.pop())
    return views


def _one_view_each(views: Sequence[View | None] | None, count: int) -> tuple[View | None, ...]:
    chosen = (None,) * count if views is None else ensure_tuple(views)
    if len(chosen) != count or not set(chosen) <= {*VIEWS, None}:
        raise MocoError(f"views= needs one of {VIEWS} for each of the {count} inputs; got {views!r}.")
    return chosen
