from dataclasses import replace

import pytest
import torch

from monai_cmr_moco.alignment import align, align_studies
from monai_cmr_moco.simulation import DISEASES
from tests.alignment.cases import middle, normal, study, with_ball, with_plane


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


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (view_of_another_subject, ""),
        (wrong_chamber, ""),
        (views_at_end_systole, "phases"),
        (swapped_slices, "change order"),
        (reversed_stack, "reversed"),
    ],
)
def test_nine_in_ten_failures_are_flagged_with_their_reason(failure, words):
    corrections = align_studies([failure(seed) for seed in range(10)])
    assert sum(any(words in concern.reason for concern in c.concerns) for c in corrections) >= 9


@pytest.mark.parametrize("method", ["joint", "ssd"])
def test_sound_studies_pass(method):
    studies = [study(seed, label_noise_mm=0.8, disease=d) for seed in range(8) for d in (None, *DISEASES)]
    corrections = align_studies([simulated.sections() for simulated in studies], method)
    sound = [c for s, c in zip(studies, corrections, strict=True) if s.errors(c.shifts).in_plane.max() < 4]
    assert len(sound) >= 20
    assert sum(bool(correction.concerns) for correction in sound) <= 0.05 * len(sound)


def test_a_view_far_beside_the_others_is_flagged():
    sections = sections_of(0)
    concerns = align(with_plane(sections, -1, sections[-1].shifted(22 * normal(sections[-1])))).concerns
    assert any("too far beside" in concern.reason and concern.planes == (12,) for concern in concerns)


@pytest.mark.parametrize("method", ["joint", "ssd"])
def test_a_concern_names_its_plane(method):
    concerns = align(wrong_chamber(0), method).concerns
    assert any(12 in concern.planes and len(concern.planes) < 4 for concern in concerns)


@pytest.mark.parametrize("method", ["joint", "ssd"])
def test_contours_that_never_meet_are_flagged(method):
    sections = sections_of(0, views=("sa", "4ch"))
    walls_only = replace(sections[-1], labels=2 * sections[-1].labels.clamp(max=1))
    assert align(with_plane(sections, -1, walls_only), method).concerns
