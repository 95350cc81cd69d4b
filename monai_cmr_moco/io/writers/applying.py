"""A saved table of shifts applied to other files of the same planes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeVar

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.resampling import shift_labels
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io.dicom.frames import read_header
from monai_cmr_moco.io.files import StudyFile, list_files
from monai_cmr_moco.io.guide_points import is_guide_point_file, is_slice_info, read_slice_info
from monai_cmr_moco.io.labels import is_label_file
from monai_cmr_moco.io.names import is_volume
from monai_cmr_moco.io.pose import pose_affine
from monai_cmr_moco.io.volume import Volume
from monai_cmr_moco.io.writers.dicom import DerivedSeries, is_corrected
from monai_cmr_moco.io.writers.guide_points import MARK_FILE, write_guide_points
from monai_cmr_moco.io.writers.matching import find_plane
from monai_cmr_moco.io.writers.shifts import PlaneShift, read_shifts
from monai_cmr_moco.io.writers.stacks import is_marked, slice_affines
from monai_cmr_moco.io.writers.views import shift_stored_image
from monai_cmr_moco.io.writers.volumes import open_beside, write_moved

Content = Literal["labels", "images"]
_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Applied:
    """What became of a file. Guide points count as one file, their ``SliceInfoFile.txt``.

    Attributes:
        name: Its name, which is also that of its corrected copy.
        content: What it was taken for: ``labels``, ``images``, ``guide points`` or ``DICOM``.
        moved: How many of its slices lie in planes of the table. With none, it is not written.
        total: How many slices it has.
    """

    name: str
    content: str
    moved: int
    total: int


@dataclass(frozen=True)
class _Job:
    outcome: Applied
    write: Callable[[Path], None]


def apply_shifts(table: Path, inputs: Sequence[Path], output: Path, content: Content | None = None) -> list[Applied]:
    """Write corrected copies of files under their own names: all of them or, after an error, none.

    Args:
        table: A ``shifts.csv``.
        inputs: NIfTI, NRRD, MetaImage or DICOM files, or folders or archives of these or of guide points. Each input
            must show some of the table's planes at their original positions.
        output: The folder to write to. No file in it is replaced.
        content: What the volumes hold. By default, that is judged from their pixels and names.

    Raises:
        MocoError: If a file is already corrected, or an input shows none of the planes.
    """
    planes, series = read_shifts(table), DerivedSeries()
    jobs: list[_Job] = []
    for path in inputs:
        found = list(_jobs(list_files(StudyLocation(path.name, (path,))), planes, content, series))
        if not found:
            is_part = is_guide_point_file(path.name)
            fix = "give the folder of guide points" if is_part else "give NIfTI, NRRD, MetaImage or DICOM files"
            raise MocoError(f"{path} holds nothing that can be shifted; {fix}.")
        if not any(job.outcome.moved for job in found):
            raise MocoError(f"{path} lies in none of the planes of {table}; give uncorrected files of the same study.")
        jobs += found
    _write_all([job for job in jobs if job.outcome.moved], output)
    return [job.outcome for job in jobs]


def _jobs(
    files: Sequence[StudyFile], planes: Sequence[PlaneShift], content: Content | None, series: DerivedSeries
) -> Iterator[_Job]:
    for file in files:
        if is_volume(file.name):
            yield _volume_job(open_beside(file, planes), planes, content)
        elif is_slice_info(file.basename):
            beside = [other for other in files if other.folder == file.folder]
            if len(beside) > 1:
                yield _guide_point_job(file, beside, planes)
        elif job := _dicom_job(file, planes, series):
            yield job


def _volume_job(volume: Volume, planes: Sequence[PlaneShift], content: Content | None) -> _Job:
    name = volume.file.name
    if not volume.has_position:
        raise MocoError(f"{name} does not say where it lies in the scanner; save it with the affine of its images.")
    slices = {index: (affine, volume.shape[:2]) for index, affine in enumerate(slice_affines(volume))}
    found = _match(name, slices, planes, is_marked(volume))
    content = content or ("images" if is_label_file(volume) is False else "labels")
    write = partial(write_moved, volume, found, planes, shift_labels if content == "labels" else shift_stored_image)
    return _Job(Applied(name, content, len(found), len(slices)), write)


def _guide_point_job(info: StudyFile, beside: Sequence[StudyFile], planes: Sequence[PlaneShift]) -> _Job:
    slices = {key: (affine, None) for key, affine in read_slice_info(info).items()}
    found = _match(info.name, slices, planes, has_mark=any(file.basename == MARK_FILE for file in beside))
    files = [file for file in beside if is_guide_point_file(file.basename)]
    outcome = Applied(info.name, "guide points", len(found), len(slices))
    return _Job(outcome, lambda path: write_guide_points(files, found, path.parent))


def _dicom_job(file: StudyFile, planes: Sequence[PlaneShift], series: DerivedSeries) -> _Job | None:
    header = read_header(file)
    if header and header.error:
        raise header.error
    if not header or not header.frames:
        return None
    poses = {frame.frame_number: frame.pose for frame in header.frames}
    slices = {
        number: (affine, pose.shape)
        for number, pose in poses.items()
        if (affine := pose_affine(pose.position, pose.orientation, pose.spacing)) is not None
    }
    shifts = {number: plane.shift for number, plane in _match(file.name, slices, planes, is_corrected(file)).items()}
    return _Job(Applied(file.name, "DICOM", len(shifts), len(poses)), partial(series.write, file, shifts))


def _match(
    name: str,
    slices: Mapping[_Key, tuple[Floats, tuple[int, int] | None]],
    planes: Sequence[PlaneShift],
    has_mark: bool,
) -> dict[_Key, PlaneShift]:
    """The plane of each slice that has one, given its affine and shape, unless the file is already corrected."""
    found = {key: plane for key, grid in slices.items() if (plane := find_plane(*grid, planes))}
    corrected = [replace(plane, affine=geometry.translated(plane.affine, plane.shift)) for plane in planes]
    if has_mark or any(find_plane(*grid, corrected) for key, grid in slices.items() if key not in found):
        raise MocoError(f"{name} is already corrected; apply shifts to uncorrected files only.")
    return found


def _write_all(jobs: Sequence[_Job], output: Path) -> None:
    [(name, count)] = Counter(job.outcome.name.lower() for job in jobs).most_common(1)
    if count > 1:
        raise MocoError(f"Two inputs are called {name}; give each its own output folder.")
    output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=output) as staging:
        for job in jobs:
            job.write(Path(staging, job.outcome.name))
        targets = {path: output / path.relative_to(staging) for path in Path(staging).rglob("*") if path.is_file()}
        for target in targets.values():
            if target.exists() or target.is_symlink():
                raise MocoError(f"{target} already exists and is never replaced; choose another output folder.")
        for path, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
