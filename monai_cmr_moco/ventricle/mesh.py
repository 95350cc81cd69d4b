"""The mesh that every surface is sampled on, and the lengths and volumes of such a surface.

Vertex 0 is the apex. Rings follow up to the valve plane, each starting in the middle of the septum and turning toward
the anterior wall. The rings divide every meridian into equal lengths.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.mesh import tube_faces
from monai_cmr_moco.ventricle.valve import Valve
from monai_cmr_moco.ventricle.walls import Walls

RINGS: Final = 20
MERIDIANS: Final = 48
# The last ring of the apical cap, and of the apical and the middle third of the cavity's length.
_LEVEL_ENDS: Final = (3, 9, 14)
_POLAR_ANGLES: Final = np.radians(np.arange(0, 177, 4.0))
_THINNEST_WALL_MM: Final = 0.5
_GRID: Final = (np.arange((RINGS + 1) * MERIDIANS) - MERIDIANS + 1).clip(min=0).reshape(-1, MERIDIANS)
FACES: Final = tube_faces(_GRID)


def aha_segments() -> NDArray:
    """The segment of each vertex, from 1 to 17."""
    turns = np.arange(MERIDIANS) / MERIDIANS
    basal = np.array([2, 1, 6, 5, 4, 3])[np.arange(MERIDIANS) * 6 // MERIDIANS]
    apical = np.array([14, 13, 16, 15])[(4 * turns + 0.5).astype(int) % 4]
    levels = np.searchsorted(_LEVEL_ENDS, np.arange(1, RINGS + 1))
    return np.append(17, np.stack([np.full(MERIDIANS, 17), apical, basal + 6, basal])[levels])


def sample_walls(walls: Walls, valve: Valve, septum: Floats) -> Floats:
    """The vertices (T, 2, vertices, 3), given the direction (3,) of the ``septum``."""
    azimuths = np.arctan2(septum[1], septum[0]) + np.arange(MERIDIANS) * 2 * np.pi / MERIDIANS
    azimuth, polar = np.meshgrid(azimuths, _POLAR_ANGLES, indexing="ij")
    directions = np.dstack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), -np.cos(polar)])
    points = walls.at(directions.reshape(-1, 3))
    above, meridians = valve.above(points).reshape(-1, polar.shape[1]), points.reshape(-1, polar.shape[1], 3)

    steps = _lengths(np.diff(meridians, axis=1)) + 1e-9
    above = np.maximum.accumulate(above, axis=1)
    below_valve = (-above[:, :-1] / (np.diff(above, axis=1) + 1e-9)).clip(0, 1)
    wanted = (steps * below_valve).sum(axis=1, keepdims=True) * np.arange(1, RINGS + 1) / RINGS
    # Laid end to end, all the meridians take one interpolation.
    travelled = np.cumsum(np.pad(steps, ((0, 0), (1, 0)), constant_values=1))
    wanted += travelled[:: polar.shape[1], None]
    rings = np.dstack([np.interp(wanted, travelled, coordinate) for coordinate in meridians.reshape(-1, 3).T])
    rings = rings.reshape(-1, 2, MERIDIANS, RINGS, 3).swapaxes(2, 3).reshape(len(points), 2, -1, 3)
    return np.concatenate([points[:, :, :1], rings], axis=2)


def with_thickness(vertices: Floats) -> tuple[Floats, Floats]:
    """``vertices`` (T, 2, n, 3) with no epicardium inside the endocardium, and the wall's thickness (T, n).

    That is the distance between the two, along the normal of the surface halfway between them.
    """
    middle = vertices.mean(axis=1)[:, _GRID]
    around = np.roll(middle, -1, axis=2) - np.roll(middle, 1, axis=2)
    normals = np.cross(around, np.gradient(middle, axis=1))[:, 1:].reshape(len(middle), -1, 3)
    normals = np.concatenate([normals[:, :MERIDIANS].sum(axis=1, keepdims=True), normals], axis=1)
    normals /= _lengths(normals)[..., None] + 1e-12
    thickness = np.einsum("tnc,tnc->tn", vertices[:, 1] - vertices[:, 0], normals)
    lacking = (_THINNEST_WALL_MM - thickness).clip(min=0)
    return np.stack([vertices[:, 0], vertices[:, 1] + lacking[..., None] * normals], axis=1), thickness + lacking


def rim_centre(vertices: Floats) -> Floats:
    """The middle (..., 3) of the opening at the valve plane."""
    return vertices[..., -MERIDIANS:, :].mean(axis=-2)


def volume_ml(vertices: Floats) -> Floats:
    """Inside a surface (..., n, 3) and the valve plane."""
    spokes = np.ascontiguousarray((vertices - rim_centre(vertices)[..., None, :]).T)  # for long inner loops
    a, b, c = ([coordinate[corner] for coordinate in spokes] for corner in FACES.T)
    return np.sum([a[i] * (b[i - 2] * c[i - 1] - b[i - 1] * c[i - 2]) for i in range(3)], axis=(0, 1)).T / 6000


def meridian_length(vertices: Floats) -> Floats:
    """The mean length (...) of a surface's meridians, from the apex to the valve plane."""
    return _lengths(np.diff(vertices[..., _GRID, :], axis=-3)).sum(axis=-2).mean(axis=-1)


def circumference(vertices: Floats) -> Floats:
    """The mean length (...) of a surface's rings, without those of the apical cap."""
    rings = vertices[..., _GRID[_LEVEL_ENDS[0] + 1 :], :]
    return _lengths(rings - np.roll(rings, 1, axis=-2)).sum(axis=-1).mean(axis=-1)


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("...c,...c->...", vectors, vectors))
