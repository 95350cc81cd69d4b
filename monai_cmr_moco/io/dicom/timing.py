"""Putting the frames that were taken at one position into time order."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Final

import numpy as np

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.io.dicom.frames import Frame

_LONGEST_BEAT_MS: Final = 3000
_FEWEST_FRAMES: Final = 4  # Fewer are evenly spaced by chance.


def breath_holds(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The frames of one series and position, split up if the slice was repeated or exported twice."""
    return [hold for copy in _copies(frames) for hold in _sweeps(copy)]


def _copies(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Frames that share a number go to different cines."""
    keys: list[object] = [frame.place for frame in frames]
    if len(set(keys)) == 1:
        keys = [(frame.trigger_ms, frame.temporal_position) for frame in frames]
    if len(set(keys)) in (1, len(frames)):
        return [list(frames)]
    seen: Counter[object] = Counter()
    copies = defaultdict(list)
    for key, frame in sorted(zip(keys, frames, strict=True), key=lambda pair: pair[1].acquisition_time):
        copies[seen[key]].append(frame)
        seen[key] += 1
    return list(copies.values())


def _sweeps(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Frames that are numbered through more than one heartbeat go to one cine for each."""
    frames = sorted(frames, key=lambda frame: frame.place)
    triggers = [frame.trigger_ms or 0 for frame in frames]
    starts = [0, *(n + 1 for n, (before, after) in enumerate(pairwise(triggers)) if after < before), len(frames)]
    sweeps = [frames[start:stop] for start, stop in pairwise(starts)]
    if len(sweeps) > 1 and all(len(sweep) > 1 and _starts_at_trigger(sweep) for sweep in sweeps):
        return sweeps
    times = Counter(triggers)
    if len(times) > 1 and len(set(times.values())) == 1 and len(times) < len(frames):  # Numbered in turns.
        by_time = sorted(frames, key=lambda frame: frame.trigger_ms or 0)
        sweeps = [by_time[turn :: times[triggers[0]]] for turn in range(times[triggers[0]])]
        if len(times) >= _FEWEST_FRAMES and _starts_at_trigger(sweeps[0]):
            return sweeps
    stated = frames[0].stated_count or 0
    if stated >= _FEWEST_FRAMES and len(frames) % stated == 0 and not frame_interval_ms(frames):
        return [frames[start : start + stated] for start in range(0, len(frames), stated)]
    return [frames]


def _starts_at_trigger(frames: Sequence[Frame]) -> bool:
    interval = frame_interval_ms(frames)
    return interval is not None and (frames[0].trigger_ms or 0) < interval


def frame_interval_ms(frames: Sequence[Frame]) -> float | None:
    """The time between frames, if their trigger times are what the name says: even steps through one heartbeat."""
    times = sorted(frame.trigger_ms for frame in frames if frame.trigger_ms is not None)
    if len(times) < max(len(frames), 2) or times[0] < 0 or times[-1] > _LONGEST_BEAT_MS:
        return None
    gaps = np.diff(times)
    if gaps.min() <= 0:
        return None
    steps = gaps / np.sort(gaps)[(len(gaps) - 1) // 2]
    whole_steps = np.round(steps)
    if np.abs(steps - whole_steps).max() > 0.2 or whole_steps.min() < 1 or whole_steps.sum() > 2 * len(frames):
        return None
    return (times[-1] - times[0]) / float(whole_steps.sum())


def in_time_order(frames: Sequence[Frame], source: str) -> list[Frame]:
    """One cine's frames by their trigger times if those can be believed, and otherwise by their numbers."""
    clocks: list[list] = [
        [frame.temporal_position for frame in frames],
        [frame.place for frame in frames],
        [frame.trigger_ms for frame in frames],
        [frame.acquisition_time for frame in frames],
    ]
    if frame_interval_ms(frames):
        clocks.insert(0, clocks[2])
    for times in clocks:
        if len(frames) == 1 or (None not in times and len(set(times)) == len(frames)):
            return [frames[n] for n in sorted(range(len(frames)), key=times.__getitem__)]
    message = f"The frames of {source}, such as {frames[0].file}, have no times or numbers to order them by."
    raise StudyError(message, "no frame order")


def phases(frames: Sequence[Frame], usual_count: int) -> tuple[int, ...]:
    """For each phase of the beat, which of the ordered ``frames`` shows it. A missing one's neighbour stands in."""
    count, interval = len(frames), frame_interval_ms(frames)
    if interval is None or count < _FEWEST_FRAMES:
        return tuple(range(count))
    steps = np.array([frame.trigger_ms for frame in frames]) / interval
    # Some scanners stamp a frame with its middle or its end, so a late first frame proves nothing by itself.
    steps = np.round(steps - steps[0])
    total, stated = int(steps[-1]) + 1, frames[0].stated_count
    # The stated count outlives a thinning of the frames, so more than a few are missing only if the beat has room.
    expected, in_beat = stated or usual_count, (frames[0].beat_ms or 0) / interval
    fills_beat = abs(expected - in_beat) < min(abs(total - in_beat), 0.15 * in_beat)
    if total < expected and (fills_beat or (stated and stated <= total + max(1, total // 10))):
        steps += min(expected - total, int((frames[0].trigger_ms or 0) / interval + 0.1))
        total = expected
    return tuple(np.abs(np.arange(total)[:, None] - steps).argmin(axis=1).tolist())
