"""From a corrected study's labels to its beating ventricle."""

from collections.abc import Collection, Sequence
from itertools import compress
from typing import Final

import numpy as np
from torch import Tensor

from monai_cmr_moco.alignment.contours import ENDOCARDIUM, EPICARDIUM
from monai_cmr_moco.core import anatomy, geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.ventricle import SEGMENT_NAMES, Ventricle
from monai_cmr_moco.ventricle import mesh, notices
from monai_cmr_moco.ventricle.borders import Borders
from monai_cmr_moco.ventricle.coverage import may_miss_base, spans_ventricle
from monai_cmr_moco.ventricle.measures import MYOCARDIUM_G_PER_ML, Curves, segment_means
from monai_cmr_moco.ventricle.phases import extreme_frames, label_areas, on_common_frames
from monai_cmr_moco.ventricle.septum import has_orientation, septum_by_planes
from monai_cmr_moco.ventricle.slices import basal_change_ml, slice_sums_ml
from monai_cmr_moco.ventricle.smoothing import Beat
from monai_cmr_moco.ventricle.threads import one_blas_thread
from monai_cmr_moco.ventricle.valve import Valve, fit_valve
from monai_cmr_moco.ventricle.walls import fit_walls

_FEWEST_SLICES: Final = 3


@one_blas_thread
def fit_ventricle(
    sections: Sequence[Section],
    frame_count: int | None = None,
    frame_interval_ms: float | None = None,
    *,
    shifts: Tensor | None = None,
    drawn: Collection[int] = (),
) -> Ventricle:
    """Fit the left ventricle's surfaces to all planes and frames, and measure both ventricles.

    Args:
        sections: A short-axis stack and any long-axis views, at their corrected positions, each with all its frames.
        frame_count: How many frames the result has. By default, as many as most slices have.
        frame_interval_ms: The time between those.
        shifts: (planes, 3): the correction that was applied. Sums of slices then use the spacing as acquired.
        drawn: The frames that the user labelled, if networks labelled the rest. They are not smoothed, and one near
            the largest or the smallest volume is end-diastole or end-systole.

    Raises:
        StudyError: If fewer than three slices show the cavity.

    Examples:
        >>> from monai_cmr_moco.simulation import simulate_study
        >>> sections = simulate_study(motion_mm=0, frames=10, labels_only=True).sections(range(10))
        >>> ventricle = fit_ventricle(sections)
        >>> ventricle.end_diastole, ventricle.end_systole, ventricle.endocardium.shape
        (0, 4, (10, 961, 3))
    """
    _require_slices(sum(section.view == "sa" for section in sections))
    sections = on_common_frames(sections, frame_count)
    borders = Borders.of(sections)
    sizes = _cavity_sizes(borders)
    if not borders.shows_valves:
        # The few frames that have long-axis labels are measured best, like those that the user drew.
        drawn = {*drawn, *np.flatnonzero(borders.has_hinges.any(axis=1)).tolist()}
    beat = Beat.of(sizes, drawn)
    borders = borders.at(beat.labelled)
    valve = fit_valve(borders, beat)
    walls = fit_walls(borders, valve, beat)

    stack = list(compress(sections, borders.short_axis))
    seen_septum = anatomy.septum_direction([section.at([extreme_frames(sizes, drawn)[0]]) for section in stack])
    septum = septum_by_planes(sections, borders.axes) if seen_septum is None else seen_septum
    vertices, thickness = mesh.with_thickness(mesh.sample_walls(walls, valve, borders.axes @ septum))
    walled = borders.shown[..., EPICARDIUM].any(axis=1)
    vertices[~walled, EPICARDIUM] = thickness[~walled] = np.nan
    vertices, thickness = beat.spread(vertices @ borders.axes), beat.spread(thickness)

    volumes = mesh.volume_ml(vertices)
    diastole, systole = extreme_frames(volumes[:, ENDOCARDIUM], drawn)
    diastolic = borders.at(np.flatnonzero(beat.labelled) == diastole)
    is_whole = spans_ventricle(diastolic)
    levels = borders.levels - (0 if shifts is None else shifts.numpy(force=True) @ borders.axes[2])
    pool, muscle = (
        slice_sums_ml(label_areas(stack, value), levels[borders.short_axis]) for value in (BLOOD_POOL, MYOCARDIUM)
    )
    right = _right_volumes(stack, levels[borders.short_axis], borders, valve, beat, diastole)
    valves_seen = beat.spread(np.logical_or(borders.has_hinges.any(axis=1), borders.shows_valves))
    curves = Curves(
        lv_ml=volumes[:, ENDOCARDIUM],
        mass_g=np.diff(volumes)[:, 0] * MYOCARDIUM_G_PER_ML,
        rv_ml=right,
        slices_ml=pool,
        slices_mass_g=muscle * MYOCARDIUM_G_PER_ML,
        length_mm=np.where(valves_seen > 0, mesh.meridian_length(vertices[:, ENDOCARDIUM]), np.nan),
        circumference_mm=mesh.circumference(vertices[:, ENDOCARDIUM]),
    )
    curves = curves if is_whole else curves.without_volumes()
    measures = curves.measures(diastole, systole) | {"surface_distance_mm": float(np.nanmean(np.abs(walls.distances)))}

    oriented = has_orientation(borders.axes)
    segment_thickness = np.full((2, len(SEGMENT_NAMES)), np.nan)
    for phase, frame in enumerate((diastole, systole)):
        if frame is not None and (oriented or seen_septum is not None):
            segment_thickness[phase] = segment_means(thickness[frame])
    return Ventricle(
        endocardium=vertices[:, ENDOCARDIUM],
        epicardium=vertices[:, EPICARDIUM],
        faces=mesh.FACES,
        segments=mesh.aha_segments(),
        thickness_mm=thickness,
        axes=_heart_axes(vertices[diastole, ENDOCARDIUM], septum),
        times_ms=np.arange(len(sizes)) * (frame_interval_ms or np.nan),
        lv_volume_ml=curves.lv_ml,
        lv_mass_g=curves.mass_g,
        rv_volume_ml=curves.rv_ml,
        end_diastole=diastole,
        end_systole=systole,
        segment_thickness_mm=segment_thickness,
        measures=measures,
        notices=(
            *notices.doubts(volumes[:, ENDOCARDIUM], measures, walls, beat, drawn),
            *notices.omissions(borders, volumes[:, ENDOCARDIUM], measures, beat),
            *notices.of_stack(is_whole, may_miss_base(diastolic)),
            *notices.of_septum(seen_septum is not None, oriented),
        ),
    )


def _right_volumes(
    stack: Sequence[Section], levels: Floats, borders: Borders, valve: Valve, beat: Beat, diastole: int
) -> Floats:
    """(frames,): the right ventricle's sums of slices, with a base that moves as the left ventricle's is seen to."""
    areas = label_areas(stack, RIGHT_VENTRICLE)[beat.labelled]
    volumes = slice_sums_ml(areas, levels)
    if borders.shows_valves and np.isfinite(volumes).all():
        change = basal_change_ml(areas, levels, borders.gap, valve.heights, int(beat.labelled[:diastole].sum()))
        volumes = beat.smooth(volumes + change)
    return beat.spread(volumes)


def _require_slices(count: int) -> None:
    if count < _FEWEST_SLICES:
        message = f"The ventricle's surface needs its cavity on {_FEWEST_SLICES} short-axis slices, but has {count}."
        raise StudyError(message, "too few slices")


def _cavity_sizes(borders: Borders) -> Floats:
    """(frames,): a rough measure of the cavity's volume, or NaN for a frame that is not labelled."""
    stack = borders.short_axis
    shown = borders.shown[:, stack]
    _require_slices(len(np.unique(borders.levels[stack][shown[..., ENDOCARDIUM].any(axis=0)].round())))
    counts = shown.any(axis=-1).sum(axis=1)
    # By end-systole the ventricle has left some slices, but never half of them.
    labelled = (counts >= max(counts.max() / 2, 2)) & shown[..., ENDOCARDIUM].any(axis=1)
    _require_slices(_FEWEST_SLICES if labelled.any() else int(counts.max()))
    return np.where(labelled, np.sum(borders.radii[:, stack, ENDOCARDIUM] ** 2, axis=1), np.nan)


def _heart_axes(endocardium: Floats, septal: Floats) -> Floats:
    """(4, 4) with its origin halfway from the apex to the middle of the valve plane."""
    apex, base = endocardium[0], mesh.rim_centre(endocardium)
    basal = geometry.unit(base - apex)
    anterior = geometry.unit(np.cross(basal, septal))
    axes = np.eye(4)
    axes[:3] = np.column_stack([np.cross(anterior, basal), anterior, basal, (apex + base) / 2])
    return axes
