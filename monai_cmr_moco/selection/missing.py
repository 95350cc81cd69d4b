"""Whether a study can do without what has no position, or was left out."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.study import LeftOut
from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.selection import views
from monai_cmr_moco.selection.inventory import Inventory, some_sources

_NEXT_SLICE: Final = (0.75, 1.25)  # In gaps of the stack.


def check_positions(found: Inventory) -> None:
    """A file without a position can be used in its own axes, but not related to another."""
    if len({plane.acquisition.series for plane in found.planes}) > 1:
        for plane in found.planes:
            if not plane.acquisition.has_position:
                message = (
                    f"{plane.source} does not say where it lies in the scanner; convert it again from its DICOM "
                    "files, or give the stack's file alone."
                )
                raise StudyError(message, "missing geometry")


def settle_unplaced(found: Inventory, only_view: View | None) -> None:
    """Leave out the cines that have no position, or raise if one may be a slice or a view that is needed."""
    stack = found.stack
    lacking = set([only_view] if only_view else VIEWS) - {plane.view for plane in found.planes}
    for cine in found.unplaced:
        if stack and cine.normal is not None:
            is_slice = abs(cine.normal @ stack[0].normal) > np.cos(np.radians(geometry.SAME_VIEW_DEGREES))
            is_needed = is_slice or (lacking and views.contains_axis(cine.normal, stack[0].normal))
        else:
            is_needed = lacking or any(plane.shape == cine.shape for plane in stack)
        if is_needed:
            raise cine.error
        found.leave_out(cine.source, "no usable position, orientation or pixel spacing", notable=True)


def flag_missing_planes(found: Inventory) -> None:
    """Ask for a review if what was left out would have been the stack's next slice, or the only long-axis views."""
    stack = found.stack
    if not found.maybe_needed or not stack:
        return
    normal = stack[0].normal
    lost = [item for item, affine in found.maybe_needed if views.contains_axis(geometry.plane_normal(affine), normal)]
    flag_if_no_view_is_left(found, [item for item in lost if item.notable])
    heights = np.unique(np.round([plane.height(normal) for plane in stack]))
    if len(heights) < 2:
        return
    gap = np.quantile(np.diff(heights), 0.5, method="lower")
    slices = [
        (item, height := affine[:3, 3] @ normal, np.abs(heights - height).min() / gap)
        for item, affine in found.maybe_needed
        if geometry.are_nearly_parallel(affine, stack[0].affine)
    ]
    # A second acquisition that reaches further than the first takes nothing from it.
    repeating = {item.reason for item, _, distance in slices if distance < _NEXT_SLICE[0]}
    for item, height, distance in slices:
        belongs = heights[0] < height < heights[-1] or (item.notable and item.reason not in repeating)
        if belongs and _NEXT_SLICE[0] < distance < _NEXT_SLICE[1]:
            reason = f"the stack lacks a slice where {item.source} lies, which --keep would use"
            found.notices.append(Notice("review", "missing_slice", reason))


def flag_if_no_view_is_left(found: Inventory, lost: Sequence[Plane | LeftOut]) -> None:
    if lost and not found.long_axes:
        reason = f"every long-axis view was left out ({some_sources(lost)}), so the stack is corrected alone"
        found.notices.append(Notice("review", "views_left_out", reason))
