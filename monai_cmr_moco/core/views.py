"""The four views, and the names that go with them."""

from typing import Final, Literal

View = Literal["sa", "2ch", "3ch", "4ch"]
VIEWS: Final[tuple[View, ...]] = ("sa", "2ch", "3ch", "4ch")

RIGHT_VENTRICLE_NAME: Final = "rv_sa"
"""The stem of the right ventricle's label file, and its key in dictionary transforms."""


def image_name(view: View) -> str:
    """The stem of a view's image file, and its key in dictionary transforms: ``sa``, ``la_2ch`` and so on."""
    return view if view == "sa" else f"la_{view}"


def label_name(view: View) -> str:
    """The stem of a view's label file, and its key in dictionary transforms: ``lv_sa``, ``lv_la_2ch`` and so on."""
    return f"lv_{image_name(view)}"


def plane_name(view: View, index: int) -> str:
    """A plane in a message, such as ``sa slice 3`` or ``4ch``."""
    return view if view != "sa" and index == 0 else f"{view} slice {index}"
