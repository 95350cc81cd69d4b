"""Images with known labels, and other ways to store them."""

from dataclasses import replace
from functools import cache

import torch

from monai_cmr_moco.core.section import Section
from monai_cmr_moco.simulation import simulate_study


@cache
def simulated(seed=0, frames=1, **options):
    """The images of a study with oblique planes, and their true labels."""
    sections = simulate_study(seed, frames=frames, **options).sections(range(frames))
    return [Section.of_image(each.view, each.affine, each.image) for each in sections], [
        each.labels for each in sections
    ]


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
