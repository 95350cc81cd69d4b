"""A triangle mesh."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.geometry import Floats


@dataclass(frozen=True, eq=False)
class Mesh:
    """A surface, with values on its points.

    Attributes:
        vertices: (n, 3) in RAS+ mm.
        faces: (m, 3) vertex numbers, counter-clockwise as seen from outside.
        point_data: (n,) each, by name.
    """

    vertices: Floats
    faces: NDArray
    point_data: Mapping[str, NDArray]


def tube_faces(rings: NDArray) -> NDArray:
    """The triangles between successive ``rings`` (rings, n) of vertex numbers. A ring may be one vertex, repeated."""
    turned = np.roll(rings, -1, axis=1)
    halves = [(rings[:-1], turned[:-1], turned[1:]), (rings[:-1], turned[1:], rings[1:])]
    faces = np.concatenate([np.stack(corners, axis=-1).reshape(-1, 3) for corners in halves])
    return faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
