"""How well two sets of labels agree: the paper's Table 1, with the base and the apex apart."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

import torch
from monai.metrics import compute_average_surface_distance
from torch import Tensor

from monai_cmr_moco.bundle.targets import Target
from monai_cmr_moco.core import anatomy, geometry
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.window import Window

COUNTS = ("missed_slices", "false_slices")
Row = dict[str, Any]


def within(labels: Tensor, values: list[int]) -> Tensor:
    return torch.isin(labels, labels.new_tensor(values))


def dice(truths: Sequence[Tensor], labels: Sequence[Tensor], value: int) -> float:
    """Over all the planes together. NaN where neither set has the class."""
    pairs = [(truth == value, label == value) for truth, label in zip(truths, labels, strict=True)]
    total = sum(int(first.sum() + second.sum()) for first, second in pairs)
    return 2 * sum(int((first & second).sum()) for first, second in pairs) / total if total else math.nan


def dice_scores(target: Target, truths: Sequence[Tensor], labels: Sequence[Tensor]) -> dict[str, float]:
    return {name: dice(truths, labels, value) for name, value in zip(target.dice_names, target.values, strict=True)}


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


def _parts(target: Target, reference: Sequence[Section]) -> dict[str, range]:
    """The slices of each part. A stack's base and apex are its outermost labelled slices and all beyond."""
    labelled = [index for index, section in enumerate(reference) if within(section.labels, target.values).any()]
    parts = {"all": range(len(reference))}
    if target.view != "sa" or len(labelled) < 3:
        return parts
    first, last = labelled[0], labelled[-1]
    ends = [range(first + 1), range(last, len(reference))]
    onwards = (reference[last].affine - reference[first].affine)[:3, 3].numpy()
    base, apex = ends if onwards @ anatomy.long_axis(reference) > 0 else ends[::-1]
    return parts | {"base": base, "middle": range(first + 1, last), "apex": apex}


def score_case(target: Target, reference: Sequence[Section], labels: Sequence[Tensor]) -> list[Row]:
    """A row for each part of a case, given as planes of one frame in stack order."""
    slices = [_score_slice(target, section, found[0]) for section, found in zip(reference, labels, strict=True)]
    rows = []
    for part, indices in _parts(target, reference).items():
        row: Row = dice_scores(target, [reference[i].labels for i in indices], [labels[i] for i in indices])
        for key in slices[0]:
            values = [slices[index][key] for index in indices]
            row[key] = sum(values) if key in COUNTS else mean(values)
        rows.append({"part": part, **row})
    return rows


def _score_slice(target: Target, reference: Section, found: Tensor) -> Row:
    truth, spacing = reference.labels[0], geometry.pixel_spacing(reference.affine.numpy()).tolist()
    distances = {
        f"{name}_mm": contour_distance(within(truth, values), within(found, values), spacing)
        for name, values in target.contours.items()
    }
    is_there, is_found = (bool(within(labels, target.values).any()) for labels in (truth, found))
    return distances | {"missed_slices": int(is_there > is_found), "false_slices": int(is_found > is_there)}


def summarize(target: Target, rows: Sequence[Row]) -> list[Row]:
    """A row for each view, phase and part: the measures' means and standard deviations, and the counts' sums.

    A cine's frames besides ED and ES are one phase, "other".
    """
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["phase"]):
        groups[row["view"], "other" if row["phase"].startswith("frame ") else row["phase"], row["part"]].append(row)
    table = []
    for (view, phase, part), group in groups.items():
        summary: Row = {"view": view, "phase": phase, "part": part, "cases": len(group)}
        for key in target.measures:
            known = [row[key] for row in group if not math.isnan(row[key])]
            summary |= {key: mean(known), f"{key}_sd": stdev(known) if len(known) > 1 else math.nan}
        table.append(summary | {key: sum(row[key] for row in group) for key in COUNTS})
    return table
