from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
import torch

from monai_cmr_moco.core.correction import Correction
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.io import find_studies, read_study
from monai_cmr_moco.simulation import simulate_study


@pytest.fixture(scope="session")
def simulated():
    """Oblique planes with pixels that are not square."""
    return simulate_study(3, frames=3, shape=(84, 96), spacing=(2.0, 1.7), slices=6, slice_gap_mm=14)


@pytest.fixture
def study(simulated, tmp_path):
    """That study as NIfTI images."""
    return simulated.write(tmp_path / "study")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def with_shifts(study, shifts=None):
    """A study with these shifts, or else arbitrary ones, without running a network or an aligner."""
    if shifts is None:
        shifts = np.random.default_rng(0).normal(0, 3, (len(study.planes), 3))
    sections = [
        Section(
            plane.view,
            torch.tensor(plane.affine),
            torch.tensor(plane.labels.read([0]) if plane.labels else np.zeros((1, *plane.shape), np.uint8)),
        )
        for plane in study.planes
    ]
    return Result(study, (0,), sections, Correction(torch.tensor(shifts), ("aligned",) * len(shifts)))


def read_with_shifts(folder, shifts=None, **options):
    return with_shifts(read_study(find_studies([folder])[0], **options), shifts)


def with_planes(aligned, change):
    return replace(aligned, study=replace(aligned.study, planes=tuple(map(change, aligned.study.planes))))


def rewrite(path, change):
    """Replace a NIfTI file by ``change(pixels, affine)``, with an sform only."""
    image = nib.load(path, mmap=False)
    pixels, affine = change(np.asanyarray(image.dataobj), image.affine.copy())
    nib.save(nib.Nifti1Image(pixels, affine, dtype=pixels.dtype), path)


def centres_by_nibabel(path, value=None):
    """The centre in RAS mm of each slice's first frame: of the pixels with ``value``, or weighted by brightness."""
    image = nib.load(path)
    return _centres(image.get_fdata(), value, lambda index: nib.affines.apply_affine(image.affine, index))


def centres_by_itk(path, value=None):
    image = SimpleITK.ReadImage(path)

    def position(index):
        return np.multiply(
            image.TransformContinuousIndexToPhysicalPoint([*index, 0][: image.GetDimension()])[:3], [-1, -1, 1]
        )

    return _centres(SimpleITK.GetArrayFromImage(image).T.astype(float), value, position)


def _centres(pixels, value, position):
    first = pixels.reshape(*pixels.shape[:3], -1)[..., 0]
    weights = first if value is None else first == value
    grid = np.indices(first.shape[:2])
    with np.errstate(invalid="ignore"):
        indices = np.einsum("cxy,xyz->zc", grid, weights) / weights.sum((0, 1))[:, None]
    return np.array([position([*index, depth]) for depth, index in enumerate(indices.tolist())])


def spots(pixels, affine):
    """In place of the pixels, a smooth spot whose centre can be measured exactly."""
    i, j = np.indices(pixels.shape[:2])
    spot = 3000 * np.exp(-((i - 40.3) ** 2 + (j - 45.6) ** 2) / 50)
    return np.broadcast_to(spot.reshape(*spot.shape, *[1] * (pixels.ndim - 2)), pixels.shape).astype("f4"), affine


def in_plane(shifts, normal):
    return shifts - np.outer(shifts @ normal, normal)


def shifts_of(aligned, view):
    return aligned.correction.shifts.numpy()[[plane.view == view for plane in aligned.study.planes]]


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
