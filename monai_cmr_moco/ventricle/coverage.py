"""Whether a short-axis stack spans the ventricle, as volumes and masses taken from it assume."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.labels import BLOOD_POOL
from monai_cmr_moco.core.section import Section

# A slice at either end often goes unlabelled, and the valves lie obliquely.
_ALLOWED_GAPS: Final = 1.5
_ALLOWED_MM: Final = 5.0


def stack_spans_ventricle(sections: Sequence[Section]) -> bool:
    """False if the long-axis views show cavity well beyond the stack's labels, in the first frame."""
    stack = [section for section in sections if section.view == "sa" and section.labels[0].any()]
    affines = [section.affine.numpy(force=True) for section in stack]
    normal = geometry.plane_normal(affines[0])
    levels = np.sort([affine[:3, 3] @ normal for affine in affines])
    beyond = []
    for section in sections:
        if section.view != "sa" and len(pool := np.argwhere(section.labels[0].numpy(force=True) == BLOOD_POOL)):
            heights = geometry.pixel_to_world(section.affine.numpy(force=True), pool) @ normal
            beyond.append(max(levels[0] - heights.min(), heights.max() - levels[-1]))
    return not beyond or bool(np.median(beyond) <= _ALLOWED_GAPS * np.median(np.diff(levels)) + _ALLOWED_MM)
