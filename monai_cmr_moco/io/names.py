"""The conventions by which volumes and their folders are named."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Final, Literal

from monai_cmr_moco.core.views import View
from monai_cmr_moco.io.descriptions import hinted_view, mentions_long_axis

END_SYSTOLE: Final = 10**6  # As a phase: later than any numbered frame.

_VOLUME_SUFFIXES: Final = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
_LABEL_WORD: Final = re.compile(r"lv|seg\d?|segmentation|labels?|gt|masks?|pred|prediction")
_PHASE: Final = re.compile(r"(?:^|_)(?:(?P<name>ed|es)|(?:frame|fr|phase|t)_?(?P<number>\d{1,5}))(?=_|$)")

# Ours and ukbb_cardiac's; then M&Ms-2's, whose one long-axis view is the four-chamber view, and ACDC's.
_OUR_NAME: Final = re.compile(
    r"(?:(?P<role>lv|rv|seg4?|label)_)?(?P<view>sa|la_[234]ch)(?:_(?P<number>\d{1,3}))?(?:_e[ds])?(?P<fcn>_fcn)?"
)
_SUBJECT_NAME: Final = re.compile(
    r"(?P<subject>\d+(?=_[sl]a_)|patient\d+)_(?:(?P<view>sa|la)_(?:cine|ed|es)|frame\d+|4d)(?P<gt>_gt)?"
)
_NO_SUBJECT_WORD: Final = re.compile(
    rf"(?:^|[-_. ])(?:sax?|lax?|(?:lax?)?[234]ch|cine|4d|e[ds]|(?:frame|phase)_?\d+|seg4|seq|rv|{_LABEL_WORD.pattern})"
    r"(?=[-_. ]|$)|_0000$",
    re.IGNORECASE,
)
_STANDARD_VIEWS: Final[dict[str, View]] = {"sa": "sa", "la_2ch": "2ch", "la_3ch": "3ch", "la_4ch": "4ch", "la": "4ch"}
_PART_NAME: Final = re.compile(
    r"images?|labels?|masks?|segs?|segmentations?|nifti|nii|dicoms?|cines?|planes|contours|sax?|lax?|(lax?_?)?[234]ch"
    r"|(images|labels)T[rs]",
    re.IGNORECASE,
)


def is_part_name(name: str) -> bool:
    """Whether a folder is named like a part of a study, as ``images`` or ``sax``."""
    return bool(_PART_NAME.fullmatch(name))


def named_axis(name: str) -> Literal["short", "long"] | None:
    """The kind of view that a volume's name speaks of, whether or not it is a standard name."""
    stem = volume_stem(name)
    if view := VolumeName.of(name).view or hinted_view(stem):
        return "short" if view == "sa" else "long"
    return "long" if mentions_long_axis(stem) else None


def named_subject(name: str) -> str:
    """What is left of a volume's name without the words for views, phases and labels: ``sub-01`` of ``sub-01_sa``."""
    return _NO_SUBJECT_WORD.sub("", volume_stem(name)).strip("-_. ")


def is_volume(name: str) -> bool:
    """Whether this is the name of a NIfTI, NRRD or MetaImage file."""
    return name.lower().endswith(_VOLUME_SUFFIXES)


def volume_stem(name: str) -> str:
    """A file's name without its folders and without a suffix such as ``.nii.gz``."""
    name = name.rpartition("/")[2]
    return next((name[: -len(suffix)] for suffix in _VOLUME_SUFFIXES if name.lower().endswith(suffix)), name)


@dataclass(frozen=True)
class VolumeName:
    """What a volume's file name says.

    Attributes:
        view: The view, if the name is a standard one: ours, ukbb_cardiac's, M&Ms-2's or ACDC's. It is believed.
        number: The number in a standard name for one slice of a view, as in ``sa_03``.
        subject: The subject that a standard name starts with.
        is_labels: Whether the name is that of labels. Certain only for a standard name.
        is_atria: Whether the name is one under which ukbb_cardiac stores atria.
        is_right_ventricle: Whether it is ours for the right ventricle alone.
        phase: 0 for end-diastole or no stated phase, and more for later ones.
        is_end_diastole: Whether the name says so.
        precedence: Of several label files for one plane, the one with the lowest is used.
    """

    view: View | None = None
    number: int | None = None
    subject: str | None = None
    is_labels: bool = False
    is_atria: bool = False
    is_right_ventricle: bool = False
    phase: int = 0
    is_end_diastole: bool = False
    precedence: int = 3

    @classmethod
    @lru_cache(maxsize=256)  # A cohort has the same few names in each folder.
    def of(cls, name: str) -> "VolumeName":
        stem = re.sub(r"[-. ]", "_", volume_stem(name).lower().removesuffix(".seq"))
        is_copy = name.lower().endswith(".seq.nrrd")  # In a result, of the NIfTI file beside it.
        phase, is_ed = 0, False
        if stated := _PHASE.search(stem):
            phase, is_ed = END_SYSTOLE if stated["name"] == "es" else int(stated["number"] or 0), stated["name"] == "ed"
        if match := _SUBJECT_NAME.fullmatch(stem):
            view = _STANDARD_VIEWS[match["view"] or "sa"]
            return cls(view, subject=match["subject"], is_labels=bool(match["gt"]), phase=phase, is_end_diastole=is_ed)
        if match := _OUR_NAME.fullmatch(stem):
            view, role = _STANDARD_VIEWS[match["view"]], match["role"]
            return cls(
                view,
                number=int(match["number"]) if match["number"] else None,
                is_labels=bool(role),
                is_atria=view != "sa" and role in ("seg", "label"),
                is_right_ventricle=role == "rv",
                phase=phase,
                is_end_diastole=is_ed,
                precedence=4 if match["fcn"] else {"lv": 0, "label": 1}.get(role, 2 + is_copy),
            )
        return cls(is_labels=any(map(_LABEL_WORD.fullmatch, stem.split("_"))), phase=phase, is_end_diastole=is_ed)

    @property
    def is_whole_view(self) -> bool:
        return self.view is not None and self.number is None
