"""Bringing one study's result up to date. Every way of running a cohort calls this."""

import errno
import traceback
from dataclasses import asdict, replace
from pathlib import Path

from monai_cmr_moco.core.devices import list_devices
from monai_cmr_moco.core.digests import file_sha256
from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import Study, StudyLocation
from monai_cmr_moco.io.writers import read_shifts
from monai_cmr_moco.pipeline import steps
from monai_cmr_moco.pipeline.batches import Executor, Gpus, segmenter_for
from monai_cmr_moco.pipeline.edits import EditedFiles
from monai_cmr_moco.pipeline.exam import Exam, share_a_plane
from monai_cmr_moco.pipeline.output_folder import NAME_TAKEN, RECORD, SHIFTS, OutputFolder, file_digests
from monai_cmr_moco.pipeline.outputs import measure_and_write
from monai_cmr_moco.pipeline.provenance import Provenance
from monai_cmr_moco.pipeline.record import Record, library_versions
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.summary import Summary, summary_row

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def update_result(
    location: StudyLocation, output: OutputFolder, settings: Settings, gpus: Gpus | None = None
) -> Summary:
    """Correct a study, unless its result is up to date. A fault of the study is noted and returned, not raised.

    Raises:
        MocoError: If no study could succeed: the settings are wrong, or the disk is full.
    """
    executor, weights = Executor(settings, gpus), _weights(settings)
    try:
        summary = _update(location, output, settings, executor, Provenance.of(location, settings, weights))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise MocoError(f"The disk of {output.path} is full; make room, and the same command resumes.") from None
        return output.note_failure(location.name, *explain_failure(error, location))
    output.forget_failure(location.name)
    return summary


def _weights(settings: Settings) -> dict[str, str]:
    segmenter = segmenter_for(settings, list_devices(settings.device)[0])  # which refuses a precision that it lacks
    hashes = {str(name): digest for name, digest in segmenter.fingerprints.items()}
    if settings.shape_model:
        from monai_cmr_moco.ventricle.shape_model import ShapeModel

        ShapeModel.load(settings.shape_model)  # a bad file stops the run, rather than fail each study
        hashes["shape_model"] = file_sha256(settings.shape_model)
    return hashes


def _update(
    location: StudyLocation, output: OutputFolder, settings: Settings, executor: Executor, provenance: Provenance
) -> Summary:
    place, earlier = output.path / location.name, output.earlier_result(location.name, provenance)
    edited = EditedFiles.find(place, earlier)
    if earlier and (edited.new or earlier.recipe.equals(provenance, "outputs", "edits")):  # it keeps its outputs
        settings = replace(settings, outputs=settings.outputs.union(earlier.recipe.outputs))
    provenance = replace(provenance, outputs=sorted(settings.outputs), edits=edited.digests)
    if earlier and earlier.recipe.equals(provenance) and output.is_intact(location.name, earlier):
        output.clear_workspace(location.name)  # a run may have been killed just after its result appeared
        return earlier.summary

    result = steps.find_shifts(location, settings, executor)
    exam = Exam.of(result.study)
    if earlier and not _is_same_exam(result.study, exam, earlier, place):
        message = f"{place} is the result of another exam; give this one another name or output folder."
        raise StudyError(message, NAME_TAKEN)
    study, edits = edited.read(result.study)
    result = steps.follow_heartbeat(replace(result, study=study), settings, executor, edits)

    with output.replacing(location.name, superseded=edited.new) as folder:
        result = measure_and_write(result, settings, folder)
        files = file_digests(folder)
        edited.keep_in(folder)
        summary = _summary(result, provenance, provenance.result_id(files[SHIFTS]))
        Record(
            summary=summary,
            notices=[asdict(notice) for notice in result.notices],
            recipe=provenance,
            exam=exam,
            environment=executor.environment | library_versions(),
            left_out=[asdict(item) for item in result.study.left_out],
            files=files,
            label_frame=result.end_diastole,
        ).save(folder / RECORD)
    return summary


def _is_same_exam(study: Study, exam: Exam, earlier: Record, place: Path) -> bool:
    if exam.contradicts(earlier.exam):
        return False
    if (exam.images and earlier.exam.images) or not (place / SHIFTS).is_file() or not (place / SHIFTS).stat().st_size:
        return True
    return share_a_plane(study, (plane.affine for plane in read_shifts(place / SHIFTS)))


def _summary(result: Result, provenance: Provenance, result_id: str) -> Summary:
    statuses = result.correction.statuses
    return summary_row(
        result.study.name,
        result.status,
        "; ".join(map(result.describe, result.notices)),
        planes=len(statuses),
        planes_aligned=statuses.count("aligned"),
        method=result.method,
        notices=" ".join(dict.fromkeys(notice.code for notice in result.notices)),
        version=provenance.release,
        result=result_id,
        **result.figures,
    )


def explain_failure(error: Exception, location: StudyLocation) -> tuple[str, str]:
    """The message and the cause of a failure. Paths below the study may hold identifiers, so it quotes none."""
    if isinstance(error, MocoError):
        return str(error), error.cause if isinstance(error, StudyError) else "bad input"
    if isinstance(error, OSError) and error.strerror:
        file = Path(str(error.filename or ""))
        is_input = not error.filename or any(path in file.parents for path in location.paths)
        return f"{f'A file of {location.name}' if is_input else file}: {error.strerror}.", "file error"
    if isinstance(error, MemoryError):
        return f"{location.name} needs more memory than is free; try again with fewer --workers.", "out of memory"
    # Another library's message may quote a header, so only say where it arose.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{location.name} met an unexpected {type(error).__name__} ({where}); please report it.", "unexpected error"
