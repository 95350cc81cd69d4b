"""Guide points as label planes, so that they are aligned like any other labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BACKGROUND, BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.plane import Acquisition, Plane
from monai_cmr_moco.core.views import View
from monai_cmr_moco.io import limits
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.guide_points.files import GuidePointFiles, GuidePoints, is_slice_info, read_slice_info
from monai_cmr_moco.selection.inventory import Inventory

_PIXEL_MM: Final = 0.5
_MARGIN_MM: Final = 15
_ENDOCARDIUM: Final = ("LV_ENDOCARDIAL",)
_EPICARDIUM: Final = ("LV_EPICARDIAL", "RV_SEPTUM")  # The septum's right side is the left ventricle's outside.
_FEWEST_POINTS: Final = 5
_NARROWEST_OPENING_MM: Final = 12


@dataclass(frozen=True, eq=False)
class GuidePointCine:
    """The left ventricle of one slice, filled in from its contours. A frame without a file is empty."""

    files: GuidePointFiles
    slice_id: int
    affine: Floats
    shape: tuple[int, int]

    @property
    def frame_count(self) -> int:
        return max(self.files.files) + 1

    def read(self, frames: Sequence[int]) -> NDArray:
        labels = np.zeros((len(frames), *self.shape), np.uint8)
        for image, frame in zip(labels, frames, strict=True):
            points = self.files.points(frame)
            if points is None:
                continue
            inner, outer = (
                geometry.world_to_pixel(self.affine, points.on(self.slice_id, *contours))
                for contours in (_ENDOCARDIUM, _EPICARDIUM)
            )
            if len(outer) >= _FEWEST_POINTS and len(points.on(self.slice_id, _EPICARDIUM[0])):
                image[_fill(outer, self.shape)[0]] = MYOCARDIUM
            if len(inner) >= _FEWEST_POINTS:
                cavity, beyond_valve = _fill(inner, self.shape)
                image[beyond_valve] = BACKGROUND
                image[cavity] = BLOOD_POOL
        return labels


def _fill(outline: Floats, shape: tuple[int, int]) -> tuple[NDArray, NDArray]:
    """The pixels inside an outline, and those outside its opening if it has one, as at the mitral valve.

    The points (points, 2) come in any order, so they are joined in the order in which their centre sees them.
    """
    centre = (outline.min(axis=0) + outline.max(axis=0)) / 2
    corners = (outline - centre) @ [1, 1j]
    corners = corners[np.argsort(np.angle(corners))]
    edges = corners - np.roll(corners, 1)
    pixels = (np.arange(shape[0]) - centre[0])[:, None] + 1j * (np.arange(shape[1]) - centre[1])
    facing = np.searchsorted(np.angle(corners), np.angle(pixels)) % len(corners)
    inside = (np.conj(edges[facing]) * (pixels - corners[facing])).imag > 0
    lengths = np.abs(edges)
    is_opening = lengths > max(_NARROWEST_OPENING_MM / _PIXEL_MM, 3 * np.median(lengths))
    return inside, ~inside & is_opening[facing]


def guide_point_planes(found: Inventory, files: Sequence[StudyFile], choices: Choices) -> list[Plane]:
    """The planes of a folder's guide points."""
    if stray := next((file for file in files if file.folder != files[0].folder), None):
        message = f"{files[0].name} and {stray.name} are of different cases; give each folder as a study."
        raise StudyError(message, "ambiguous files")
    frames = GuidePointFiles.among(files)
    info = next((file for file in files if is_slice_info(file.basename)), None)
    points = frames.points(0)
    if info is None or points is None:
        lacking = "GPFile_<frame>.txt" if info else "SliceInfoFile.txt"
        raise StudyError(f"{files[0].name} has no {lacking} beside it.", "missing geometry")
    first = frames.files[0].name
    limits.check_limit(first, max(frames.files), limits.MAX_FRAMES, "frames")
    affines = read_slice_info(info)
    limits.check_limit(info.name, len(affines), limits.MAX_PLANES, "planes in one study")
    if unknown := set(points.slice_ids.tolist()) - set(affines):
        raise StudyError(f"{first} has points on slice {min(unknown)}, which {info.name} lacks.", "missing geometry")
    ventricle = points.positions[np.array(["_LV_" in contour for contour in points.contours], dtype=bool)]
    if not len(ventricle):
        raise StudyError(f"{first} has no contours of the left ventricle.", "no ventricle")
    limits.check_limit(first, int(np.ptp(ventricle, axis=0).max()), 400, "mm across the left ventricle")

    stack = [affine for slice_id, affine in affines.items() if len(points.on(slice_id, "SAX_LV_ENDOCARDIAL"))]
    planes = []
    for slice_id, affine in affines.items():
        source = f"slice {slice_id}"
        in_stack = any(geometry.angle_between(affine, other) < geometry.SAME_VIEW_DEGREES for other in stack)
        if choices.leaves_out(source):
            found.leave_out_by_choice(source)
        elif not in_stack and not len(points.on(slice_id, *_ENDOCARDIUM)) and not choices.keeps(source):
            found.leave_out(source, "no contour of the left ventricle, as in a right-heart view")
        else:
            grid, shape = _fine_grid(affine, ventricle)
            cine = GuidePointCine(frames, slice_id, grid, shape)
            view = "sa" if in_stack else _view_by_landmarks(points, slice_id)
            acquisition = Acquisition(source, slice_id, view_is_given=view is not None, index_is_given=False)
            planes.append(Plane(view or "4ch", 0, grid, shape, source, labels=cine, acquisition=acquisition))
    return planes


def _view_by_landmarks(points: GuidePoints, slice_id: int) -> View | None:
    aortic, tricuspid = (len(points.on(slice_id, valve)) > 0 for valve in ("AORTA_VALVE", "TRICUSPID_VALVE"))
    return None if aortic == tricuspid else "3ch" if aortic else "4ch"


def _fine_grid(affine: Floats, ventricle: Floats) -> tuple[Floats, tuple[int, int]]:
    """A grid in the plane of ``affine`` that covers the ventricle in every frame."""
    grid = affine.copy()
    grid[:3, :2] *= _PIXEL_MM / geometry.pixel_spacing(affine)
    pixels = geometry.world_to_pixel(grid, ventricle)
    start = np.floor(pixels.min(axis=0) - _MARGIN_MM / _PIXEL_MM)
    x, y = np.ceil(pixels.max(axis=0) + _MARGIN_MM / _PIXEL_MM - start)
    grid[:3, 3] = geometry.pixel_to_world(grid, start)
    return grid, (int(x), int(y))
