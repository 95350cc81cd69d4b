"""Which way the heart lies, from its labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE

if TYPE_CHECKING:  # reading a study needs no torch
    from torch import Tensor

    from monai_cmr_moco.core.section import Section

Values = TypeVar("Values", Floats, "Tensor")

USUAL_AXIS: Final = geometry.unit([-0.6, 0.55, -0.55])
"""From the base to the apex in most patients: to the left, the front and the feet."""

SMALLEST_REGION_MM2: Final = 50
"""The centroid of a smaller region says nothing."""

_CLEAR_LEAD_MM: Final = 2


def region(section: "Section", label: int = BLOOD_POOL) -> tuple[Floats, float]:
    """The positions (pixels, 3) of a label in the section's first frame, and its area in mm²."""
    affine, labels = section.affine.cpu().numpy(), section.labels[0].cpu().numpy()
    pixels = np.column_stack(np.divmod(np.flatnonzero(labels == label), labels.shape[1]))
    return geometry.pixel_to_world(affine, pixels), float(len(pixels) * geometry.pixel_spacing(affine).prod())


def apex_evidence(along_usual: Values, heights: Values, areas: Values) -> Values:
    """Positive (...) if a stack's apex lies toward its greater ``heights`` (..., N). It takes arrays or tensors.

    The taper of the slices' ``areas`` counts up to twice as much as the cosine ``along_usual`` between that direction
    and ``USUAL_AXIS``. It is a correlation, weighted by the areas: a sliver of the base's rim is as small as the apex.
    """
    weights = areas / (areas.sum(-1)[..., None] + 1e-9)
    up, wider = (values - (weights * values).sum(-1)[..., None] for values in (heights, areas))
    spread = ((weights * up**2).sum(-1) * (weights * wider**2).sum(-1) + 1e-9) ** 0.5
    return along_usual / 2 - (weights * up * wider).sum(-1) / spread


def towards_apex(direction: Floats, heights: ArrayLike = (), areas: ArrayLike = (), leads: ArrayLike = ()) -> Floats:
    """``direction`` (3,) or its opposite: whichever points from the base to the apex.

    Long-axis views decide if they are clear; otherwise the stack's taper, weighed against the usual axis.

    Args:
        direction: A unit vector along the ventricle, such as the stack's normal.
        heights: Where the short-axis slices that show the ventricle lie along ``direction``, in mm.
        areas: Of their blood pool and myocardium together. In systole, the cavity alone can be widest near the apex.
        leads: For each long-axis view, how far the myocardium's centroid lies beyond the cavity's along
            ``direction``, in mm. It closes the apex and leaves the base open, so it leads towards the apex.

    Examples:
        >>> towards_apex(np.array([0.0, 0.0, 1.0]), heights=[0, 10, 20, 30], areas=[1900, 1700, 1200, 400])
        array([0., 0., 1.])
    """
    heights, areas, leads = (np.asarray(values, dtype=float) for values in (heights, areas, leads))
    shows_taper = len(heights) > 3 and np.ptp(heights) > geometry.SAME_PLANE_MM
    evidence = float(apex_evidence(direction @ USUAL_AXIS, heights, areas * shows_taper))
    if len(leads) and abs(lead := float(np.median(leads))) > _CLEAR_LEAD_MM:
        evidence = lead
    return direction if evidence >= 0 else -direction


def long_axis(sections: Sequence["Section"]) -> Floats:
    """The normal (3,) of the short-axis stack that points from the base to the apex. The study must have a stack."""
    stack = [section for section in sections if section.view == "sa"]
    normal = geometry.plane_normal(stack[len(stack) // 2].affine.cpu().numpy())
    heights, areas, leads = [], [], []
    for section in sections:
        (pool, pool_area), (myocardium, myocardium_area) = region(section), region(section, MYOCARDIUM)
        if section.view == "sa" and pool_area + myocardium_area > SMALLEST_REGION_MM2:
            heights.append(np.vstack([pool, myocardium])[0] @ normal)
            areas.append(pool_area + myocardium_area)
        elif min(pool_area, myocardium_area) > SMALLEST_REGION_MM2:
            leads.append((myocardium.mean(axis=0) - pool.mean(axis=0)) @ normal)
    return towards_apex(normal, heights, areas, leads)


def septum_direction(sections: Sequence["Section"]) -> Floats | None:
    """The unit vector (3,) within the stack's planes from the left ventricle to the right, if the labels show both."""
    total = np.zeros(3)
    for section in sections:
        if section.view == "sa":
            (left, left_area), (right, right_area) = region(section), region(section, RIGHT_VENTRICLE)
            if min(left_area, right_area) > SMALLEST_REGION_MM2:
                total += right_area * geometry.unit(right.mean(axis=0) - left.mean(axis=0))
    return geometry.unit(total) if total.any() else None
