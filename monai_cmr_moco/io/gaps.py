"""Whether a study can do without what was left out of it."""

from typing import Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.io import views
from monai_cmr_moco.io.candidate import Findings

_PARALLEL: Final = np.cos(np.radians(views.SAME_VIEW_DEGREES))
_NEXT_SLICE: Final = (0.75, 1.25)  # In gaps of the stack.


def settle_unplaced(found: Findings, only_view: View | None) -> None:
    """Leave out the cines that have no position, or raise if one may be a slice or a view that is needed."""
    stack = [plane for plane in found.planes if plane.view == "sa"]
    lacking = set([only_view] if only_view else VIEWS) - {plane.view for plane in found.planes}
    for cine in found.unplaced:
        if stack and cine.normal is not None:
            cosine = abs(cine.normal @ stack[0].normal)
            is_needed = cosine > _PARALLEL or (lacking and cosine < np.sin(np.radians(views.MOST_TILT_DEGREES)))
        else:
            is_needed = lacking or any(plane.shape == cine.shape for plane in stack)
        if is_needed:
            raise cine.error
        found.leave_out(cine.source, "no usable position, orientation or pixel spacing", notable=True)


def doubt_lost_slices(found: Findings) -> None:
    """Doubt a stack in which something that was left out would have been the next slice."""
    stack = [plane for plane in found.planes if plane.view == "sa"]
    if not found.spare or not stack:
        return
    normal = stack[0].normal
    heights = np.unique(np.round([plane.height(normal) for plane in stack]))
    if len(heights) < 2:
        return
    gap = np.quantile(np.diff(heights), 0.5, method="lower")
    slices = [
        (item, height := affine[:3, 3] @ normal, np.abs(heights - height).min() / gap)
        for item, affine in found.spare
        if abs(geometry.plane_normal(affine) @ normal) > _PARALLEL
    ]
    # A second acquisition that reaches further than the first takes nothing from it.
    repeating = {item.reason for item, _, distance in slices if distance < _NEXT_SLICE[0]}
    for item, height, distance in slices:
        belongs = heights[0] < height < heights[-1] or (item.notable and item.reason not in repeating)
        if belongs and _NEXT_SLICE[0] < distance < _NEXT_SLICE[1]:
            reason = f"the stack lacks a slice where {item.source} lies, which --keep would use"
            found.notices.append(Notice("review", "missing_slice", reason))
