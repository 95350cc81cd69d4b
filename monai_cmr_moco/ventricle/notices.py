"""Why a ventricle's measures should not be trusted, and why some are missing."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.alignment.contours import ENDOCARDIUM, EPICARDIUM
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.ventricle.borders import Borders
from monai_cmr_moco.ventricle.phases import stops_in_systole
from monai_cmr_moco.ventricle.smoothing import Beat
from monai_cmr_moco.ventricle.walls import Walls


@dataclass(frozen=True)
class FunctionLimits:
    """Beyond these, a study needs a review."""

    mass_sd_percent: float = 10.0  # muscle keeps its volume, so this is the labels' error
    two_phases: float = 2 / 3  # a whole beat's standard deviation, over that of its two extremes alone
    jump: float = 0.08  # of the largest volume: how far noise takes a frame from the mean of its neighbours
    curvature: float = 25.0  # and a real curve takes it this much further, over the square of the number of frames
    distance_mm: float = 2.0  # mean, from the contours of any one frame, in an adult; sound studies have under 1.2


LIMITS: Final = FunctionLimits()


def doubts(
    volumes: Floats, measures: Mapping[str, float], walls: Walls, beat: Beat, drawn: Collection[int]
) -> Iterator[Notice]:
    """The reasons for a review, given the cavity's ``volumes`` (frames,)."""
    # Smoothing would hide a jump, so each frame gets back what its own contours say.
    swelling = (
        np.nanmean(walls.distances[:, :, ENDOCARDIUM], axis=(1, 2)) / walls.ellipsoids.semi_axes[:, ENDOCARDIUM, 0]
    )
    raw = volumes * np.exp(2.5 * beat.spread(swelling))
    if len(drawn) < beat.labelled.sum() / 2:
        raw[list(drawn)] = np.nan
    jumps = np.abs(np.diff(raw, 2)) / 2 / np.nanmax(volumes)
    if (jumps > LIMITS.jump + LIMITS.curvature / len(raw) ** 2).any():
        yield Notice("review", "volume_jump", f"the volume curve jumps at frame {np.nanargmax(jumps) + 1}")

    # Users label a few frames or all of them, so a few that are missing were lost.
    if 0.5 < beat.labelled.mean() < 1:
        yield Notice("review", "lost_frames", f"no ventricle was found in frame {beat.labelled.argmin()}")

    if stops_in_systole(volumes):
        yield Notice(
            "review", "partial_heartbeat", "the cine stops before end-systole, so there is no ejection fraction"
        )

    variation = measures.get("mass_sd_percent", 0)
    if variation * (LIMITS.two_phases if beat.labelled.sum() == 2 else 1) > LIMITS.mass_sd_percent:
        yield Notice("review", "mass_varies", f"the myocardial mass varies by {variation:.0f}% over the heartbeat")

    misses = np.nanmean(np.abs(walls.distances), axis=(1, 2, 3))
    if misses.max() > LIMITS.distance_mm * walls.ellipsoids.scale:
        frame = np.flatnonzero(beat.labelled)[misses.argmax()]
        reason = f"the fitted surfaces lie {misses.max():.1f} mm from the contours of frame {frame}"
        yield Notice("review", "poor_surface_fit", reason)


def omissions(borders: Borders, volumes: Floats, measures: Mapping[str, float], beat: Beat) -> Iterator[Notice]:
    """A note for each kind of measure that cannot be known."""
    labelled, frame_count = beat.labelled.sum(), len(beat.labelled)
    if "edv_ml" in measures and "rv_edv_ml" not in measures:
        yield Notice("note", "no_right_ventricle", "no right ventricle is labelled, so it has no measures")
    if labelled == 1:
        yield Notice("note", "one_frame", "the one frame is taken as end-diastole, and gives no ejection fraction")
    elif "es_frame" not in measures and not stops_in_systole(volumes):
        yield Notice("note", "no_contraction", "the frames all show one phase, so there is no ejection fraction")
    elif "es_frame" in measures and "gls_percent" not in measures:
        yield Notice(
            "note", "no_longitudinal_strain", "longitudinal strain needs the valves in a long-axis view at both phases"
        )
    if labelled <= frame_count / 2:
        reason = f"only {labelled} of {frame_count} frames have labels, and so measures"
        yield Notice("note", "unlabelled_frames", reason)
    if not borders.shown[..., EPICARDIUM].any():
        yield Notice("note", "no_myocardium", "no myocardium is labelled, so there is no mass or wall thickness")


def of_stack(is_whole: bool, may_miss_base: bool) -> Iterator[Notice]:
    """A note if the stack does not cover the ventricle, or may not."""
    if not is_whole:
        yield Notice(
            "note", "partial_stack", "the stack covers only part of the ventricle, so it has no volume or mass"
        )
    elif may_miss_base:
        yield Notice(
            "note", "base_doubtful", "the stack may start below the base, which would make its volumes too small"
        )


def of_septum(is_seen: bool, has_orientation: bool) -> Iterator[Notice]:
    """A note if the AHA segments rest on less than a right ventricle in a known orientation."""
    if has_orientation and not is_seen:
        yield Notice("note", "septum_estimated", "the septum's direction is estimated from the planes' orientation")
    elif not has_orientation and not is_seen:
        reason = "with no right ventricle and no orientation, the septum and the AHA segments are unknown"
        yield Notice("note", "septum_unknown", reason)
    elif not has_orientation:
        reason = "the files give no orientation, so the anterior and inferior AHA segments may be swapped"
        yield Notice("note", "anterior_unknown", reason)
