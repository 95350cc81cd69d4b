from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from monai_cmr_moco.alignment import align, align_studies, iterative
from monai_cmr_moco.alignment.similarity import MutualInformation, SquaredDifferences
from monai_cmr_moco.simulation import Breathing
from tests.alignment.cases import mean_error, normal, study, with_plane
from tests.segmentation.synchronisations import PretendGpu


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


def test_sweeps_end_when_no_plane_moves_or_at_the_limit(monkeypatch):
    def shifts_after(sweeps):
        monkeypatch.setattr(iterative, "SSD", replace(iterative.SSD, most_sweeps=sweeps))
        return align(study(motion_mm=6).sections(), "ssd").shifts

    assert not shifts_after(1).equal(shifts_after(6))
    assert shifts_after(6).equal(shifts_after(10**9))


def test_no_shift_passes_the_reach(monkeypatch):
    sections = study(motion_mm=6).sections()
    assert in_pixels(sections, align(sections, "ssd").shifts).abs().max() > 2.5
    monkeypatch.setattr(iterative, "SSD", replace(iterative.SSD, reach_mm=2.9))
    assert in_pixels(sections, align(sections, "ssd").shifts).abs().max() == pytest.approx(2)


def test_a_few_changed_pixels_move_no_plane_by_more_than_a_pixel_or_two():
    generator = torch.Generator().manual_seed(0)

    def retouched(section):
        changed = torch.rand(section.labels.shape, generator=generator) < 0.02
        return replace(section, labels=torch.where(changed, section.labels.roll(1, 1), section.labels))

    studies = [study(seed, motion_mm=6, label_noise_mm=0.8).sections() for seed in range(10)]
    first, second = (align_studies(each, "ssd") for each in (studies, [list(map(retouched, s)) for s in studies]))
    assert max((a.shifts - b.shifts).norm(dim=1).max() for a, b in zip(first, second, strict=True)) < 3.7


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


def test_the_costs_have_their_known_values():
    bins, ones, still = torch.arange(12).repeat(12)[None], torch.ones(1, 144), torch.zeros(1, 3)
    information = MutualInformation(blur_bins=0.01).against(bins, ones)
    assert information(11 - bins, still) == pytest.approx(-2, abs=1e-3)
    assert information(bins.sort().values, still) == pytest.approx(-1, abs=1e-3)
    differences = SquaredDifferences(stiffness=0.5).against(2 * ones, ones)
    assert differences(0 * ones, torch.tensor([[0.0, 3, 4]])) == 4 * 144 + 0.5 * 25
    assert SquaredDifferences().against(0 * ones, ones)(2 * ones, still) == 0


@pytest.mark.parametrize("method", ["ssd", "nmi"])
def test_a_further_study_in_a_batch_hardly_waits_for_the_gpu(method):
    studies = [study(seed, labels_only=False).sections() for seed in (0, 1, 2, 0, 1, 2)]

    def waits(count):
        with PretendGpu() as gpu:
            batch = [
                [replace(s, labels=s.labels.to(gpu.device), image=s.image.to(gpu.device)) for s in sections]
                for sections in studies[:count]
            ]
            gpu.waits.clear()
            align_studies(batch, method)
        return len(gpu.waits)

    waits(1)  # constants are copied to the device once
    assert waits(6) == waits(3)


def test_the_right_ventricle_moves_nothing():
    assert align(study(right_ventricle=True).sections(), "ssd").shifts.equal(align(study().sections(), "ssd").shifts)


class CoarseProducts(TorchFunctionMode):
    """Rounds the factors of every single-precision matrix product, as TF32 does."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__.strip("_") in ("matmul", "rmatmul", "mm", "bmm", "einsum", "conv2d"):
            args = [a.half().float() if getattr(a, "dtype", None) == torch.float32 else a for a in args]
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("method", ["ssd", "nmi"])
@pytest.mark.parametrize("mode", [CoarseProducts, lambda: torch.autocast("cpu")])
def test_the_callers_precision_changes_nothing(method, mode):
    sections = study(1, labels_only=False).sections()
    expected = align(sections, method)
    with mode():
        found = align(sections, method)
    assert found.shifts.equal(expected.shifts)
    assert found.notices == expected.notices
