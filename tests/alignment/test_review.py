"""Each rule is tried on a still study with exact labels and given shifts, so that no aligner hides or causes a sign."""

from dataclasses import dataclass, field, fields, replace

import numpy as np
import pytest
import torch

from monai_cmr_moco.alignment import align, align_studies, evidence, review
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import find_contours
from monai_cmr_moco.simulation import DISEASES
from monai_cmr_moco.simulation.subject import Acquisition
from tests.alignment.cases import distances_from, middle, normal, study, with_ball, with_plane

# The slices run from the base to the apex; 1 to 8 cut the cavity.
TWO, THREE, FOUR = VIEWS = (10, 11, 12)


def still(frame=0, **options):
    return study(3, motion_mm=0, frames=5, **options).sections((frame,))


AXIS = normal(still()[0])  # toward the apex
ALONG_FOUR = torch.nn.functional.normalize(torch.linalg.cross(AXIS, normal(still()[FOUR])), dim=0)


@dataclass
class Case:
    """Planes at their corrected positions, with the shifts that took them there."""

    sections: list = field(default_factory=still)
    shifts: dict = field(default_factory=dict)
    errors_mm: dict = field(default_factory=dict)
    set_aside: tuple = ()
    in_plane_only: bool = False

    def notices(self):
        shifts = torch.stack([self.shifts.get(p, 0 * AXIS) for p in range(len(self.sections))])
        errors = torch.tensor([self.errors_mm.get(p, 0.5) for p in range(len(self.sections))]).double()
        batch = PlaneBatch.of([[section.shifted(-shift) for section, shift in zip(self.sections, shifts, strict=True)]])
        aligned = batch.has_ventricle & batch.short_axis if batch.stack_alone else batch.crossing.any(-1)
        aligned[0, list(self.set_aside)] = False
        contours = find_contours(batch).thinned(32).of_planes(aligned)
        covariances = torch.diag_embed(errors.square()[None, :, None].expand(-1, -1, 3))
        [notices] = review.review(batch, contours, aligned, shifts[None], covariances, self.in_plane_only)
        return {notice.code: notice.planes for notice in notices}


def changed(change, *planes, sections=None):
    return [change(s) if p in planes else s for p, s in enumerate(sections or still())]


def blank(*planes, sections=None):
    return changed(lambda s: replace(s, labels=0 * s.labels), *planes, sections=sections)


def moved(shift, *planes, sections=None):
    return changed(lambda s: s.shifted(shift), *planes, sections=sections)


def resized(scale, *planes, sections=None, centre=None):
    def resize(section):
        about, affine = middle(section) if centre is None else centre, section.affine.clone()
        affine[:3] *= scale
        affine[:3, 3] += (1 - scale) * about
        return replace(section, affine=affine)

    return changed(resize, *planes, sections=sections)


def relabelled(order):
    return [replace(s, labels=still()[order.get(p, p)].labels) for p, s in enumerate(still())]


def wrong_on_one_side(section):
    near = distances_from(section, middle(section) + 40 * ALONG_FOUR) < 42
    return replace(section, labels=section.labels.roll((4, 4), (1, 2)).where(near, section.labels))


def cut_short(toward, keep_mm):
    def cut(section):
        kept = distances_from(section, middle(section) - 500 * toward) < 500 + keep_mm
        return replace(section, labels=section.labels * kept)

    return cut


def cut_aside(distances):
    """With views that were acquired this far beside the axis."""
    subject, sections = study(3, motion_mm=0, frames=5).subject, still()
    for position, distance in distances.items():
        section = sections[position].shifted(distance * normal(sections[position]))
        pose = Acquisition(section.view, section.affine.numpy(), section.labels.shape[1:], np.zeros(3), np.eye(3))
        sections[position] = replace(
            section, labels=torch.from_numpy(subject.labels(np.random.default_rng(0), pose, 1, 0))
        )
    return sections


def reopened(breath_mm=0.0):
    """Slice 5 is gone, and the apical slices had closed up."""
    shifts = {p: breath_mm * (-1) ** p * ALONG_FOUR + 10 * AXIS * (p >= 5) for p in range(9)}
    return Case(still()[:5] + still()[6:], shifts)


# The code, its planes, the case, and the limits that alone decide it, each with a value that lets it pass.
FAULTS = {
    "a view is blank": ("view_lost", (TWO,), lambda: Case(blank(TWO)), {}),
    "a view is set aside": ("view_lost", (TWO,), lambda: Case(set_aside=(TWO,)), {}),
    "all views are blank": ("view_lost", VIEWS, lambda: Case(blank(*VIEWS)), {}),
    "one of parallel views is blank": (
        "view_lost",
        (13,),
        lambda: Case(still() + blank(FOUR)[FOUR:]),
        {},
    ),
    "the apical slices are blank": (
        "stack_lost",
        (5, 6, 7),
        lambda: Case(blank(5, 6, 7, 8, 9)),
        {"lost_share": 0.5, "unsure_ends_mm": 40},
    ),
    "the basal slices are blank": ("stack_lost", (2, 3), lambda: Case(blank(0, 1, 2, 3)), {}),
    "a stack alone lacks its base": (
        "stack_lost",
        (0, 1, 2, 3, 4),
        lambda: Case(blank(0, 1, 2, 3, 4)[:9]),
        {"least_elongation": 0.5},
    ),
    "one slice is blank": ("slice_lost", (4,), lambda: Case(blank(4)), {}),
    "a slice is set aside": ("label_at_odds", (4,), lambda: Case(set_aside=(4,)), {}),
    "a cap beyond the apex is set aside": ("label_at_odds", (9,), lambda: Case(set_aside=(9,)), {}),
    "a slice is pinched": ("label_at_odds", (3,), lambda: Case(resized(0.7, 3)[:10]), {"least_beside_neighbours": 0.6}),
    "a view crosses nothing": ("no_crossing", (FOUR,), lambda: Case(moved(300 * normal(still()[FOUR]), FOUR)), {}),
    "the stack opens": ("closed_gap", (4, 5), reopened, {"parting_share": 1.1, "parting_errors": 20}),
    "the stack is reversed": (
        "stack_reversed",
        None,
        lambda: Case(relabelled({p: 9 - p for p in range(10)})),
        {"least_base_to_apex": 0.3},
    ),
    "a slice passes another": (
        "slices_change_order",
        (3, 4),
        lambda: Case(shifts={3: -14 * AXIS}),
        {"passing_errors": 40},
    ),
    "a view has contracted": (
        "different_phases",
        (FOUR,),
        lambda: Case(with_plane(still(), FOUR, still(2)[FOUR])),
        {"thickening_mm": 9},
    ),
    "a view lies a little aside": (
        "views_disagree",
        (FOUR,),
        lambda: Case(moved(2.4 * ALONG_FOUR, FOUR)),
        {"view_median_gap_mm": 3},
    ),
    "a view is wrong in part": (
        "views_disagree",
        (FOUR,),
        lambda: Case(changed(wrong_on_one_side, FOUR)),
        {"view_mean_gap_mm": 5},
    ),
    "a slice is too wide": ("views_disagree", (3,), lambda: Case(resized(1.17, 3)), {"slice_median_gap_mm": 7}),
    "a far view fits loosely": (
        "views_disagree",
        (FOUR,),
        lambda: Case(moved(1.65 * ALONG_FOUR, FOUR), {FOUR: 9 * AXIS}),
        {"far_mean_gap_mm": 2, "far_breaths": 9},
    ),
    "a view ends early": (
        "views_disagree",
        (FOUR,),
        lambda: Case(changed(cut_short(-AXIS, 22), FOUR)),
        {"valve_gap_mm": 30},
    ),
    "a view lacks the apical half": (
        "views_disagree",
        (FOUR,),
        lambda: Case(changed(cut_short(AXIS, -10), FOUR)),
        {"least_met": 0.1},
    ),
    "a view is off the axis": ("view_off_axis", (FOUR,), lambda: Case(cut_aside({FOUR: 18})), {"view_off_axis": 0.9}),
    "all views are off the axis": (
        "view_off_axis",
        VIEWS,
        lambda: Case(cut_aside(dict.fromkeys(VIEWS, 12))),
        {"views_off_axis": 0.6},
    ),
    "a view moved far through its plane": (
        "view_far_out",
        (FOUR,),
        lambda: Case(shifts={FOUR: 15 * normal(still()[FOUR])}),
        {"far_through_mm": 20},
    ),
    "a shift is huge": ("shift_too_large", (4,), lambda: Case(shifts={4: 29 * ALONG_FOUR}), {"largest_breath_mm": 30}),
    "a small slice is pulled off": (
        "plane_strayed",
        (8,),
        lambda: Case(moved(19 * ALONG_FOUR, 8), {8: 19 * ALONG_FOUR}),
        {"longest_unchecked_mm": 20},
    ),
    "a slice slides along the axis until it fits": (
        "plane_strayed",
        (6,),
        lambda: Case(shifts={6: 9 * AXIS}),
        {"longest_unchecked_mm": 10},
    ),
    "a slice is uncertain": ("position_uncertain", (4,), lambda: Case(errors_mm={4: 2}), {"largest_error_mm": 3}),
    "a small slice is uncertain": ("edge_plane_poor", (8,), lambda: Case(resized(0.65, 8), errors_mm={8: 2}), {}),
    "there is no view": ("stack_only", (), lambda: Case(still()[:10]), {}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_gets_its_notice_and_only_by_its_limit(fault, monkeypatch):
    code, planes, make, decisive = FAULTS[fault]
    case, limits = make(), review.LIMITS
    assert code in (notices := case.notices())
    assert planes is None or notices[code] == planes
    for name, value in decisive.items():
        monkeypatch.setattr(review, "LIMITS", replace(limits, **{name: value}))
        assert code not in case.notices(), name


def test_every_rule_and_every_limit_has_a_fault():
    assert {code for code, *_ in FAULTS.values()} == {rule.code for rule in review.RULES}
    assert {name for *_, decisive in FAULTS.values() for name in decisive} == {f.name for f in fields(review.LIMITS)}


def small(scale, sections):
    return resized(scale, *range(13), sections=sections, centre=middle(sections[4]))


def loosened(scale, sections=None):
    return moved(2.4 * scale * ALONG_FOUR, FOUR, sections=sections)


def trabeculated(sections):
    """The views' cavities are a pixel and a half narrower than the slices' all round, as real ones are in systole."""

    def narrowed(section):
        wall = torch.nn.functional.max_pool2d((section.labels == 2).float(), (5, 3), 1, (2, 1)).bool()
        return replace(section, labels=section.labels.masked_fill(wall & (section.labels == 1), 2))

    return changed(narrowed, *VIEWS, sections=sections)


# What is sound, and the yardstick without which it would not seem so.
SOUND = {
    "a still study": (Case, {}),
    "end-systole": (lambda: Case(still(2)), {}),
    "a child": (lambda: Case(small(0.5, still())), {}),
    "a child in coarse pixels": (
        lambda: Case(moved(1.1 * ALONG_FOUR, FOUR, sections=small(0.5, still(spacing=3.6, shape=(64, 52))))),
        {"pixel_mm": 9},
    ),
    "a large heart's gaps": (lambda: Case(loosened(0.9, small(1.5, still(spacing=1.2, shape=(160, 160))))), {}),
    "trabeculae in systole": (lambda: Case(trabeculated(still(2))), {"relaxed_wall": 0.9, "most_contraction": 1}),
    "gaps after shifts in plane": (lambda: Case(loosened(1), in_plane_only=True), {"in_plane_allowance": 1}),
    "a poor apical slice": (lambda: Case(resized(0.75, 8)), {"narrow_share": 0.05}),
    "an uncertain apical slice": (lambda: Case(resized(0.65, 8), errors_mm={8: 2}), {"small_cavity_mm2": 50}),
    "fat beyond the apex, taken for a cavity": (lambda: Case(relabelled({9: 8}), errors_mm={9: 2}), {}),
    "one breath of a still study": (lambda: Case(loosened(0.7), {FOUR: 5 * AXIS}), {"least_breath_mm": 0.1}),
    "a stack that deep breaths opened": (lambda: reopened(breath_mm=12), {}),
    "apical slices that share a deeper breath": (
        lambda: Case(shifts=dict.fromkeys(range(5, 10), 8 * AXIS + 7 * ALONG_FOUR)),
        {},
    ),
    "two slices of one far deeper breath": (lambda: Case(shifts=dict.fromkeys((4, 5), 9 * AXIS + 9 * ALONG_FOUR)), {}),
    "one blank slice": (lambda: Case(blank(4)), {}),
    "a ring at the valves is set aside": (lambda: Case(set_aside=(1,)), {}),
    "blank end slices": (lambda: Case(blank(1, 9)), {}),
    "a blank outer plane of a long-axis stack": (
        lambda: Case(still() + blank(FOUR, sections=cut_aside({FOUR: 20}))[FOUR:]),
        {"outer_share": 2},
    ),
    "a poor outer plane of a long-axis stack": (
        lambda: Case(still() + loosened(2, cut_aside({FOUR: 20}))[FOUR:]),
        {"outer_share": 2},
    ),
    "a cap of a stack alone is set aside": (lambda: Case(still()[:10], set_aside=(9,)), {}),
    "a stack alone that goes on into the atria": (
        lambda: Case(moved(-50 * AXIS, *range(5), sections=blank(*range(5)))[:5] + still()[:10]),
        {},
    ),
    "a stack alone with its uncertain drift": (lambda: Case(still()[:10], errors_mm={1: 3}), {}),
}


def needs_review(case):
    return {rule.code for rule in review.RULES if rule.severity == "review"} & case.notices().keys()


@pytest.mark.parametrize("name", SOUND)
def test_what_is_sound_needs_no_review_thanks_to_its_yardstick(name, monkeypatch):
    make, decisive = SOUND[name]
    case, yardsticks = make(), evidence.YARDSTICKS
    assert not needs_review(case)
    for yardstick, value in decisive.items():
        monkeypatch.setattr(evidence, "YARDSTICKS", replace(yardsticks, **{yardstick: value}))
        assert needs_review(case), yardstick


def test_a_childs_gaps_are_judged_by_its_size():
    assert needs_review(Case(loosened(0.5, small(0.5, still())))) == {"views_disagree"}


def test_the_long_axis_views_of_another_place_need_a_review():
    correction = align(moved(150 * AXIS + 150 * ALONG_FOUR + 150 * normal(still()[FOUR]), *VIEWS))
    assert [(n.code, n.planes) for n in correction.notices] == [("no_crossing", VIEWS), ("stack_only", ())]


def sections_of(seed, frame=0, **options):
    return study(seed, label_noise_mm=0.7, frames=5, **options).sections((frame,))


def view_of_another_subject(seed):
    return with_plane(sections_of(seed), -1, sections_of(seed + 1)[-1])


def wrong_chamber(seed):
    sections = sections_of(seed)
    beside = 30 * torch.linalg.cross(normal(sections[0]), normal(sections[-1]))
    return with_plane(sections, -1, with_ball(sections[-1], middle(sections[-1]) + beside, 18, 22))


def views_at_end_systole(seed):
    return sections_of(seed)[:-3] + sections_of(seed, 2)[-3:]


def swapped_slices(seed):
    sections = sections_of(seed, motion_mm=1)
    last = max(p for p, s in enumerate(sections[:-3]) if (s.labels == 1).sum() > 60)
    sections[last - 1 : last + 1] = [replace(sections[last - k], labels=sections[last - 1 + k].labels) for k in (1, 0)]
    return sections


def reversed_stack(seed):
    *stack, two, three, four = sections_of(seed)
    return [*(replace(a, labels=b.labels) for a, b in zip(stack, stack[::-1], strict=True)), two, three, four]


def closed_gap(seed):
    sections = sections_of(seed, motion_mm=1)
    return [*sections[:5], *(s.shifted(-10 * normal(s)) for s in sections[6:10]), *sections[10:]]


@pytest.mark.parametrize(
    ("failure", "codes"),
    [
        (view_of_another_subject, {"views_disagree", "different_phases", "view_lost"}),
        (wrong_chamber, {"views_disagree", "view_off_axis", "view_lost"}),
        (views_at_end_systole, {"different_phases", "view_off_axis"}),
        (swapped_slices, {"slices_change_order"}),
        (reversed_stack, {"stack_reversed"}),
        (closed_gap, {"closed_gap"}),
    ],
)
def test_nine_in_ten_failures_are_still_flagged_once_aligned(failure, codes):
    corrections = align_studies([failure(seed) for seed in range(10)])
    assert sum(any(concern.code in codes for concern in c.concerns) for c in corrections) >= 9


@pytest.mark.parametrize("method", ["joint", "ssd"])
def test_sound_studies_pass(method):
    studies = [study(seed, label_noise_mm=0.8, disease=d) for seed in range(8) for d in (None, *DISEASES)]
    corrections = align_studies([simulated.sections() for simulated in studies], method)
    sound = [c for s, c in zip(studies, corrections, strict=True) if s.errors(c.shifts).in_plane.max() < 4]
    assert len(sound) >= 20
    assert sum(bool(correction.concerns) for correction in sound) <= 0.05 * len(sound)


@pytest.mark.parametrize("method", ["joint", "ssd"])
def test_a_concern_names_its_plane(method):
    concerns = align(wrong_chamber(0), method).concerns
    assert any(FOUR in concern.planes and len(concern.planes) < 4 for concern in concerns)
