"""Planes of the exam that are no views of the left ventricle."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import PARALLEL_DEGREES, SAME_PLANE_MM, Floats
from monai_cmr_moco.core.labels import is_left_ventricle
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.selection import views
from monai_cmr_moco.selection.cavity import Cavity
from monai_cmr_moco.selection.inventory import Inventory
from monai_cmr_moco.selection.missing import flag_if_no_view_is_left

if TYPE_CHECKING:
    from monai_cmr_moco.core.section import Section

# Offsets from the ventricle's axis in radii of its cavity. Between them, a plane's own labels decide.
_THROUGH_THE_AXIS: Final = 0.5
_PAST_THE_CAVITY: Final = 1.25


def drop_stills(found: Inventory) -> None:
    """Beside cines of several views, a single image is a localiser or the like, unless it is of the only stack."""
    cines = [plane for plane in found.planes if plane.cine and plane.frame_count > 1]
    if len(views.parallel_groups(cines)) > 1:
        for plane in found.planes if any(cine.view == "sa" for cine in cines) else found.long_axes:
            if plane.cine and plane.frame_count == 1 and not plane.acquisition.view_is_given:
                found.drop([plane], "not a cine", notable=plane.acquisition.hint not in (None, "sa"))


def drop_oblique_planes(found: Inventory) -> None:
    """A plane outside the stack must lie along the ventricle's long axis."""
    axis = views.likely_axis(found.planes)
    unnamed = [plane for plane in found.long_axes if not plane.acquisition.view_is_given]
    oblique = [plane for plane in unnamed if not views.contains_axis(plane.normal, axis)]
    dropped = found.drop(oblique, "neither in the short-axis stack nor along the ventricle's long axis")
    flag_if_no_view_is_left(found, [plane for plane in dropped if plane.acquisition.hint not in (None, "sa")])


def drop_right_heart_views(found: Inventory, sections: Mapping[Plane, "Section"], cavity: Cavity, axis: Floats) -> None:
    """A long-axis plane must pass through the cavity. A long-axis stack's outer slices count with its centre."""

    def is_central(plane: Plane) -> bool:
        is_in_reach = cavity.offset(plane) < _PAST_THE_CAVITY or plane.labels is not None
        return cavity.offset(plane) < _THROUGH_THE_AXIS or (is_in_reach and cavity.is_shown_by(sections[plane], axis))

    beside = []
    for group in views.parallel_groups(found.long_axes, PARALLEL_DEGREES):
        central = {plane.acquisition.series for plane in group if plane.acquisition.view_is_given or is_central(plane)}
        outer = [plane for plane in group if plane.acquisition.series not in central]
        beside += [plane for plane in outer if not central or cavity.offset(plane) >= _PAST_THE_CAVITY]
    dropped = found.drop(beside, "a right-heart view, or another beside the left ventricle")
    flag_if_no_view_is_left(found, dropped)


def drop_slices_beside_the_stack(found: Inventory, sections: Mapping[Plane, "Section"]) -> None:
    """A slice without a ventricle must continue the stack if that is even; one through the aortic valve does not."""
    stack = [plane for plane in found.stack if plane.cine and not plane.acquisition.is_settled]
    showing = [
        plane for plane in stack if is_left_ventricle(sections[plane].labels).any() or plane.acquisition.index_is_given
    ]
    if len(showing) < 3:
        return
    normal = showing[0].normal
    heights = np.sort([plane.height(normal) for plane in showing])
    gap = float(np.median(np.diff(heights)))
    if gap < SAME_PLANE_MM or np.ptp(np.diff(heights)) > SAME_PLANE_MM / 2:
        return
    others = [plane for plane in stack if plane not in showing]
    parallel = [plane for plane in others if geometry.are_parallel(plane.affine, showing[0].affine)]
    for height, step in ((heights[0], -gap), (heights[-1], gap)):
        while following := [p for p in parallel if abs(p.height(normal) - height - step) < SAME_PLANE_MM / 2]:
            others.remove(following[0])
            height = following[0].height(normal)
    found.drop(others, "off the stack's grid, and no ventricle was found in it", notable=True)
