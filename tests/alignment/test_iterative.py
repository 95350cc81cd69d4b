from dataclasses import replace

import numpy as np
import pytest
import torch

from monai_cmr_moco.alignment import align, iterative
from monai_cmr_moco.alignment.similarity import NegativeMutualInformation, SquaredDifferences
from monai_cmr_moco.simulation import Breathing
from tests.alignment.cases import mean_error, normal, study, with_plane


def in_pixels(sections, shifts):
    return torch.stack([torch.linalg.solve(s.affine[:3, :3], shift) for s, shift in zip(sections, shifts, strict=True)])


@pytest.mark.parametrize(("options", "limit"), [({"breathing": Breathing(in_plane_only=True)}, 1.0), ({}, 1.4)])
def test_ssd_removes_most_of_the_motion(options, limit):
    studies = [study(seed, **options) for seed in range(8)]
    assert np.mean([s.errors().in_plane.mean() for s in studies]) > 1.8
    assert np.mean([mean_error(s, align(s.sections(), "ssd")) for s in studies]) < limit


@pytest.mark.parametrize("method", ["ssd", "nmi"])
def test_shifts_are_whole_pixels_within_the_plane(method):
    sections = study(1, labels_only=False).sections()
    correction = align(sections, method)
    pixels = in_pixels(sections, correction.shifts)
    torch.testing.assert_close(pixels, pixels.round() * torch.tensor([1, 1, 0]))
    assert pixels.abs().max() > 0.5
    assert correction.covariances is None


def test_ssd_undoes_a_shift_of_whole_pixels_exactly():
    sections = study(motion_mm=0).sections()
    step = 2 * sections[4].affine[:3, 0] - sections[4].affine[:3, 1]
    moved = align(with_plane(sections, 4, sections[4].shifted(step)), "ssd").shifts
    torch.testing.assert_close(moved[4] + step, align(sections, "ssd").shifts[4])


def test_ssd_ends_when_no_plane_moves():
    sections = study().sections()
    assert not align(align(sections, "ssd").apply(sections), "ssd").shifts.any()


@pytest.mark.parametrize(("method", "steps", "sweeps"), [("ssd", (1, -1), 2), ("nmi", (1, 1), 5)])
def test_sweeps_end_at_a_cycle_or_at_the_limit(monkeypatch, method, steps, sweeps):
    turns = []

    def restless(fields, seen, *_):
        turns.append(steps[len(turns) // 4 % 2])
        return torch.full((*seen.defined.shape[:2], 2), float(turns[-1]))

    monkeypatch.setattr(iterative, "_descend", restless)
    align(study(1, labels_only=False).sections(), method)
    assert len(turns) == 4 * sweeps


def test_with_one_view_slices_move_only_along_the_line_of_intersection():
    studies = [study(seed, views=("sa", "4ch")) for seed in range(6)]
    corrections = [align(s.sections(), "ssd") for s in studies]
    for simulated, correction in zip(studies, corrections, strict=True):
        assert (correction.shifts[:-1] @ normal(simulated.sections()[-1])).abs().max() < 1e-6
    after = np.mean([mean_error(*pair) for pair in zip(studies, corrections, strict=True)])
    assert after < 0.9 * np.mean([s.errors().in_plane.mean() for s in studies])


def test_nmi_aligns_views_of_different_contrast():
    before, after = [], []
    for seed in range(3):
        simulated = study(seed, labels_only=False)
        sections = [s if s.view == "sa" else replace(s, image=900 - 7 * s.image) for s in simulated.sections()]
        before.append(simulated.errors().in_plane.mean())
        after.append(mean_error(simulated, align(sections, "nmi")))
    assert np.mean(after) < 0.7 * np.mean(before)


@pytest.mark.parametrize("measure", [SquaredDifferences, NegativeMutualInformation])
def test_the_slope_is_the_gradient_of_the_cost(measure):
    values, noise, chance = torch.rand(3, 1, 1, 200, generator=torch.Generator().manual_seed(0))
    cost = measure((values + noise) / 2, (chance < 0.8).float())
    gradient = torch.func.grad(lambda values: cost.value(values).sum())(values)
    assert torch.cosine_similarity(gradient, cost.slope(values), dim=-1) > 0.9999
