"""The signs that a correction should not be trusted, as one list of rules. Each gives the planes (S, P) it concerns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from monai_cmr_moco.alignment.algebra import cholesky, identity_like, masked_mean, nan_median, shares
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import ENDOCARDIUM, EPICARDIUM, Contours
from monai_cmr_moco.alignment.evidence import Evidence
from monai_cmr_moco.core.notice import Notice, Severity


@dataclass(frozen=True)
class ReviewLimits:
    """What a sound study stays within. The heart's lengths are an adult's, and scale with it; a breath's do not."""

    view_median_gap_mm: float = 1.75  # between a view's contours and the other planes'
    view_mean_gap_mm: float = 2.5  # the same, for a label that is wrong in one part only
    slice_median_gap_mm: float = 3.2  # a slice has few crossings, so its median is the less certain
    far_mean_gap_mm: float = 1.4  # a view that had to move far may be a stranger's, so it must fit closely
    valve_gap_mm: float = 10.0  # between the views' valves, along the axis
    least_met: float = 0.5  # the share of the slices that reach a view, whose cavity its own must meet
    thickening_mm: float = 2.0  # a wall is this much thicker where it has contracted
    least_beside_neighbours: float = 0.75  # a slice's radius, as a share of the narrower of the two beside it
    lost_share: float = 0.25  # of the slices that cut the ventricle; the surfaces bridge fewer
    least_elongation: float = 0.8  # a stack's labelled length over its width; even a dilated ventricle has more
    unsure_ends_mm: float = 8.0  # within a slice's thickness of the valves or the apex, a label may be absent
    view_off_axis: float = 0.5  # as a share of the outer radius; further out, a view cuts only the ventricle's side
    views_off_axis: float = 0.36  # the same for the mean of several, which is how another phase is made to fit
    least_base_to_apex: float = 0.9  # the radius of the stack's basal half, over that of its apical half
    far_breaths: float = 3.0  # a plane has moved far if it moved this many times as far as most
    far_through_mm: float = 12.0  # a view's shift through its plane tends to fall short beyond this
    largest_breath_mm: float = 28.0  # a full breath moves the heart by less
    longest_unchecked_mm: float = 8.0  # for a shift that no crossing contour bears out
    largest_error_mm: float = 2.6  # the expected error within a plane
    parting_share: float = 0.5  # of the gap between two slices, by which the stack opens where one is missing,
    parting_errors: float = 1.9  # and in standard errors of what the study's breathing explains
    passing_errors: float = 3.0  # in standard errors, by which one slice passes another


LIMITS: Final = ReviewLimits()


class Signs(Evidence):
    """With the tests that several rules share."""

    @cached_property
    def through_ventricle(self) -> Tensor:
        """The slices between others with a ventricle or in the views' cavity; or all, if it seems cut short."""
        levels, margin = self.levels, LIMITS.unsure_ends_mm * self.scale
        low = levels.where(self.slices, torch.inf).amin(1, keepdim=True).fmin(self.apex + margin)
        high = levels.where(self.slices, -torch.inf).amax(1, keepdim=True)
        high = high.fmax(nan_median(self.valves, 1, keepdim=True) - margin)
        cut_short = self.batch.stack_alone[:, None] & (self.elongation < LIMITS.least_elongation)
        return self.batch.short_axis & (((levels >= low) & (levels <= high)) | cut_short)

    @cached_property
    def far_out(self) -> Tensor:
        return self.aligned & (self.lengths > LIMITS.far_breaths * self.breath)

    @cached_property
    def contours_apart(self) -> Tensor:
        views = (self.median_gaps > LIMITS.view_median_gap_mm) | (self.mean_gaps > LIMITS.view_mean_gap_mm)
        views |= self.far_out & (self.mean_gaps > LIMITS.far_mean_gap_mm)
        slices = (self.median_gaps > LIMITS.slice_median_gap_mm) & (self.gap_counts >= 4)
        return views.where(self.batch.long_axis, slices) & self.batch.has_cavity

    @cached_property
    def imprecise(self) -> Tensor:
        """A stack alone leaves a drift uncertain by its nature."""
        return self.aligned & (self.variances[0] > LIMITS.largest_error_mm**2) & ~self.batch.stack_alone[:, None]


def _stack_only(study: Signs) -> Tensor:
    return study.batch.stack_alone[:, None] & study.aligned


def _lost_views(study: Signs) -> Tensor:
    return study.batch.long_axis & ~study.views & ~study.outer


def _unlabelled_slices(study: Signs) -> Tensor:
    return study.through_ventricle & ~study.batch.has_ventricle


def _lost_stack(study: Signs) -> Tensor:
    expected = study.through_ventricle
    lost = expected & ~study.aligned
    return lost & (lost.sum(1, keepdim=True) > LIMITS.lost_share * expected.sum(1, keepdim=True).double())


def _set_aside(study: Signs) -> Tensor:
    """Outside the ventricle, only myocardium that the views contradict counts: not the aortic root, nor a bare blob."""
    batch = study.batch
    apical = study.levels < masked_mean(study.levels[..., None], study.slices)[..., 0]
    contradicted = batch.short_axis & apical & batch.has_myocardium & ~batch.stack_alone[:, None]
    return (study.through_ventricle | contradicted) & batch.has_ventricle & ~study.aligned


def _pinched(study: Signs) -> Tensor:
    """The slices that are much narrower than the nearest on both sides."""
    radii, rises = study.contours.radii[:, 0], study.levels[:, None] - study.levels[..., None]
    distances = torch.stack([rises, -rises])
    distances, nearest = distances.where(study.slices[:, None] & (distances > 1), torch.inf).min(-1)
    neighbours = (radii.expand_as(nearest).gather(-1, nearest) * distances.isfinite()).amin(0)
    return study.batch.short_axis & study.aligned & (radii < LIMITS.least_beside_neighbours * neighbours)


def _at_odds(study: Signs) -> Tensor:
    return _set_aside(study) | _pinched(study)


def _different_phases(study: Signs) -> Tensor:
    """Contours apart, with a thicker wall around a smaller cavity on one side."""
    inner, outer = study.gaps[..., ENDOCARDIUM], study.gaps[..., EPICARDIUM]
    cavity, wall = nan_median(torch.stack([inner, outer - inner]), -1)
    return study.contours_apart & ~study.at_edge & (-cavity.sign() * wall > LIMITS.thickening_mm)


def _views_disagree(study: Signs) -> Tensor:
    """Contours apart, valves apart, or a cavity that misses most of the slices' that cross it."""
    differences = (study.valves[..., None] - study.valves[:, None]).abs() / study.tolerance[..., None]
    others = differences.isfinite().sum(-1) - 1
    valves_apart = (others > 0) & ((differences > LIMITS.valve_gap_mm).sum(-1) == others)
    slices, crossings = study.batch.short_axis[:, None, :, None, None], study.crossings
    offered = (crossings.found[..., ENDOCARDIUM, :] & slices).sum((1, 2, 4))
    met = (crossings.matched[..., ENDOCARDIUM, :] & slices).sum((1, 2, 4))
    unmet = study.views & (met <= LIMITS.least_met * offered.double())
    return (study.contours_apart & ~study.at_edge) | valves_apart | unmet


def _off_axis(study: Signs) -> Tensor:
    """Of parallel long-axis planes, only the nearest to the axis is meant to pass through it."""
    alike = study.views[:, None] & ~study.batch.oblique
    offsets = study.off_axis[:, None].where(alike, torch.inf).amin(-1).nan_to_num(0, 0)
    together = masked_mean(offsets[..., None], study.views)[..., 0] > LIMITS.views_off_axis
    return study.views & ((together & (study.views.sum(1, keepdim=True) > 1)) | (offsets > LIMITS.view_off_axis))


def _reversed(study: Signs) -> Tensor:
    radii, rings = study.contours.radii[:, 0, :, None], study.rings
    basal = study.levels > masked_mean(study.levels[..., None], rings)[..., 0]
    ratio = masked_mean(radii, rings & basal) / masked_mean(radii, rings & ~basal)
    can_tell = (rings.sum(1) >= 4) & study.contours.is_open
    return rings & (ratio[..., 0] < LIMITS.least_base_to_apex) & can_tell[:, None]


def _no_crossing(study: Signs) -> Tensor:
    batch = study.batch
    alone = batch.long_axis.where(batch.stack_alone[:, None], ~batch.crossing.any(-1))
    return alone & batch.has_cavity & ~study.outer


def _parting(study: Signs) -> Tensor:
    """The slices at which the stack opened along its axis, by more than its breathing explains.

    A breath moves a slice within its plane too, and in proportion. A gap that was closed does not.
    """
    slices, beyond = study.slices, study.levels[:, None] - study.levels[..., None]
    basal, apical = slices[:, None] & (beyond > 1), slices[:, None] & (beyond <= 1)
    opening = ((shares(basal) - shares(apical))[:, :, 0] @ study.rises[..., None])[..., 0]
    gap, above = beyond.where(basal, torch.inf).min(-1)

    # Generalised least squares for a step in the rises, beside a common rise and any such proportion of about 1.
    sideways = study.shifts - study.rises[..., None] * study.contours.long_axis[:, None]
    causes = pad(sideways, (0, 1), value=100) * slices[..., None]
    in_plane = masked_mean((study.lengths.square() - study.through.square())[..., None], slices | study.views)
    scatter = (in_plane.clamp(min=1) / 2 + 1) * identity_like(causes, slices.shape[1])
    steps_and_rises = torch.cat([basal.mT, (study.rises * slices)[..., None]], -1)
    whitened = torch.linalg.solve_triangular(cholesky(causes @ causes.mT + scatter), steps_and_rises, upper=False)
    errors = (whitened[..., -1:].mT @ normalize(whitened[..., :-1], dim=1))[:, 0]
    surest, below = errors.where(slices & (opening > LIMITS.parting_share * gap), 0).max(1, keepdim=True)
    pair = torch.cat([below, above.gather(1, below)], 1)
    return torch.zeros_like(slices).scatter(1, pair, (surest > LIMITS.parting_errors).expand_as(pair))


def _passing(study: Signs) -> Tensor:
    before, after, variances = study.levels[..., None], (study.levels + study.rises)[..., None], study.variances[1]
    margin = LIMITS.passing_errors * (variances[..., None] + variances[:, None]).sqrt()
    passed = (before > before.mT + 1) & (after < after.mT - margin) & study.slices[..., None] & study.slices[:, None]
    return passed.any(1) | passed.any(2)


def _view_far_out(study: Signs) -> Tensor:
    return study.views & study.far_out & (study.through > LIMITS.far_through_mm * study.scale)


def _too_large(study: Signs) -> Tensor:
    return study.lengths > LIMITS.largest_breath_mm


def _strayed(study: Signs) -> Tensor:
    """Contours do not bear out a lone slice's move along the axis: a label of the wrong size slides until it fits."""
    confirmed = study.mean_gaps < LIMITS.slice_median_gap_mm
    unchecked = study.far_out & (study.lengths > LIMITS.longest_unchecked_mm) & ~confirmed
    far = torch.maximum(LIMITS.far_breaths * study.breath, LIMITS.longest_unchecked_mm * study.scale)
    slid = study.slices & (study.through > far)
    return (unchecked | (slid & (slid.sum(1, keepdim=True) == 1))) & ~study.batch.stack_alone[:, None]


def _uncertain(study: Signs) -> Tensor:
    return study.imprecise & study.substantial


def _poor_edge_planes(study: Signs) -> Tensor:
    return (study.contours_apart & study.at_edge) | (study.imprecise & study.batch.has_cavity & ~study.substantial)


class Rule(NamedTuple):
    """A notice, and the test for it. It names no plane that one of the codes in ``unless`` names already."""

    severity: Severity
    code: str
    reason: str
    test: Callable[[Signs], Tensor]
    unless: tuple[str, ...] = ()
    names_planes: bool = True

    def notice(self, concerned: list[bool]) -> Notice:
        planes = tuple(position for position, found in enumerate(concerned) if found and self.names_planes)
        return Notice(self.severity, self.code, self.reason, planes)


RULES: Final = (
    Rule("review", "no_crossing", "a plane crosses no other at the ventricle", _no_crossing),
    Rule("review", "view_lost", "no usable ventricle was found in a long-axis view", _lost_views, ("no_crossing",)),
    Rule("review", "stack_lost", "no ventricle was found in much of the stack where there should be one", _lost_stack),
    Rule("review", "label_at_odds", "a label does not fit the other planes' ventricle", _at_odds, ("no_crossing",)),
    Rule("review", "closed_gap", "the stack had to be opened up, so a slice may be missing from it", _parting),
    Rule("review", "stack_reversed", "the stack narrows toward the base, as if its slices were reversed", _reversed),
    Rule("review", "slices_change_order", "slices change order", _passing),
    Rule("review", "different_phases", "the planes seem to show different phases of the heartbeat", _different_phases),
    Rule("review", "views_disagree", "the views disagree on the ventricle", _views_disagree, ("different_phases",)),
    Rule("review", "view_off_axis", "a view misses the ventricle's centre, or the phases differ", _off_axis),
    Rule("review", "view_far_out", "a view lies too far beside the others to be placed well", _view_far_out),
    Rule("review", "shift_too_large", "a shift is too large for breathing", _too_large),
    Rule("review", "plane_strayed", "a plane has moved far, to where no other bears it out", _strayed),
    Rule("review", "position_uncertain", "a plane's position is uncertain", _uncertain),
    Rule(
        "note",
        "slice_lost",
        "no ventricle was found in a slice, which stayed in place",
        _unlabelled_slices,
        ("stack_lost",),
    ),
    Rule("note", "edge_plane_poor", "a plane through the ventricle's edge fits poorly", _poor_edge_planes),
    Rule("note", "stack_only", "only the short-axis stack was used", _stack_only, names_planes=False),
)


def review(
    batch: PlaneBatch,
    contours: Contours,
    aligned: Tensor,
    shifts: Tensor,
    covariances: Tensor | None,
    in_plane_only: bool,
) -> list[tuple[Notice, ...]]:
    """The notices of each study, whose ``aligned`` (S, P) planes have moved by ``shifts`` (S, P, 3)."""
    signs = Signs(batch, contours, aligned, shifts, covariances, in_plane_only)
    found: dict[str, Tensor] = {}
    for rule in RULES:
        found[rule.code] = rule.test(signs)
        for code in rule.unless:
            found[rule.code] &= ~found[code]
    return [
        tuple(rule.notice(planes) for rule, planes in zip(RULES, study, strict=True) if any(planes))
        for study in torch.stack(list(found.values()), 1).tolist()
    ]
