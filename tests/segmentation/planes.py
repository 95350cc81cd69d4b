"""Images with known labels, and other ways to store them."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import nibabel
import torch

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.windowed import WindowedFCN
from monai_cmr_moco.simulation import simulate_study


@cache
def simulated(seed=0, frames=1, **options):
    """The images of a study with oblique planes, and their true labels."""
    sections = simulate_study(seed, frames=frames, **options).sections(range(frames))
    return [Section.of_image(each.view, each.affine, each.image) for each in sections], [
        each.labels for each in sections
    ]


def few(planes):
    """Of a simulated study's planes, four slices through the ventricle and the 4Ch view."""
    return [*planes[1:8:2], planes[-1]]


def real_planes(path, view):
    file = nibabel.load(path)
    pixels = torch.tensor(file.get_fdata()).float().permute(2, 0, 1)
    affines = [torch.tensor(geometry.slice_affine(file.affine, index)) for index in range(len(pixels))]
    return [Section.of_image(view, affine, plane[None]) for affine, plane in zip(affines, pixels, strict=True)]


@contextmanager
def network_inputs():
    """Collects the shape of each batch that a network is given."""
    shapes = []

    def note(module, inputs):
        if isinstance(module, WindowedFCN):
            shapes.append(inputs[0].shape)

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield shapes


def same(first, second):
    return all(torch.equal(a, b) for a, b in zip(first, second, strict=True))


def restored(pixels, flips, transposed):
    pixels = pixels.flip([1 + axis for axis in flips])
    return pixels.transpose(1, 2) if transposed else pixels


def stored(image, flips, transposed):
    """The same picture at the same place, in another axis order."""
    affine = image.affine.clone()
    for axis in flips:
        affine[:, 3] += (image.pixels.shape[1 + axis] - 1) * affine[:, axis]
        affine[:, axis] *= -1
    affine = affine[:, [1, 0, 2, 3]] if transposed else affine
    return Section.of_image(image.view, affine, restored(image.pixels, flips, transposed))


def moved(image, shift):
    affine = image.affine.clone()
    affine[:3, 3] += torch.as_tensor(shift)
    return replace(image, affine=affine)
