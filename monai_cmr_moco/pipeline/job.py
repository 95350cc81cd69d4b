"""The whole job for one study. Every way of running a cohort calls this."""

import errno
import traceback
from dataclasses import asdict, replace
from pathlib import Path

from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.pipeline.assessment import assess
from monai_cmr_moco.pipeline.outputs import write_outputs
from monai_cmr_moco.pipeline.record import Recipe, Record, library_versions
from monai_cmr_moco.pipeline.results import RECORD, Results, file_digests
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import align_study, resolve_device, segmenter_for
from monai_cmr_moco.pipeline.summary import Summary
from monai_cmr_moco.segmentation.weights import file_hash
from monai_cmr_moco.ventricle.shape_model import ShapeModel

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def correct_study(location: StudyLocation, results: Results, settings: Settings) -> Summary:
    """Bring one study's result up to date. A fault of the study is noted and returned, not raised.

    Raises:
        MocoError: If no study could succeed: the settings are wrong, or the disk is full.
    """
    weights = _weights(settings)
    try:
        summary = _update_result(location, results, settings, Recipe.of(location, settings, weights))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise MocoError(f"The disk of {results.folder} is full; make room, and the same command resumes.") from None
        return results.note_failure(location.name, *explain_failure(error, location))
    results.forget_failure(location.name)
    return summary


def _weights(settings: Settings) -> dict[str, str]:
    hashes = {str(view): digest for view, digest in segmenter_for(settings).fingerprints.items()}
    if settings.shape_model:
        ShapeModel.load(settings.shape_model)  # a bad file stops the run, rather than fail each study
        hashes["shape_model"] = file_hash(settings.shape_model)
    return hashes


def _update_result(location: StudyLocation, results: Results, settings: Settings, recipe: Recipe) -> Summary:
    earlier = results.earlier_result(location.name, recipe)
    if earlier and earlier.recipe.gives_shifts_of(recipe):  # so its outputs still hold, and the new ones join them
        settings = replace(settings, outputs=settings.outputs.union(earlier.recipe.outputs))
        recipe = replace(recipe, outputs=sorted(settings.outputs))
        if recipe.outputs == earlier.recipe.outputs and results.is_whole(location.name, earlier):
            return earlier.summary
    aligned = align_study(location, settings)
    assessment = assess(aligned, settings)
    environment = {"device": str(resolve_device(settings.device)), **library_versions()}
    left_out = [asdict(item) for item in aligned.study.left_out]
    with results.replacing(location.name) as folder:
        write_outputs(aligned, assessment, settings, folder)
        Record(assessment.summary, recipe, environment, left_out, file_digests(folder)).save(folder / RECORD)
    return assessment.summary


def explain_failure(error: Exception, location: StudyLocation) -> tuple[str, str]:
    """The message and the cause of a failure."""
    if isinstance(error, MocoError):
        return str(error), error.cause if isinstance(error, StudyError) else "bad input"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or location.name}: {error.strerror}.", "file error"
    # Another library's message may quote a header, so only say where it arose.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{location.name} met an unexpected {type(error).__name__} ({where}); please report it.", "unexpected error"
