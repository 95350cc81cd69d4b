"""A look at one window of one image, and the ventricles that it detects there."""

import math
from dataclasses import dataclass, replace
from typing import Final, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.canvas import affine_of
from monai_cmr_moco.segmentation.components import connected_components, heaviest_component
from monai_cmr_moco.segmentation.parameters import REGIONS, WINDOWS
from monai_cmr_moco.segmentation.window import Window

LEFT, POOL, RIGHT = range(3)
"""The channels of log-odds: of the left ventricle, of blood pool against myocardium, and of the right ventricle."""

Side = Literal["left", "right"]
SIDES: Final[tuple[Side, ...]] = ("left", "right")
CHANNELS: Final = {"left": slice(LEFT, RIGHT), "right": slice(RIGHT, None)}


@dataclass(frozen=True, eq=False)
class Look:
    """A request for the ventricles in one ``window`` of one ``frame``.

    Attributes:
        canvas: A standardised image. A section with labels is measured as it is, without a network.
        is_careful: Whether to average with the image turned by half a turn, at twice the cost.
    """

    canvas: Section
    frame: int
    window: Window
    is_careful: bool = False


@dataclass(frozen=True, eq=False)
class Region:
    """The section through one ventricle, as the host knows it. Positions are in RAS mm.

    Attributes:
        centroid: (3,).
        corners: (N, 3), of a box that bounds it.
        area_mm2: With the myocardium.
        pool_share: How much of it is the left ventricle's blood pool.
        confidence: Its pixels' mean probability of being this ventricle.
        is_cut: Whether it runs into the window's edge, where the image goes on.
    """

    centroid: Floats
    corners: Floats
    area_mm2: float
    pool_share: float
    confidence: float
    is_cut: bool = False

    @property
    def radius_mm(self) -> float:
        """That of a disc with the same area."""
        return math.sqrt(self.area_mm2 / math.pi)

    @property
    def is_convincing(self) -> bool:
        """Whether this is plainly a left ventricle: a blood pool and myocardium, of which the network is sure."""
        return self.confidence > REGIONS.sure and REGIONS.least_pool_share < self.pool_share < REGIONS.most_pool_share

    def merged(self, other: "Region") -> "Region":
        """A region that lies between this and ``other``."""
        return replace(self, corners=np.concatenate([self.corners, other.corners]))


@dataclass(frozen=True, eq=False)
class Detection:
    """What a look found.

    Attributes:
        predicted: The network's log-odds (3, *look.window.shape), on its device. None for a look at labels.
    """

    look: Look
    predicted: Tensor | None
    left: Region | None
    right: Region | None

    @property
    def regions(self) -> list[Region]:
        return [region for region in (self.left, self.right) if region]

    @property
    def is_convincing(self) -> bool:
        return self.left is not None and self.left.is_convincing

    @property
    def is_clear(self) -> bool:
        """Whether a more careful look would find the same."""
        return self.is_convincing and self.confidence > REGIONS.clear

    @property
    def confidence(self) -> float:
        """The left ventricle's, or 0 without one."""
        return self.left.confidence if self.left else 0

    def log_odds(self) -> Tensor:
        """(3, *look.window.shape), in which ``LEFT`` and ``RIGHT`` are positive only in the detection's regions."""
        if self.predicted is None:
            masks = _masks(self.look.canvas.labels[self.look.frame][self.look.window.slices])
            log_odds = (2 * masks - 1) * REGIONS.settled_log_odds
        else:
            log_odds = self.predicted.clone()
        for side in SIDES:
            if self.of(side) is None:
                log_odds[CHANNELS[side]].abs_().neg_()
        return log_odds

    def of(self, side: Side) -> Region | None:
        return self.left if side == "left" else self.right

    def keeping(self, left: bool = False, right: bool = False) -> "Detection":
        """The detection with only these of its ventricles."""
        return Detection(self.look, self.predicted, self.left if left else None, self.right if right else None)


def profiles_of_labels(labels: Tensor) -> Tensor:
    """The profiles of ``best_regions``, for ``labels`` (N, X, Y) that are taken as they are."""
    profiles = _profiles(_masks(labels))
    return torch.cat([profiles, profiles[:, ::2]], dim=1)


def _masks(labels: Tensor) -> Tensor:
    # Torch compares much faster in place than into booleans.
    pool, myocardium, right = (labels.clone().eq_(value) for value in (BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE))
    return torch.stack([pool + myocardium, pool, right], dim=-3).float()


def best_regions(log_odds: Tensor) -> tuple[Tensor, Tensor]:
    """``log_odds`` (N, 3, X, Y) with one connected region of each ventricle, and their profiles.

    Those (N, 5, X + Y) are sums along the rows and the columns of three masks and of both ventricles' probabilities.
    """
    is_left = log_odds[:, LEFT] > 0
    is_right = (log_odds[:, RIGHT] > 0) & ~is_left
    components = connected_components(is_left.byte() + 2 * is_right.byte())
    masks, probabilities = [], []
    for channel, mask in ((LEFT, is_left), (RIGHT, is_right)):
        probability = log_odds[:, channel].sigmoid() * mask
        # The largest region wins, unless the network is much less sure of it.
        best = heaviest_component(components, probability.square().square_().square_()) & mask
        log_odds[:, channel].abs_().mul_(2 * best.float() - 1)
        masks.append(best.float())
        probabilities.append(probability * best)
    masks.insert(POOL, masks[0] * (log_odds[:, POOL] > 0))
    return log_odds, _profiles(torch.stack(masks + probabilities, dim=1))


def _profiles(maps: Tensor) -> Tensor:
    return torch.cat([maps.sum(3), maps.sum(2)], dim=2)


def detection_of(look: Look, log_odds: Tensor | None, profiles: NDArray) -> Detection:
    left, pool, right, left_probability, right_probability = profiles
    regions = _region(look, left, left_probability, pool), _region(look, right, right_probability, 0 * pool)
    return Detection(look, log_odds, *regions)


def _region(look: Look, profile: NDArray, probability: NDArray, pool: NDArray) -> Region | None:
    total, height = float(profile.sum()), look.window.shape[0]
    if total < 2 * REGIONS.fewest_pixels:  # a profile counts each pixel twice
        return None
    affine, axes = affine_of(look.canvas), (profile[:height], profile[height:])
    (top, bottom), (left, right) = ((filled[0], filled[-1]) for axis in axes for filled in axis.nonzero())
    centroid = [axis @ np.arange(len(axis)) * 2 / total for axis in axes]
    pixels = np.array([centroid, (top, left), (top, right), (bottom, left), (bottom, right)]) + look.window[:2]
    is_cut = not look.window.contains(Window.around(pixels, WINDOWS.clearance, look.canvas.labels.shape))
    points = geometry.pixel_to_world(affine, pixels)
    area = total / 2 * float(geometry.pixel_spacing(affine).prod())
    return Region(points[0], points[1:], area, float(pool.sum()) / total, float(probability.sum()) / total, is_cut)
