"""Label files as the ventricles that a shape model is built from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Final

import numpy as np
import torch

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.views import label_name
from monai_cmr_moco.io.names import is_volume
from monai_cmr_moco.io.volumes import Volume, is_label_file, ventricle_values
from monai_cmr_moco.ventricle.shape_model.outline import Outline, measure_outline

_MAX_LAST_SLICE: Final = 0.85  # of the widest slice's radius


def find_stacks(inputs: Sequence[Path], pattern: str | None = None) -> list[Path]:
    """The files among ``inputs``, and those below its folders whose names match ``pattern``.

    Without a pattern, a folder gives its ``lv_sa`` files or, if it has none, all its image files.
    """
    found = []
    for path in inputs:
        if not path.is_dir():
            found.append(path)
            continue
        files = sorted(file for file in path.rglob("*") if is_volume(file.name) and not file.name.startswith("."))
        matching = [file for file in files if file.match(pattern or f"{label_name('sa')}.*")]
        if not (chosen := matching if pattern else matching or files):
            raise MocoError(f"{path} holds no NIfTI, NRRD or MetaImage file{f' named {pattern}' if pattern else ''}.")
        found += chosen
    return list(dict.fromkeys(found))


def read_stack(path: Path, values: tuple[int, ...] | None = None) -> list[Section]:
    """The first frame of a short-axis label stack, which needs a spacing but no position.

    Args:
        path: The file.
        values: Those of the blood pool and the myocardium. By default they are established from the anatomy.
    """
    volume = Volume.open(path)
    if not is_label_file(volume) or not (values := values or ventricle_values(volume)):
        raise StudyError(f"{path} holds no labels.", "not labels")
    stored, (blood_pool, myocardium, *_) = volume.read([0]), values
    labels = torch.from_numpy(np.select([stored == blood_pool, stored == myocardium], [BLOOD_POOL, MYOCARDIUM])).byte()
    return [
        Section("sa", torch.tensor(geometry.slice_affine(volume.affine, index)), labels[..., index])
        for index in range(volume.shape[2])
    ]


def read_outline(path: Path, values: tuple[int, ...] | None = None) -> Outline:
    """The ventricle in a file, as for ``read_stack``. It must be whole enough to learn from."""
    sections = read_stack(path, values)
    try:
        outline = measure_outline(sections)
    except StudyError as error:
        raise StudyError(f"{path}: {error}", error.cause) from None
    if outline.radii[1, -1].mean() > _MAX_LAST_SLICE * outline.size:
        raise StudyError(f"{path} ends too far from the apex to show the ventricle's shape.", "no apex")
    return outline
