"""Sections to align, and the same sections stored or labelled in other ways."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch.nn.functional import normalize

from monai_cmr_moco.core.section import Section
from monai_cmr_moco.simulation import simulate_study


@cache
def study(seed=0, **options):
    defaults = {"labels_only": True, "spacing": (1.5, 1.9), "shape": (128, 104)}
    return simulate_study(seed, **defaults | options)


def mean_error(simulated, correction):
    return simulated.errors(correction.shifts).in_plane.mean()


def normal(section):
    return normalize(torch.linalg.cross(section.affine[:3, 0], section.affine[:3, 1]), dim=0)


def normals(sections):
    return torch.stack([normal(section) for section in sections])


def with_plane(sections, position, section):
    changed = list(sections)
    changed[position] = section
    return changed


def flipped(section):
    affine = section.affine.clone()
    affine[:3, 3] += affine[:3, 0] * (section.labels.shape[1] - 1)
    affine[:3, 0] *= -1
    return replace(section, affine=affine, labels=section.labels.flip(1))


def transposed(section):
    return replace(section, affine=section.affine[:, [1, 0, 2, 3]], labels=section.labels.mT)


def cropped(section, left=5, top=3):
    moved = section.shifted(left * section.affine[:3, 0] + top * section.affine[:3, 1])
    return replace(moved, labels=section.labels[:, left:-2, top:])


def refined(section):
    """Each pixel as 3 x 3 smaller ones."""
    affine = section.affine.clone()
    affine[:3, :2] /= 3
    affine[:3, 3] -= affine[:3, :2].sum(1)
    return replace(section, affine=affine, labels=section.labels.repeat_interleave(3, 1).repeat_interleave(3, 2))


def distances_from(section, point):
    """(X, Y): how far in mm each pixel lies from ``point``."""
    pixels = torch.from_numpy(np.indices(section.labels.shape[1:])).movedim(0, -1).double()
    return (pixels @ section.affine[:3, :2].T + section.affine[:3, 3] - point).norm(dim=-1)


def middle(section):
    return section.affine[:3, :2] @ section.labels[0].nonzero().double().mean(0) + section.affine[:3, 3]


def with_ball(section, centre, inner_mm, outer_mm):
    """With only the cut through a hollow ball for its labels."""
    distances = distances_from(section, centre)
    return replace(section, labels=torch.where(distances < inner_mm, 1, 2 * (distances < outer_mm)).byte()[None])


def ball_section(view, direction, centre=(0, 0, 0), inner_mm=25, spacing=(1.1, 1.4), shape=(90, 70)):
    """An oblique plane through the origin with this normal, cutting a hollow ball."""
    direction = normalize(torch.tensor(direction).double(), dim=0)
    first = normalize(torch.linalg.cross(direction, torch.tensor([0.3, -0.5, 0.8]).double()), dim=0)
    affine = torch.eye(4).double()
    affine[:3, :3] = torch.stack([first * spacing[0], torch.linalg.cross(direction, first) * spacing[1], direction], 1)
    affine[:3, 3] = -affine[:3, :2] @ (torch.tensor(shape).double() / 2 + 0.17)
    empty = Section(view, affine, torch.zeros(1, *shape, dtype=torch.uint8))
    return with_ball(empty, torch.tensor(centre).double(), inner_mm, inner_mm + 8)
