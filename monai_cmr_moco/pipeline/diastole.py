"""Aligning at end-diastole when a cine starts elsewhere. In systole, the outer slices show no ventricle to align."""

from collections.abc import Sequence
from typing import Final

from monai_cmr_moco.core.labels import BLOOD_POOL
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.core.section import Section

# With this share of its end-diastolic cavity, the ventricle still reaches all the slices.
_NEARLY_FULL: Final = 0.85


def reason_to_align_at(diastole: int, first: int, cines: Sequence[Section], frame_count: int) -> Notice | None:
    """The notice to give if frame ``diastole`` should take the place of ``first``. Both count in the files' order."""

    def cavity(frame: int) -> int:
        stack = (cine.labels for cine in cines if cine.view == "sa")
        return sum(int((each[matching_frame(frame, frame_count, len(each))] == BLOOD_POOL).sum()) for each in stack)

    if cavity(first) >= _NEARLY_FULL * cavity(diastole):
        return None
    return Notice(
        "note", "aligned_at_diastole", f"end-diastole is frame {diastole}, so the planes were aligned on that"
    )
