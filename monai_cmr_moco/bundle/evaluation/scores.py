"""How well two sets of labels agree: the paper's Table 1, with the base and the apex apart."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

import torch
from monai.metrics import compute_average_surface_distance
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.window import Window

MEASURES = ("dice_blood_pool", "dice_myocardium", "endocardium_mm", "epicardium_mm")
COUNTS = ("missed_slices", "false_slices")
Row = dict[str, Any]


def dice(truths: Sequence[Tensor], labels: Sequence[Tensor], value: int) -> float:
    """Over all the planes together. NaN where neither set has the class."""
    pairs = [(truth == value, label == value) for truth, label in zip(truths, labels, strict=True)]
    total = sum(int(first.sum() + second.sum()) for first, second in pairs)
    return 2 * sum(int((first & second).sum()) for first, second in pairs) / total if total else math.nan


def contour_distance(first: Tensor, second: Tensor, spacing: Sequence[float]) -> float:
    """The mean symmetric distance in mm between the outlines of two masks (X, Y). NaN if one is empty."""
    if not first.any() or not second.any():
        return math.nan
    box = Window.around((first | second).nonzero().numpy(), 2, first.shape, step=1).slices
    masks = first[box][None, None], second[box][None, None]
    return float(compute_average_surface_distance(*masks, include_background=True, symmetric=True, spacing=spacing))


def mean(values: Sequence[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return fmean(known) if known else math.nan


def parts_of_stack(truths: Sequence[Tensor]) -> dict[str, range]:
    """The slices of each part. Base and apex are the outermost labelled slices and all beyond; the base is wider."""
    areas = torch.tensor([truth.count_nonzero() for truth in truths])
    labelled = areas.nonzero().flatten().tolist()
    parts = {"all": range(len(truths))}
    if len(labelled) < 3:
        return parts
    first, last, half = labelled[0], labelled[-1], len(labelled) // 2
    ends = [range(first + 1), range(last, len(truths))]
    base, apex = ends if areas[labelled[:half]].sum() >= areas[labelled[-half:]].sum() else ends[::-1]
    return parts | {"base": base, "middle": range(first + 1, last), "apex": apex}


def score_case(reference: Sequence[Section], labels: Sequence[Tensor]) -> list[Row]:
    """A row for each part of a case, given as planes of one frame in stack order."""
    truths = [section.labels for section in reference]
    slices = [_score_slice(section, label) for section, label in zip(reference, labels, strict=True)]
    parts = parts_of_stack(truths) if reference[0].view == "sa" else {"all": range(len(truths))}
    rows = []
    for part, indices in parts.items():
        pair = [truths[index] for index in indices], [labels[index] for index in indices]
        row: Row = {
            "part": part,
            "dice_blood_pool": dice(*pair, BLOOD_POOL),
            "dice_myocardium": dice(*pair, MYOCARDIUM),
        }
        row |= {key: mean([slices[index][key] for index in indices]) for key in MEASURES[2:]}
        rows.append(row | {key: sum(slices[index][key] for index in indices) for key in COUNTS})
    return rows


def _score_slice(reference: Section, labels: Tensor) -> Row:
    truth, found = reference.labels[0], labels[0]
    spacing = geometry.pixel_spacing(reference.affine.numpy()).tolist()
    return {
        "endocardium_mm": contour_distance(truth == BLOOD_POOL, found == BLOOD_POOL, spacing),
        "epicardium_mm": contour_distance(truth > 0, found > 0, spacing),
        "missed_slices": int(truth.any() and not found.any()),
        "false_slices": int(found.any() and not truth.any()),
    }


def summarize(rows: Sequence[Row]) -> list[Row]:
    """A row for each view, phase and part: the measures' means and standard deviations, and the counts' sums.

    A cine's frames besides ED and ES are one phase, "other".
    """
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["phase"]):
        groups[row["view"], "other" if row["phase"].startswith("frame ") else row["phase"], row["part"]].append(row)
    table = []
    for (view, phase, part), group in groups.items():
        summary: Row = {"view": view, "phase": phase, "part": part, "cases": len(group)}
        for key in MEASURES:
            known = [row[key] for row in group if not math.isnan(row[key])]
            summary |= {key: mean(known), f"{key}_sd": stdev(known) if len(known) > 1 else math.nan}
        table.append(summary | {key: sum(row[key] for row in group) for key in COUNTS})
    return table
