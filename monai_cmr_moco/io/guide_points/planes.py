"""Guide points as label planes, so that they are aligned like any other labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BACKGROUND, BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.plane import Acquisition, Plane
from monai_cmr_moco.core.views import View
from monai_cmr_moco.io import limits
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.guide_points.files import GuidePointFiles, GuidePoints, is_slice_info, read_slice_info
from monai_cmr_moco.selection.inventory import Inventory

_PIXEL_MM: Final = 0.5
_MARGIN_MM: Final = 15
_ENDOCARDIUM: Final = ("LV_ENDOCARDIAL",)
_RIGHT_VENTRICLE: Final = ("SAX_RV_FREEWALL", "SAX_RV_ENDOCARDIAL")
_BEYOND_SEPTUM_MM: Final = 10
_FEWEST_POINTS: Final = 5
_NARROWEST_OPENING_MM: Final = 12
_WIDEST_HEART_MM: Final = 400


@dataclass(frozen=True, eq=False)
class GuidePointCine:
    """The ventricles of one slice, filled in from their contours. A frame without a file is empty."""

    files: GuidePointFiles
    slice_ids: tuple[int, ...]
    affine: Floats
    shape: tuple[int, int]

    @property
    def frame_count(self) -> int:
        return max(self.files.files) + 1

    def read(self, frames: Sequence[int]) -> NDArray:
        labels = np.zeros((len(frames), *self.shape), np.uint8)
        for image, frame in zip(labels, frames, strict=True):
            if points := self.files.points(frame):
                self._draw(points, image)
        return labels

    def _draw(self, points: GuidePoints, image: NDArray) -> None:
        inner, outer, septum, right = (
            geometry.world_to_pixel(self.affine, points.on(self.slice_ids, *contours))
            for contours in (_ENDOCARDIUM, ("LV_EPICARDIAL",), ("RV_SEPTUM",), _RIGHT_VENTRICLE)
        )
        if len(right) >= _FEWEST_POINTS:  # The left ventricle is drawn over what its free wall encloses.
            wedge = np.concatenate([right, inner.mean(axis=0, keepdims=True)]) if len(inner) else right
            image[_fill(wedge, self.shape)[0]] = RIGHT_VENTRICLE
        if len(outer) and len(outer) + len(septum) >= _FEWEST_POINTS:
            image[_fill(_epicardium(outer, septum, inner), self.shape)[0]] = MYOCARDIUM
        if len(inner) >= _FEWEST_POINTS:
            cavity, beyond_valve = _fill(inner, self.shape)
            image[beyond_valve & (image == MYOCARDIUM)] = BACKGROUND
            image[cavity] = BLOOD_POOL


def _epicardium(outer: Floats, septum: Floats, inner: Floats) -> Floats:
    """The left ventricle's outside, which the septum's right side completes. Older files go round both ventricles."""
    if len(septum) and len(inner):
        distance = np.linalg.norm(outer[:, None] - inner, axis=2).min(axis=1)
        thickest = np.linalg.norm(septum[:, None] - inner, axis=2).min(axis=1).max()
        bearings, sides = (geometry.unit(points - inner.mean(axis=0)) for points in (outer, septum))
        is_behind = (bearings @ sides.T).max(axis=1) > 0.98
        outer = outer[~is_behind | (distance < thickest + _BEYOND_SEPTUM_MM / _PIXEL_MM)]
    return np.concatenate([outer, septum])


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
        lacking = "GPFile_<frame>.txt or GP_ED.txt" if info else "SliceInfoFile.txt or SliceInfo.txt"
        raise StudyError(f"{files[0].name} has no {lacking} beside it.", "missing geometry")
    first = frames.files[0].name
    limits.check_limit(first, max(frames.files), limits.MAX_FRAMES, "frames")
    affines = read_slice_info(info)
    limits.check_limit(info.name, len(affines), limits.MAX_FILES, "images")
    if unknown := set(points.slice_ids.tolist()) - set(affines):
        raise StudyError(f"{first} has points on slice {min(unknown)}, which {info.name} lacks.", "missing geometry")
    ventricle = points.positions[np.array(["_LV_" in contour for contour in points.contours], dtype=bool)]
    if not len(ventricle):
        raise StudyError(f"{first} has no contours of the left ventricle.", "no ventricle")
    both = np.concatenate([ventricle, points.on(affines, *_RIGHT_VENTRICLE)])
    limits.check_limit(first, int(np.ptp(both, axis=0).max()), _WIDEST_HEART_MM, "mm across the ventricles")

    slices = _slices(affines, set(points.slice_ids.tolist()), info)
    stack = [affines[ids[0]] for ids in slices if len(points.on(ids, "SAX_LV_ENDOCARDIAL"))]
    planes = []
    for ids in slices:
        source, affine = f"slice {ids[0]}", affines[ids[0]]
        in_stack = any(geometry.are_nearly_parallel(affine, other) for other in stack)
        if choices.leaves_out(source):
            found.leave_out_by_choice(source)
        elif not in_stack and not len(points.on(ids, *_ENDOCARDIUM)) and not choices.keeps(source):
            found.leave_out(source, "no contour of the left ventricle, as in a right-heart view")
        else:
            grid, shape = _fine_grid(affine, both if in_stack else ventricle)
            cine = GuidePointCine(frames, ids, grid, shape)
            view = "sa" if in_stack else _view_by_landmarks(points, ids)
            acquisition = Acquisition(source, ids[0], view_is_given=view is not None, index_is_given=False)
            planes.append(Plane(view or "4ch", 0, grid, shape, source, labels=cine, acquisition=acquisition))
    return planes


def _slices(affines: Mapping[int, Floats], first_ids: set[int], info: StudyFile) -> list[tuple[int, ...]]:
    """The IDs of each slice, first that of the first frame. Older files give a slice a new ID in each frame."""
    slices: list[list[int]] = []
    for slice_id in sorted(affines, key=lambda slice_id: slice_id not in first_ids):
        alike = (ids for ids in slices if np.abs(affines[ids[0]] - affines[slice_id]).max() < 0.05)
        if slice_id not in first_ids and (ids := next(alike, None)):
            ids.append(slice_id)
        else:
            slices.append([slice_id])
            limits.check_limit(info.name, len(slices), limits.MAX_PLANES, "planes in one study")
    return sorted(map(tuple, slices))


def _view_by_landmarks(points: GuidePoints, ids: Sequence[int]) -> View | None:
    aortic, tricuspid = (len(points.on(ids, valve)) > 0 for valve in ("AORTA_VALVE", "TRICUSPID_VALVE"))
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
