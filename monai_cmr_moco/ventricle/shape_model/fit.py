"""Fitting the shape model to a short-axis stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.polynomial.polynomial import polyvander

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import MYOCARDIUM
from monai_cmr_moco.core.mesh import Mesh
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.ventricle.measures import MYOCARDIUM_G_PER_ML
from monai_cmr_moco.ventricle.shape_model.model import RING_DEPTHS, ROTATIONS, ShapeModel, ring_weights
from monai_cmr_moco.ventricle.shape_model.outline import Outline, measure_outline
from monai_cmr_moco.ventricle.shape_model.surfaces import Surfaces
from monai_cmr_moco.ventricle.threads import one_blas_thread

# A contour is good to about 0.7 mm, but some eight neighbouring rays share their error.
_RADIUS_ERROR_MM: Final = 0.7 * 8**0.5
_CENTRE_ERROR_MM: Final = 1.5
_BEND_PER_MM: Final = 1e-3  # the usual curvature of the long axis: 2.5 mm off the straight over 50 mm
_MIN_WALL_MM: Final = 0.5


@dataclass(frozen=True, eq=False)
class ShapeFit:
    """The model, fitted to one ventricle.

    Attributes:
        dice: The paper's SSM Dice: the overlap of the model's myocardium with the labelled one, over all SA slices.
        volume_ml: Of the model's cavity.
        mass_g: Of the model's myocardium.
        mesh: The model's surface.
    """

    dice: float
    volume_ml: float
    mass_g: float
    mesh: Mesh


@one_blas_thread
def fit_shape_model(sections: Sequence[Section], model: ShapeModel | None = None) -> ShapeFit:
    """Fit ``model``, by default the shipped one, to the first frame of the short-axis slices among ``sections``.

    The model takes any position, tilt, size and rotation about the long axis, and may bend a little. It cannot follow
    slices that are shifted against each other, so they lower the Dice score.

    Raises:
        StudyError: Fewer than three slices show a ring of myocardium.
    """
    stack = [section for section in sections if section.view == "sa"]
    outline = measure_outline(stack)
    radii = _with_a_wall(_best_radii(outline, model or ShapeModel.load()), outline)
    surfaces = Surfaces(outline.axes, outline.base, outline.tips, _centre_line(outline), radii)
    mesh, (cavity, whole) = surfaces.mesh(), surfaces.volumes_ml.tolist()
    return ShapeFit(_dice(stack, surfaces, mesh.vertices), cavity, (whole - cavity) * MYOCARDIUM_G_PER_ML, mesh)


def _best_radii(outline: Outline, model: ShapeModel) -> Floats:
    """The most probable shape over all rotations. Rotating the contours, not the model, lets them share one solve."""
    weights, scale = ring_weights(outline.depths), outline.size / _RADIUS_ERROR_MM
    design = scale * (weights @ model.modes).reshape(len(model.modes), -1)
    rotated = outline.radii[..., ROTATIONS].transpose(2, 0, 1, 3) / outline.size
    misses = scale * (rotated - weights @ model.mean).reshape(len(ROTATIONS), -1)
    information = misses @ design.T
    scores = np.linalg.solve(design @ design.T + np.eye(len(design)), information.T).T
    best = np.argmin(np.sum(misses**2, axis=1) - np.sum(information * scores, axis=1))
    shape = model.mean + np.tensordot(scores[best], model.modes, axes=1)
    return outline.size * shape[..., ROTATIONS[best].argsort()]


def _with_a_wall(radii: Floats, outline: Outline) -> Floats:
    """``radii`` with the endocardium kept inside the epicardium, and neither passing through the axis."""
    inner, outer = outline.tips - outline.base
    epicardium = np.maximum(radii[1], 2 * _MIN_WALL_MM)
    ceiling = ring_weights(RING_DEPTHS * inner / outer) @ epicardium - _MIN_WALL_MM
    kept = np.stack([np.clip(radii[0], _MIN_WALL_MM / 2, ceiling), epicardium])
    kept[:, -1] = 0
    return kept


def _centre_line(outline: Outline) -> Floats:
    """The parabola nearest to the slices' centres, in which a long contour counts for more than a short one."""
    weights = np.sqrt(outline.radii[1].mean(axis=1, keepdims=True) / outline.size) / _CENTRE_ERROR_MM
    design = np.vstack([weights * polyvander(outline.centres[:, 2] - outline.base, 2), [0, 0, 1 / _BEND_PER_MM]])
    return np.linalg.lstsq(design, np.vstack([weights * outline.centres[:, :2], [0, 0]]), rcond=None)[0]


def _dice(stack: Sequence[Section], surfaces: Surfaces, vertices: Floats) -> float:
    overlap = total = 0.0
    for section in stack:
        affine, labelled = section.affine.numpy(force=True), section.labels[0].numpy(force=True) == MYOCARDIUM
        shadow = geometry.world_to_pixel(affine, vertices).T.copy()
        start, stop = np.clip([shadow.min(axis=1), shadow.max(axis=1) + 1], 0, labelled.shape).astype(int)
        pixels = np.indices(stop - start).reshape(2, -1).T + start
        modelled = surfaces.in_wall(geometry.pixel_to_world(affine, pixels))
        area = geometry.pixel_spacing(affine).prod()
        overlap += area * np.count_nonzero(modelled & labelled[tuple(pixels.T)])
        total += area * (np.count_nonzero(modelled) + np.count_nonzero(labelled))
    return float(2 * overlap / total)
