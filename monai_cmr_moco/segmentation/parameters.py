"""The segmenter's tuned constants. A confidence is the mean probability of a region's pixels."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RegionParameters:
    """What counts as a ventricle in one image."""

    fewest_pixels: int = 6  # less is a speck
    least_confidence: float = 0.7  # true sections, even of the apex, rarely score lower
    likely: float = 0.8  # a right-heart view scores less, and a ventricle behind an artefact more
    sure: float = 0.9  # other organs rarely score higher
    clear: float = 0.94  # below this, a careful look pays
    sound: float = 0.95  # a ventricle in an image without artefacts scores from this to 0.98
    least_pool_share: float = 0.02  # of the area: a hypertrophic ventricle nearly empties in systole
    most_pool_share: float = 0.9  # a dilated one still has its myocardium
    settled_log_odds: float = 4  # what a label counts for beside a network's output: as much as a sure pixel


@dataclass(frozen=True)
class WindowParameters:
    """What the network is shown, in pixels of the canvas."""

    context: int = 16  # seen around a window, but not labelled; with less, the right ventricle is missed at its ends
    least_short_axis: int = 96  # seen of a side, as in training; with less, the right ventricle's apex flickers
    clearance: int = 2  # a region nearer to the window's edge may have been cut
    margin: int = 4  # around regions that were seen in the same plane
    wide_margin: int = 8  # around those seen coarsely, in part, or in another plane
    step: int = 8  # windows come in few sizes, which fill batches
    closer_zoom: float = 1.4  # of a careful look; beyond 1.6 the networks were not trained


@dataclass(frozen=True)
class SearchParameters:
    """Finding the heart and its scale. Sizes are multiples of an adult's."""

    short_axis_mm2: float = 3600  # an adult's widest section, with the myocardium
    long_axis_mm2: float = 5400  # the same in a long-axis view
    usual_sizes: tuple[float, float] = (0.75, 1.5)  # the networks need no zoom for these
    off_centre_mm: float = 130  # planes are planned around the heart; a survey finds one that reaches further out
    survey_sizes: tuple[float, ...] = (1, 0.6, 0.35, 0.2, 0.12)  # tried in turn; the networks see 0.7 to 1.6 of each
    largest_survey_pixels: int = 400  # of a side: a small heart has a small field of view too
    largest_canvas_pixels: int = 640  # of a side: a speck must not pass for a tiny heart, and fill the memory
    survey_places: tuple[float, ...] = (0.5, 0.3, 0.7)  # along a stack
    starting_phases: tuple[float, ...] = (0, 0.5)  # of the heartbeat, tried in turn
    convincing_share: float = 0.4  # of a stack's slices; another organ does not pass for a ventricle in so many
    convincing_slices: int = 6  # suffice in a long stack, which reaches far beyond the ventricle
    wide_share: float = 0.5  # of the widest section's area; the apex and the aortic root have less
    reach_mm: float = 25  # the most that a breath-hold displaces a plane, or the heartbeat moves the base


@dataclass(frozen=True)
class StackParameters:
    """Which regions of a short-axis stack belong to the heart."""

    off_axis_mm: float = 45  # a displaced slice, in a tilted stack through a bent ventricle
    beyond_ends_mm: float = 40  # a displaced slice, past one that was missed
    widening: float = 1.2  # of the area; towards the apex, a doubtful section that grows by more is not the ventricle
    root_height_mm: float = 15  # above the last wide section; lower down, a small region is the base itself


@dataclass(frozen=True)
class CineParameters:
    """Which frames vouch for each other."""

    fewest_frames: int = 10  # fewer are not neighbours in time
    jump_share: float = 0.35  # of a region's area; a ventricle does not change so much and return within two frames
    dense_frames: int = 40  # from this count on, frames are under 25 ms apart: closer than they are acquired
    steady_share: float = 0.15  # of the area; if two frames differ by less, the one between them is interpolated


REGIONS = RegionParameters()
WINDOWS = WindowParameters()
SEARCH = SearchParameters()
STACK = StackParameters()
CINE = CineParameters()
