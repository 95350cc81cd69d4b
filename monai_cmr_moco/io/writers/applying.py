"""A saved table of shifts applied to other files of the same planes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeVar

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.staging import staged_files
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.core.views import image_name
from monai_cmr_moco.io.dicom.frames import read_header
from monai_cmr_moco.io.dicom.seg import frame_grids, opened
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.guide_points import is_guide_point_file, is_slice_info, read_slice_info
from monai_cmr_moco.io.listing import list_files
from monai_cmr_moco.io.names import is_volume
from monai_cmr_moco.io.volumes import is_label_file
from monai_cmr_moco.io.writers.derived import DerivedSeries, is_corrected, save
from monai_cmr_moco.io.writers.dicom import moved_seg
from monai_cmr_moco.io.writers.guide_points import MARK_FILE, write_guide_points
from monai_cmr_moco.io.writers.matching import find_plane, has_field_of_view
from monai_cmr_moco.io.writers.overlap import fits_corrected_stack
from monai_cmr_moco.io.writers.shifts import PlaneShift, read_shifts
from monai_cmr_moco.io.writers.stacks import slice_affines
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
    outcomes: list[Applied] = []
    with staged_files(output) as folder:
        copier = _Copier(table, folder, content)
        for path in inputs:
            files = list_files(StudyLocation(path.name, (path,)))
            found = [outcome for file in files if (outcome := copier.copy(file, files))]
            if not found:
                is_part = is_guide_point_file(path.name)
                fix = "give the folder of guide points" if is_part else "give NIfTI, NRRD, MetaImage or DICOM files"
                raise MocoError(f"{path} holds nothing that can be shifted; {fix}.")
            if not any(outcome.moved for outcome in found):
                raise MocoError(f"{path} lies in none of the planes of {table}; give uncorrected files of that study.")
            outcomes += found
        copier.finish()
    return outcomes


class _Copier:
    """Writes corrected copies of files into one folder."""

    def __init__(self, table: Path, folder: Path, content: Content | None) -> None:
        self.planes, self.folder, self.content = read_shifts(table), folder, content
        self.result, self.series = table.parent, DerivedSeries()
        self.names: set[str] = set()
        self.segs: dict[StudyFile, dict[int, PlaneShift]] = {}

    def copy(self, file: StudyFile, others: Sequence[StudyFile]) -> Applied | None:
        """Write ``file`` if it shows any of the planes. None if it is in no format that can be shifted."""
        if is_volume(file.name):
            return self._volume(file)
        if is_slice_info(file.basename):
            beside = [other for other in others if other.folder == file.folder]
            return self._guide_points(file, beside) if len(beside) > 1 else None
        return self._dicom(file)

    def _volume(self, file: StudyFile) -> Applied:
        volume = open_beside(file, self.planes)
        # A stack that was corrected without a position lies in its own axes, and so do the other files on its grid.
        first = volume.affine, volume.shape[:2]
        if not volume.has_position and not (
            (plane := find_plane(*first, self.planes)) and has_field_of_view(*first, plane)
        ):
            raise MocoError(f"{file} does not say where it lies in the scanner; save it with its images' affine.")
        slices = {index: (affine, volume.shape[:2]) for index, affine in enumerate(slice_affines(volume))}
        content = self.content or ("images" if is_label_file(volume) is False else "labels")
        if found := self._match(file, slices, volume.is_corrected):
            if content == "labels" and fits_corrected_stack(volume, found, self.result):
                raise MocoError(
                    f"{file} was drawn on the corrected stack, as the labels in {self.result} show; it needs no shift."
                )
            write_moved(volume, found, self.planes, self.folder / file.name, labels=content == "labels")
        return Applied(file.name, content, len(found), len(slices))

    def _guide_points(self, info: StudyFile, beside: Sequence[StudyFile]) -> Applied:
        slices = {key: (affine, None) for key, affine in read_slice_info(info).items()}
        if found := self._match(info, slices, has_mark=any(file.basename == MARK_FILE for file in beside)):
            files = [file for file in beside if is_guide_point_file(file.basename)]
            write_guide_points(files, found, self.folder / info.folder)
        return Applied(info.name, "guide points", len(found), len(slices))

    def _dicom(self, file: StudyFile) -> Applied | None:
        header = read_header(file)
        if header and header.error:
            raise header.error
        if not header or not header.frames:
            return self._seg(file) if header else None
        slices = {
            frame.frame_number: (affine, frame.pose.shape)
            for frame in header.frames
            if (affine := frame.pose.affine) is not None
        }
        if found := self._match(file, slices, is_corrected(file)):
            copies, path = self.series.derive(file, found), self.folder / file.name
            for plane, copy in copies.items():
                part = f"_{image_name(plane.view)}_{plane.index:02}" if len(copies) > 1 else ""
                save(copy, path.with_stem(path.stem + part))
        return Applied(file.name, "DICOM", len(found), len(header.frames))

    def _seg(self, file: StudyFile) -> Applied | None:
        with opened(file, pixels=False) as seg:
            if seg.get("Modality") != "SEG":
                return None
            slices = dict(enumerate(frame_grids(seg)))
        if found := self._match(file, slices, is_corrected(file)):
            self.segs[file] = found
        return Applied(file.name, "DICOM", len(found), len(slices))

    def finish(self) -> None:
        """Write the segmentations, which refer to the copies of the images."""
        for file, planes in self.segs.items():
            save(moved_seg(file, planes, self.series), self.folder / file.name)

    def _match(
        self, file: StudyFile, slices: Mapping[_Key, tuple[Floats, tuple[int, int] | None]], has_mark: bool
    ) -> dict[_Key, PlaneShift]:
        """The plane of each slice that has one, given its affine and shape, unless the file cannot be written."""
        found = {key: plane for key, grid in slices.items() if (plane := find_plane(*grid, self.planes))}
        corrected = [replace(plane, affine=geometry.translated(plane.affine, plane.shift)) for plane in self.planes]
        if has_mark or any(find_plane(*grid, corrected) for key, grid in slices.items() if key not in found):
            raise MocoError(f"{file} is already corrected; apply shifts to uncorrected files only.")
        if found and file.name.lower() in self.names:
            raise MocoError(f"Two inputs are called {file}; give each its own output folder.")
        self.names |= {file.name.lower()} if found else set()
        return found
