"""Reading, segmenting and aligning one study."""

from monai_cmr_moco.alignment import align
from monai_cmr_moco.core.devices import resolve_device
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import Study, StudyLocation
from monai_cmr_moco.core.views import VIEWS
from monai_cmr_moco.io import read_study
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import select_and_label


def segmenter_for(settings: Settings) -> Segmenter:
    return Segmenter(settings.bundles, resolve_device(settings.device))


def align_study(location: StudyLocation, settings: Settings) -> Result:
    """Find a study's shifts, and write nothing."""
    study = read_study(location, settings.choices, use_labels=settings.use_labels)
    frames = tuple(range(study.frame_count)) if settings.frames == "all" else settings.frames
    study, sections = select_and_label(study, segmenter_for(settings), frames, settings.choices)
    try:
        correction = align(sections, settings.method, in_plane_only=settings.in_plane_only)
    except StudyError as error:  # the aligner knows no files
        raise StudyError(f"{str(error).removesuffix('.')} ({_sources(study)}).", error.cause) from None
    return Result(study, frames, sections, correction, settings.method)


def _sources(study: Study) -> str:
    """The file or series of each view, or the first and last of several."""
    described = []
    for view in VIEWS:
        if sources := list(dict.fromkeys(plane.source for plane in study.of_view(view))):
            described.append(sources[0] if len(sources) == 1 else f"{sources[0]} to {sources[-1]}")
    return ", ".join(described)
