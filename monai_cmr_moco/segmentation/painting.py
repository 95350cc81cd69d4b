"""Resampling the log-odds of detections: to labels on an image's own grid, and between frames."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.canvas import affine_of
from monai_cmr_moco.segmentation.detection import CHANNELS, SIDES, Detection, Look, Side
from monai_cmr_moco.segmentation.looking import outline_of
from monai_cmr_moco.segmentation.window import Window


def paint(image: Section, detections: Mapping[int, Detection]) -> None:
    """Write each frame's regions into the labels of ``image``, where they are still blank.

    The log-odds are interpolated, not the labels, so that contours are as fine as the image's own pixels.
    """
    alike = defaultdict(list)
    for frame, detection in detections.items():
        if detection.regions:
            alike[detection.look.canvas, detection.look.window].append(frame)
    for (canvas, _), frames in alike.items():
        outline = outline_of([region for frame in frames for region in detections[frame].regions])
        rim = geometry.pixel_spacing(affine_of(canvas)).max() / geometry.pixel_spacing(affine_of(image)).min()
        target = Window.around(geometry.world_to_pixel(affine_of(image), outline), rim, image.labels.shape)
        log_odds = torch.stack([detections[frame].log_odds() for frame in frames])
        painted = _as_labels(_resample(log_odds, detections[frames[0]].look, image, target))
        for frame, each in zip(frames, painted, strict=True):
            image.labels[frame][target.slices] = each


def _as_labels(log_odds: Tensor) -> Tensor:
    """The labels (N, X, Y) of ``log_odds`` (N, 3, X, Y), which it overwrites."""
    is_left, is_pool, is_right = log_odds.gt_(0).unbind(1)
    return torch.lerp(is_right * RIGHT_VENTRICLE, is_pool * (BLOOD_POOL - MYOCARDIUM) + MYOCARDIUM, is_left).byte()


def interpolate(detection: Detection, before: Detection, after: Detection, sides: Sequence[Side]) -> Detection:
    """``detection`` with the ventricles of these ``sides`` halfway between those of two other frames."""
    look, log_odds = detection.look, detection.log_odds()
    first, second = (_resample(each.log_odds()[None], each.look, look.canvas, look.window) for each in (before, after))
    regions = {side: detection.of(side) for side in SIDES}
    for side in sides:
        log_odds[CHANNELS[side]] = (first[0, CHANNELS[side]] + second[0, CHANNELS[side]]) / 2
        one, other = before.of(side), after.of(side)
        regions[side] = one.merged(other) if one and other else None
    return Detection(look, log_odds, *regions.values())


def _resample(log_odds: Tensor, source: Look, plane: Section, target: Window) -> Tensor:
    """``log_odds`` (N, 3, X, Y), from the window of ``source`` to the ``target`` pixels of ``plane``."""
    if source.canvas is plane and source.window == target:
        return log_odds
    steps = np.add(target[:2], [[0, 0], [1, 0], [0, 1]])
    points = geometry.world_to_pixel(affine_of(source.canvas), geometry.pixel_to_world(affine_of(plane), steps))
    origin, down, across = ((2 * (points - source.window[:2]) + 1) / source.window.shape - 1).tolist()
    rows, columns = (torch.arange(length, dtype=torch.float32, device=log_odds.device) for length in target.shape)
    axes = [origin[k] + (down[k] - origin[k]) * rows[:, None] + (across[k] - origin[k]) * columns for k in (1, 0)]
    sampled = functional.grid_sample(log_odds.flatten(0, 1)[None], torch.stack(axes, dim=-1)[None], align_corners=False)
    return sampled.view(len(log_odds), -1, *target.shape)
