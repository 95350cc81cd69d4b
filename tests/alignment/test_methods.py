"""What all three methods have in common."""

from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from monai_cmr_moco.alignment import METHODS, align, align_each, align_studies
from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.labels import RIGHT_VENTRICLE
from tests.alignment.cases import cropped, flipped, mean_error, normal, refined, study, transposed, with_plane
from tests.segmentation.synchronisations import PretendGpu

BY_LABELS = pytest.mark.parametrize("method", ["joint", "ssd"])


def emptied(sections, views):
    return [replace(s, labels=torch.zeros_like(s.labels)) if s.view in views else s for s in sections]


@BY_LABELS
@pytest.mark.parametrize("stored", [flipped, transposed, cropped])
def test_shifts_do_not_depend_on_how_pixels_are_stored(method, stored):
    sections = study(label_noise_mm=0.6).sections()
    mixed = [stored(section) if position % 3 else section for position, section in enumerate(sections)]
    torch.testing.assert_close(align(mixed, method).shifts, align(sections, method).shifts, atol=0.01, rtol=0)


@BY_LABELS
def test_finely_rasterised_labels_align_as_well(method):
    simulated = study(label_noise_mm=0.6)
    coarse = mean_error(simulated, align(simulated.sections(), method))
    assert mean_error(simulated, align([refined(s) for s in simulated.sections()], method)) < 1.3 * coarse


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_gives_what_each_study_gives_alone(method):
    studies = [
        study(1, labels_only=False).sections(),
        study(2, labels_only=False, views=("sa", "4ch"), slices=7, spacing=1.2).sections(),
        study(3, labels_only=False, views=("sa", "2ch", "3ch"), frames=2).sections((0, 1)),
    ]
    for together, sections in zip(align_studies(studies, method), studies, strict=True):
        alone = align(sections, method)
        torch.testing.assert_close(together.shifts, alone.shifts, atol=0.01, rtol=0)
        assert (together.statuses, together.concerns) == (alone.statuses, alone.concerns)


@BY_LABELS
def test_parallel_long_axis_planes_all_count(method):
    simulated = study(4, motion_mm=0, views=("sa", "4ch"))
    sections = simulated.sections()
    step = 4 * torch.linalg.cross(normal(sections[0]), normal(sections[-1]))
    shifts = align([*sections, sections[-1].shifted(step)], method).shifts
    assert (shifts[-2] - shifts[-1] - step).norm() < 1.5


@BY_LABELS
def test_planes_that_cannot_be_aligned_stay_where_they_are(method):
    sections = study().sections()
    sections = with_plane(sections, 3, emptied(sections, ["sa"])[3])
    sections = with_plane(sections, -1, sections[-1].shifted(200 * normal(sections[-1])))
    correction = align(sections, method)
    assert [correction.statuses[position] for position in (2, 3, -1)] == ["aligned", "no_ventricle", "no_crossing"]
    assert not correction.shifts[[3, -1]].any()
    assert correction.concerns[0].planes == (len(sections) - 1,)


@pytest.mark.parametrize("method", METHODS)
def test_inputs_are_left_alone_and_shifts_are_ordinary_tensors(method):
    sections = study(1, labels_only=False).sections()
    before = [(s.affine.clone(), s.labels.clone(), s.image.clone()) for s in sections]
    shifts = align(sections, method).shifts
    torch.testing.assert_close([(s.affine, s.labels, s.image) for s in sections], before, atol=0, rtol=0)
    assert shifts.dtype == torch.float64
    assert not shifts.is_inference()


@pytest.mark.parametrize("method", METHODS)
def test_no_tensor_is_made_on_the_default_device(method):
    """That would break inputs on a GPU."""
    sections = study(1, labels_only=False).sections()
    expected = align(sections, method).shifts
    with torch.device("meta"):
        shifts = align(sections, method).shifts
    assert torch.equal(shifts, expected)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda sections: [], "no short-axis stack"),
        (lambda sections: sections[-3:], "no short-axis stack"),
        (lambda sections: sections[:-3], "no long-axis view"),
        (lambda sections: emptied(sections, ["sa"]), "no ventricle"),
        (lambda sections: emptied(sections, ["2ch", "3ch", "4ch"]), "no ventricle"),
        (lambda sections: emptied(sections, ["sa", "2ch", "3ch", "4ch"]), "no ventricle"),
        (lambda sections: [*sections[:-3], replace(sections[4], view="4ch")], "planes do not cross"),
        (lambda sections: [*sections[:-3], sections[-1].shifted(99 * normal(sections[-1]))], "planes do not cross"),
        (lambda sections: [*sections, sections[0].shifted(torch.full((3,), torch.nan))], "missing geometry"),
        (lambda sections: [*sections, replace(sections[0], labels=sections[0].labels.repeat(2, 1, 1))], "bad frames"),
    ],
)
def test_a_study_that_cannot_be_aligned_is_refused_with_its_cause(spoil, cause):
    with pytest.raises(StudyError) as refusal:
        align(spoil(study().sections()), "ssd")
    assert refusal.value.cause == cause


def test_a_method_that_cannot_run_is_refused():
    with pytest.raises(StudyError, match="needs images"):
        align(study().sections(), "nmi")
    with pytest.raises(MocoError, match="joint, ssd, nmi"):
        align(study().sections(), "best")


@given(st.integers(0, 10_000), st.sampled_from(["joint", "ssd"]))
def test_nonsense_labels_give_finite_shifts_or_a_refusal(seed, method):
    rng = np.random.default_rng(seed)
    spoilers = [
        lambda labels: labels,
        torch.zeros_like,
        torch.ones_like,
        lambda labels: labels.clamp(max=1),
        lambda labels: 2 * labels.clamp(max=1),
        lambda labels: labels.roll(40, 1),
        lambda labels: labels[:, :60, 50:51],
        lambda labels: torch.from_numpy(rng.integers(0, 3, labels.shape, dtype=np.uint8)),
    ]
    chosen = rng.choice(spoilers, 3)
    sections = [replace(s, labels=rng.choice(chosen)(s.labels)) for s in study().sections() if rng.random() < 0.6]
    with suppress(StudyError):
        assert align(sections, method).shifts.isfinite().all()


@pytest.mark.parametrize("method", METHODS)
def test_the_right_ventricle_is_no_part_of_the_left(method):
    with_right, without = (study(1, labels_only=False, right_ventricle=right).sections() for right in (True, False))
    assert any((section.labels == RIGHT_VENTRICLE).any() for section in with_right)
    assert torch.equal(align(with_right, method).shifts, align(without, method).shifts)


@pytest.mark.parametrize("value", [4, 255, 257, -1, 1.5, torch.nan])
def test_a_value_that_is_no_label_is_refused(value):
    sections = study().sections()
    labels = sections[3].labels.to(torch.uint8 if value in (4, 255) else torch.float32, copy=True)
    labels[0, 0, 0] = value
    with pytest.raises(StudyError, match="labels must be 0"):
        align(with_plane(sections, 3, replace(sections[3], labels=labels)))


def test_labels_of_any_type_give_the_same_shifts():
    sections = study().sections()
    types = [torch.int64, torch.float32, torch.uint8]
    mixed = [replace(s, labels=s.labels.to(types[position % 3])) for position, s in enumerate(sections)]
    assert torch.equal(align(mixed).shifts, align(sections).shifts)


def test_a_study_that_cannot_be_aligned_costs_its_batch_nothing():
    sound = study().sections()
    lost = sound[0].shifted(torch.full((3,), torch.nan))
    outcomes = align_each([emptied(sound, ["sa"]), sound, [*sound, lost], [], sound[:-3]])
    causes = [outcome.cause if isinstance(outcome, StudyError) else None for outcome in outcomes]
    assert causes == ["no ventricle", None, "missing geometry", "no short-axis stack", None]
    torch.testing.assert_close(outcomes[1].shifts, align(sound).shifts, atol=0.01, rtol=0)


class Tf32(TorchFunctionMode):
    """Products of float32 matrices with ten bits of mantissa, as on a GPU that is allowed to."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if any(name in getattr(function, "__name__", "") for name in ("matmul", "mm", "einsum", "conv")):
            is_single = [isinstance(arg, torch.Tensor) and arg.dtype == torch.float32 for arg in args]
            args = [a.half().float() if single else a for a, single in zip(args, is_single, strict=True)]
        return function(*args, **kwargs or {})


class DeterministicCuda(TorchFunctionMode):
    """Refuses what CUDA does in deterministic mode, by the list in ``torch.use_deterministic_algorithms``."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert getattr(function, "__name__", "") not in ("median", "nanmedian", "kthvalue", "histc", "bincount", "put_")
        return function(*args, **kwargs or {})


@contextmanager
def default_type(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("method", METHODS)
def test_the_callers_global_modes_change_nothing(method):
    sections = study(1, labels_only=False).sections()
    expected = align(sections, method)
    for mode in (torch.autocast("cpu"), Tf32(), DeterministicCuda(), *map(default_type, (torch.float64, torch.half))):
        with mode:
            correction = align(sections, method)
        assert torch.equal(correction.shifts, expected.shifts), mode
        assert correction.notices == expected.notices


@pytest.mark.parametrize("affines_too", [False, True])
def test_a_further_study_does_not_make_the_host_wait_for_the_gpu(affines_too):
    waits = []
    with PretendGpu() as gpu:
        sections = [
            replace(s, labels=s.labels.to(gpu.device), affine=s.affine.to(gpu.device) if affines_too else s.affine)
            for s in study().sections()
        ]
        for count in (1, 1, 3):
            gpu.waits.clear()
            correction = align_studies([sections] * count)[0]
            waits.append(len(gpu.waits))
        assert correction.shifts.device == sections[0].affine.device
    assert waits[2] == waits[1]


class OnMps(torch.Tensor):
    """Claims to lie on Apple's GPU, and allows nothing but a move to the CPU."""

    device = torch.device("mps")

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        assert function.__name__ in ("__get__", "__len__") or (function.__name__, args[1].type) == ("to", "cpu")
        with torch._C.DisableTorchFunctionSubclass():
            return function(args[0].as_subclass(torch.Tensor), *args[1:], **kwargs or {})


@pytest.mark.parametrize("method", METHODS)
def test_tensors_on_a_device_without_float64_are_aligned_on_the_cpu(method):
    sections = study(1, labels_only=False).sections()
    on_mps = [replace(s, labels=s.labels.as_subclass(OnMps), image=s.image.as_subclass(OnMps)) for s in sections]
    assert torch.equal(align(on_mps, method).shifts, align(sections, method).shifts)
