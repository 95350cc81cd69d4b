"""A file on disk or inside a zip archive. Archives are read in place: nothing is unpacked."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import BinaryIO, Final, cast
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from isal import isal_zlib

from monai_cmr_moco.core.errors import MocoError, StudyError

DAMAGED: Final = "damaged file"

_IN_MEMORY_BYTES: Final = 2**20  # Parsers make hundreds of small reads, which are twice as fast from memory.
_LOCAL_HEADER: Final = struct.Struct("<26xHH")  # A zip member's header ends in the lengths of its name and extras.
_ENCRYPTED: Final = 0x1


@dataclass(frozen=True)
class StudyFile:
    """A file on disk, or a member of a zip archive.

    Attributes:
        name: Its path within the study, with forward slashes.
        path: The file itself, or the archive that holds it.
        size: Its length in bytes, unpacked.
        member: Its entry in the archive, if it is in one.
        alias: What stands for ``name`` in messages, if that may identify the patient, as the names that a PACS chose.
    """

    name: str
    path: Path
    size: int
    member: ZipInfo | None = field(default=None, compare=False, repr=False)
    alias: str = field(default="", compare=False)

    @classmethod
    def at(cls, path: "str | Path | StudyFile") -> "StudyFile":
        """The file at ``path``, which may lead into an archive, as in ``study.zip/lv_sa.nii.gz``."""
        if isinstance(path, StudyFile):
            return path
        if (path := Path(path)).is_file():
            return cls(path.name, path, path.stat().st_size)
        for archive in path.parents:
            if is_archive(archive.name) and archive.is_file():
                for file in archive_members(archive, prefix=""):
                    if file.full_path == path:
                        return file
        raise StudyError(f"{path} does not exist.", "missing input")

    def __str__(self) -> str:
        """What messages call it."""
        return self.alias or self.name

    @property
    def full_path(self) -> Path:
        """The path from which :meth:`at` finds this file again."""
        return self.path / _member_name(self.member) if self.member else self.path

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def basename(self) -> str:
        return self.name.rpartition("/")[2]

    def open(self) -> BinaryIO:
        """A seekable stream of the file's bytes, for a ``with`` block."""
        is_small = self.size <= _IN_MEMORY_BYTES
        if self.member is None:
            return BytesIO(self.path.read_bytes()) if is_small else self.path.open("rb")
        if is_small and self.member.compress_type in (ZIP_STORED, ZIP_DEFLATED):
            return BytesIO(self._unpack(self.member, self.size))
        with ZipFile(self.path) as archive:  # The stream keeps the archive open.
            return cast(BinaryIO, BufferedReader(archive.open(self.member)))  # type: ignore[type-var]

    def head(self, count: int) -> bytes:
        """The first ``count`` bytes, or all if there are fewer. The rest is not read, nor unpacked."""
        if self.member and self.member.compress_type in (ZIP_STORED, ZIP_DEFLATED):
            return self._unpack(self.member, min(count, self.size))
        with self.open() if self.member else self.path.open("rb") as stream:
            return stream.read(min(count, self.size))

    def _unpack(self, member: ZipInfo, count: int) -> bytes:
        # Ten times as fast as through ZipFile, which would parse the whole directory again and inflate with zlib.
        with self.path.open("rb") as archive:
            archive.seek(member.header_offset)
            archive.seek(sum(_LOCAL_HEADER.unpack(archive.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
            content = archive.read(min(member.compress_size, count + count // 4 + 1024))
        if member.compress_type == ZIP_DEFLATED:
            content = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS).decompress(content, max(count, 1))
        if count == self.size and isal_zlib.crc32(content) != member.CRC:
            raise BadZipFile("wrong checksum")
        return content[:count]


def damaged(file: StudyFile) -> StudyError:
    """The error for a file that cannot be decoded."""
    return StudyError(f"{file} is truncated or corrupt; copy or export it again.", DAMAGED)


@contextmanager
def decoding(file: StudyFile) -> Iterator[None]:
    """Turn whatever a parser raises on a broken file into one sentence, without its text, which may quote a header."""
    try:
        yield
    except (MocoError, MemoryError):
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise StudyError(f"{file} cannot be opened: {error.strerror}.", "unreadable file") from None
    except Exception:
        raise damaged(file) from None


def is_archive(name: str) -> bool:
    return name.lower().endswith(".zip")


def is_hidden(name: str) -> bool:
    """Whether a file or folder is the operating system's, or a result that is still being written."""
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _member_name(member: ZipInfo) -> str:
    return "/".join(part for part in member.filename.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def archive_members(path: Path, prefix: str, alias: str = "") -> Iterator[StudyFile]:
    """The files in an archive, with names that start with ``prefix``. Messages call the archive ``alias``."""
    with decoding(whole := StudyFile(path.name, path, 0, alias=alias)), ZipFile(path) as archive:
        members = archive.infolist()
    for member in members:
        name = _member_name(member)
        if not name or member.is_dir() or any(map(is_hidden, name.split("/"))):
            continue
        if member.flag_bits & _ENCRYPTED:
            raise StudyError(f"{whole} is protected by a password; unpack it first.", "unreadable file")
        yield StudyFile(prefix + name, path, member.file_size, member)
