"""Signs that a correction should not be trusted."""

from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import masked_mean
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import ENDOCARDIUM, EPICARDIUM, Contours
from monai_cmr_moco.alignment.crossings import Crossings, find_crossings
from monai_cmr_moco.core.notice import Notice

# The gaps in mm that a sound plane stays under. A slice has few crossings, so its median is the less certain.
VIEW_MEDIAN_GAP_MM: Final = 1.9
VIEW_MEAN_GAP_MM: Final = 2.8
SLICE_MEDIAN_GAP_MM: Final = 3.5
VALVE_GAP_MM: Final = 10.0
# A view that had to move this many times as far as most planes may be a stranger's, so it must fit more closely.
FAR_OUT: Final = 3.0
USUAL_SHIFT_MM: Final = 2.0
FAR_VIEW_MEAN_GAP_MM: Final = 1.4
# This far through its plane, it cuts only the ventricle's side, and its shift tends to fall short.
FAR_VIEW_THROUGH_MM: Final = 12.0
# A view's walls should meet at least this share of the other planes' walls that reach it.
LEAST_MET: Final = 0.5
# The wall is this much thicker on one side of the crossings when it has contracted there.
THICKENING_MM: Final = 2.0
# As a share of the ventricle's outer radius: for any one view, and for the mean of several.
VIEW_OFF_AXIS: Final = 0.5
VIEWS_OFF_AXIS: Final = 0.36
LEAST_BASE_TO_APEX: Final = 0.9
LARGEST_BREATH_MM: Final = 28.0
LONGEST_UNCHECKED_MM: Final = 6.0
LARGEST_ERROR_MM: Final = 2.6
# Shifts in whole pixels and within the plane leave wider gaps in a sound study.
COARSE_METHOD_ALLOWANCE: Final = 1.5


def review(
    batch: PlaneBatch,
    contours: Contours,
    aligned: Tensor,
    shifts: Tensor,
    covariances: Tensor | None,
    in_plane_only: bool,
) -> list[tuple[Notice, ...]]:
    """The concerns about each study, whose ``aligned`` (S, P) planes have moved by ``shifts`` (S, P, 3)."""
    allowance = COARSE_METHOD_ALLOWANCE if in_plane_only else 1.0
    crossings = find_crossings(batch, contours, shifts)
    substantial = batch.has_cavity & aligned
    apart = _walls_apart(batch, crossings, allowance) & substantial
    far_views = _far_out(shifts, substantial) & batch.long_axis
    apart |= far_views & (crossings.mean_gaps > FAR_VIEW_MEAN_GAP_MM * allowance)
    contracted = apart & _contracted(crossings)
    apart |= _valves_apart(contours, shifts, allowance) | (batch.long_axis & aligned & _unmet(batch, crossings))
    through = (shifts * batch.normals).sum(-1).abs()
    findings = {
        ("different_phases", "the planes seem to show different phases of the heartbeat"): contracted,
        ("views_disagree", "the views disagree on the ventricle"): apart & ~contracted,
        ("view_off_axis", "a view misses the ventricle's middle, or the phases differ"): _off_axis(
            batch, contours, shifts, substantial
        ),
        ("stack_reversed", "the stack narrows toward the base, as if its slices were reversed"): _reversed(
            batch, contours
        ),
        ("no_crossing", "a plane crosses no other at the ventricle"): batch.has_cavity & ~batch.crossing.any(-1),
        ("view_far_out", "a view lies too far beside the others to be placed well"): far_views
        & (through > FAR_VIEW_THROUGH_MM),
        ("shift_too_large", "a shift is too large for breathing"): (shifts.norm(dim=-1) > LARGEST_BREATH_MM)
        & substantial,
    }
    if covariances is None:
        strayed = (shifts.norm(dim=-1) > LONGEST_UNCHECKED_MM) & crossings.mean_gaps.isnan()
        findings["plane_strayed", "a plane has moved to where it meets no other"] = strayed & substantial
    else:
        across = (batch.normals[..., None, :] @ covariances @ batch.normals[..., None])[..., 0, 0]
        within = covariances.diagonal(dim1=-2, dim2=-1).sum(-1) - across
        findings["slices_change_order", "slices change order"] = _overtaking(
            batch, contours, shifts, across, substantial
        )
        findings["position_uncertain", "a plane's position is uncertain"] = (within > LARGEST_ERROR_MM**2) & substantial
    return [
        tuple(
            Notice("review", code, reason, tuple(position for position, found in enumerate(planes) if found))
            for (code, reason), planes in zip(findings, study, strict=True)
            if any(planes)
        )
        for study in torch.stack(list(findings.values()), 1).tolist()
    ]


def _walls_apart(batch: PlaneBatch, crossings: Crossings, allowance: float) -> Tensor:
    gaps = crossings.by_plane.flatten(2).abs()
    median, mean = gaps.nanmedian(-1).values / allowance, crossings.mean_gaps / allowance
    views = batch.long_axis & ((median > VIEW_MEDIAN_GAP_MM) | (mean > VIEW_MEAN_GAP_MM))
    return views | (batch.short_axis & (median > SLICE_MEDIAN_GAP_MM) & (gaps.isfinite().sum(-1) >= 4))


def _far_out(shifts: Tensor, planes: Tensor) -> Tensor:
    """Which of the ``planes`` have moved much further than is usual among them."""
    lengths = shifts.norm(dim=-1).masked_fill(~planes, torch.nan)
    return lengths > FAR_OUT * lengths.nanmedian(-1, keepdim=True).values.clamp(min=USUAL_SHIFT_MM)


def _contracted(crossings: Crossings) -> Tensor:
    """Whether a plane's wall is thicker and its cavity smaller than the others show them, or the reverse."""
    gaps = crossings.by_plane
    cavity = gaps[..., ENDOCARDIUM].nanmedian(-1).values
    wall = (gaps[..., EPICARDIUM] - gaps[..., ENDOCARDIUM]).nanmedian(-1).values
    return -cavity.sign() * wall > THICKENING_MM


def _unmet(batch: PlaneBatch, crossings: Crossings) -> Tensor:
    """Whether a plane's endocardium misses most of the slices' that cross it, or meets none at all."""
    slices = batch.short_axis[:, None, :, None, None]
    offered, met = (
        (ends[..., ENDOCARDIUM, :] & slices).sum((1, 2, 4)) for ends in (crossings.found, crossings.matched)
    )
    return met <= LEAST_MET * offered


def _valves_apart(contours: Contours, shifts: Tensor, allowance: float) -> Tensor:
    """Whether a view's valves lie far from the other views', so that they differ on the ventricle's length."""
    on_valve = contours.on_valve[..., EPICARDIUM, :]
    valves = masked_mean(contours.points[..., EPICARDIUM, :, :], on_valve)[..., 0, :] + shifts[:, None]
    heights = (valves @ contours.long_axis[:, None, :, None]).masked_fill(~on_valve.any(-1, keepdim=True), torch.nan)
    differences = (heights - heights.mT).nanmean(1).abs()
    others = ~torch.eye(shifts.shape[1], dtype=torch.bool, device=shifts.device) & differences.isfinite()
    return others.any(-1) & ((differences > VALVE_GAP_MM * allowance) | ~others).all(-1)


def _off_axis(batch: PlaneBatch, contours: Contours, shifts: Tensor, planes: Tensor) -> Tensor:
    """The views that end up far from the axis, which is also how the cut of a contracted ventricle is made to fit.

    Of several planes of one view, only the nearest to the axis is meant to pass through it.
    """
    slices = batch.short_axis & contours.closed[:, 0]
    centre, radius = (
        masked_mean(contours.centroids[:, 0] + shifts, slices),
        masked_mean(contours.radii[:, :1].mT, slices),
    )
    offsets = ((batch.origins + shifts - centre) * batch.normals).sum(-1).abs() / radius[..., 0]
    views = batch.long_axis & planes
    offsets = torch.where(views[:, None] & ~batch.oblique, offsets[:, None], torch.inf).amin(-1).nan_to_num(0, 0)
    together = (masked_mean(offsets[..., None], views)[..., 0] > VIEWS_OFF_AXIS) & (views.sum(1, keepdim=True) > 1)
    return views & (together | (offsets > VIEW_OFF_AXIS))


def _reversed(batch: PlaneBatch, contours: Contours) -> Tensor:
    """All slices, if those toward the long-axis views' valves are much narrower than those toward their apex."""
    radii, slices = contours.radii[:, 0, :, None], batch.short_axis & contours.closed[:, 0]
    heights = contours.centroids[:, 0] @ contours.long_axis[..., None]
    basal = (heights > masked_mean(heights, slices))[..., 0]
    ratio = masked_mean(radii, slices & basal) / masked_mean(radii, slices & ~basal)
    can_tell = (slices.sum(1) >= 4) & contours.is_open
    return slices & (ratio[..., 0] < LEAST_BASE_TO_APEX) & can_tell[:, None]


def _overtaking(batch: PlaneBatch, contours: Contours, shifts: Tensor, variances: Tensor, planes: Tensor) -> Tensor:
    """The slices that pass another by more than three standard errors along the normal."""
    before = contours.centroids[:, 0] @ contours.long_axis[..., None]
    after = before + shifts @ contours.long_axis[..., None]
    doubt = 3 * (variances[..., None] + variances[:, None]).sqrt()
    slices = batch.short_axis & planes
    passed = (before > before.mT + 1) & (after < after.mT - doubt) & slices[..., None] & slices[:, None]
    return passed.any(1) | passed.any(2)
