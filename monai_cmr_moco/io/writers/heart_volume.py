"""The fitted ventricle and the images of all planes, on one isotropic grid along the heart's axes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.ventricle import Ventricle
from monai_cmr_moco.io.writers.image_file import Encoding, ImageHeader, write_image

Shape = tuple[int, int, int]

_MARGIN_MM: Final = 10
# A voxel blends the planes by their inverse squared distance, which is softened by this much, and fades to nothing
# at the widest gap between slices, so that far planes do not blur near ones.
_SOFTENING_MM: Final = 1.5
_GREY_LEVELS: Final = 4095
_FRAMES_AT_ONCE: Final = 8


def write_volume(result: Result, folder: Path) -> None:
    """Write every frame's labels as ``lv_3d.nii.gz`` and, if the study has images, those as ``image_3d.nii.gz``."""
    if (ventricle := result.ventricle) is None:
        return
    affine, shape = heart_grid(ventricle)
    count = len(ventricle.times_ms)
    interval = float(ventricle.times_ms[1]) if count > 1 and np.isfinite(ventricle.times_ms[1]) else None

    def write(name: str, encoding: Encoding, blocks: Iterator[NDArray]) -> None:
        write_image(folder / name, ImageHeader(affine, (*shape, count), encoding, interval), blocks)

    labels = (voxel_labels(ventricle, frame, affine, shape)[None] for frame in range(count))
    write("lv_3d.nii.gz", Encoding(np.dtype(np.uint8)), labels)
    sections = result.correction.apply(result.cines or result.sections)
    if imaged := [section for section in sections if section.image is not None]:
        gains = _gains(imaged)
        brightest = max(gain * float(s.pixels.abs().max()) for s, gain in zip(imaged, gains, strict=True))
        encoding = Encoding(np.dtype(np.int16), (brightest / _GREY_LEVELS or 1, 0))
        write("image_3d.nii.gz", encoding, _blended_images(imaged, gains, count, affine, shape))


def heart_grid(ventricle: Ventricle) -> tuple[Floats, Shape]:
    """The affine and the shape of a 1 mm grid that holds the ventricle in every frame."""
    vertices = np.concatenate([ventricle.endocardium, ventricle.epicardium]).reshape(-1, 3)
    local = geometry.transformed(np.linalg.inv(ventricle.axes), vertices)
    start = np.floor(np.nanmin(local, axis=0)) - _MARGIN_MM
    x, y, z = (np.ceil(np.nanmax(local, axis=0)) + _MARGIN_MM + 1 - start).astype(int).tolist()
    return geometry.translated(ventricle.axes, ventricle.axes[:3, :3] @ start), (x, y, z)


def voxel_labels(ventricle: Ventricle, frame: int, affine: Floats, shape: Shape) -> NDArray[np.uint8]:
    """One frame's blood pool and myocardium on a grid that holds them."""
    labels = np.zeros(shape, np.uint8)
    for value, vertices in ((MYOCARDIUM, ventricle.epicardium[frame]), (BLOOD_POOL, ventricle.endocardium[frame])):
        if np.isfinite(vertices).all():
            voxels = geometry.transformed(np.linalg.inv(affine), vertices)
            labels[_inside(_closed(voxels, ventricle.faces), shape)] = value
    return labels


def _closed(vertices: Floats, faces: NDArray) -> Floats:
    """The triangles (n, 3, 3) of a surface, and those of a fan that closes its rim."""
    starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    on_rim = ~np.isin(ends * len(vertices) + starts, starts * len(vertices) + ends)
    first, second = vertices[ends[on_rim]], vertices[starts[on_rim]]
    fan = np.stack([first, second, np.broadcast_to(first.mean(axis=0), first.shape)], axis=1)
    return np.concatenate([vertices[faces], fan])


def _inside(triangles: Floats, shape: Shape) -> NDArray[np.bool_]:
    """The voxels inside a closed surface: those with an odd number of its triangles before them in their column."""
    # No column may pass exactly through an edge, as the one through the apex would.
    triangles = triangles + np.array([np.pi, np.sqrt(7), 0]) * 1e-5
    low = np.ceil(triangles[..., :2].min(axis=1)).astype(int)
    sizes = np.floor(triangles[..., :2].max(axis=1)).astype(int) + 1 - low
    counts = sizes.prod(axis=1)
    owners = np.repeat(np.arange(len(triangles)), counts)
    places = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    columns = low[owners] + np.column_stack(np.divmod(places, sizes[owners, 1]))

    x, y = np.moveaxis(triangles[owners, :, :2] - columns[:, None], -1, 0)
    shares = x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]]
    hit = (shares > 0).all(axis=1) | (shares < 0).all(axis=1)
    depths = np.ceil(np.average(triangles[owners[hit], :, 2], axis=1, weights=shares[hit])).astype(int)
    crossings = np.zeros(shape, bool)
    np.logical_xor.at(crossings, (*columns[hit].T, depths), True)
    return np.logical_xor.accumulate(crossings, axis=2)


def _blended_images(
    sections: Sequence[Section], gains: Sequence[float], count: int, affine: Floats, shape: Shape
) -> Iterator[NDArray]:
    """Blocks of frames (frames, X, Y, Z), in which each voxel is a weighted mean of the nearest planes' pixels."""
    from scipy import sparse  # Slow to import, and seldom needed.

    voxels = geometry.transformed(affine, np.indices(shape[::-1]).reshape(3, -1)[::-1].T).astype(np.float32)
    affines = [section.affine.numpy(force=True) for section in sections]
    reach = _widest_gap(sections, affines)
    blocks, total = [], np.zeros(len(voxels), np.float32)
    for section, at in zip(sections, affines, strict=True):
        size, normal = section.pixels.shape[1:], geometry.plane_normal(at)
        distances = np.abs(voxels @ normal.astype(np.float32) - np.float32(at[:3, 3] @ normal))
        rows = np.flatnonzero(distances < reach)
        pixels = geometry.world_to_pixel(at, voxels[rows])
        in_view = ((pixels >= 0) & (pixels < np.subtract(size, 1))).all(axis=1)
        rows, (corners, parts) = rows[in_view], np.divmod(pixels[in_view], 1)
        weights = (1 - distances[rows] / reach) ** 2 / np.hypot(distances[rows], _SOFTENING_MM)
        total[rows] += weights
        across, down = (np.stack([1 - part, part], axis=1) for part in parts.T)
        values = (across[:, :, None] * down[:, None] * weights[:, None, None]).astype(np.float32)
        columns = (corners @ [size[1], 1]).astype(np.int32)[:, None] + np.array([0, 1, size[1], size[1] + 1], np.int32)
        starts = np.zeros(len(voxels) + 1, np.int32)
        starts[rows + 1] = 4
        blocks.append(sparse.csr_array((values.ravel(), columns.ravel(), starts.cumsum()), (len(voxels), size.numel())))
    blend = sparse.hstack(blocks, format="csr")
    for first in range(0, count, _FRAMES_AT_ONCE):
        frames = range(first, min(first + _FRAMES_AT_ONCE, count))
        images = [s.pixels[[matching_frame(frame, count, len(s.pixels)) for frame in frames]] for s in sections]
        pixels = np.hstack(
            [gain * image.flatten(1).numpy(force=True) for image, gain in zip(images, gains, strict=True)]
        )
        blended = blend @ pixels.T / total.clip(min=1e-9)[:, None]
        yield blended.reshape(*shape[::-1], -1).T


def _widest_gap(sections: Sequence[Section], affines: Sequence[Floats]) -> float:
    """The largest distance between neighbouring slices, which the blend must bridge."""
    stack = [affine for section, affine in zip(sections, affines, strict=True) if section.view == "sa"]
    levels = np.sort([affine[:3, 3] @ geometry.plane_normal(stack[0]) for affine in stack])
    return float(np.diff(levels).max(initial=4 * _SOFTENING_MM))


def _gains(sections: Sequence[Section]) -> list[float]:
    """A factor for each plane that makes its view's blood as bright as the first view's. Series differ in scale."""
    blood: dict[str, list[float]] = {section.view: [] for section in sections}
    for section in sections:
        if section.is_labelled and len(pool := section.pixels[0][section.labels[0] == BLOOD_POOL]):
            blood[section.view].append(float(pool.median()))
    levels = {view: float(np.median(found)) for view, found in blood.items() if found and np.median(found) > 0}
    reference = next(iter(levels.values()), 1.0)
    return [reference / levels.get(section.view, reference) for section in sections]
