"""NRRD files written in the form of their source, so that 3D Slicer finds its layers, segments and sequences again.

The header's lines are copied as bytes: pynrrd would drop what is not ASCII from a segment's name, and ITK would turn
the list axis into a spatial one.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Final

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.io.files import StudyFile, decoding

Fields = dict[bytes, bytes]
"""A header's values by their keys, each with its separator: ``b"kinds:"`` or ``b"Segment0_Name:="``."""

# Any other field may identify the patient.
_KEPT: Final = re.compile(
    rb"(type|space|space dimension|space directions|space origin|space units|kinds|labels|units|measurement frame):"
    rb"|(Segment\d+_\w+|Segmentation_\w+|axis \d index (type|values)|DataNodeClassName|MultiVolume\.(NumberOfFrames"
    rb"|FrameLabels|FrameIdentifyingDICOMTag(Name|Units))):="
)
_OFFSET: Final = b"Segmentation_ReferenceImageExtentOffset:="
_FROM_RAS: Final = {b"right-anterior-superior": (1, 1, 1), b"left-anterior-superior": (-1, 1, 1)}
_FROM_RAS.update({b"ras": (1, 1, 1), b"las": (-1, 1, 1)})  # ITK reads every other space as LPS


def is_nrrd(name: str) -> bool:
    return name.lower().endswith((".nrrd", ".nhdr"))


def read_fields(file: StudyFile, added: Sequence[int] = (0, 0, 0)) -> Fields:
    """The fields that a copy keeps. It may have voxels ``added`` before the first along each spatial axis."""
    with decoding(file), file.open() as stream:
        lines = (re.fullmatch(rb"([^:]+:=?)(.*)", line.rstrip(b"\r\n")) for line in takewhile(bytes.strip, stream))
        fields = {line[1]: line[2].strip() for line in lines if line and _KEPT.fullmatch(line[1])}
        if _OFFSET in fields:
            fields[_OFFSET] = _words(np.array(fields[_OFFSET].split(), int) - added)
    return fields


def write_nrrd(path: Path, stored: NDArray, affine: Floats, source: Fields, description: str) -> None:
    """Write ``stored`` (T, Z, Y, X), whose voxel ``(i, j, k)`` lies where ``affine`` says in RAS+ mm."""
    fields = dict(source)
    axes = re.findall(rb"none|\([^)]*\)", fields[b"space directions:"])
    if len(axes) == 3 and len(stored) > 1:  # the source had time on its third axis
        axes, fields[b"kinds:"] = [*axes, b"none"], b"domain domain domain list"
        fields = {key: value for key, value in fields.items() if key not in (b"labels:", b"units:")}
    list_axis = axes.index(b"none") if b"none" in axes else 3
    columns = (affine[:3].T * _FROM_RAS.get(fields.get(b"space:", b"").lower(), (-1, -1, 1))).tolist()
    for axis, column in zip([axis for axis in range(4) if axis != list_axis], columns, strict=False):
        axes[axis] = _vector(column, axes[axis])
    pixels = np.moveaxis(stored, 0, 3 - list_axis) if len(axes) == 4 else stored[0]
    extent = _words([end for size in stored.shape[:0:-1] for end in (0, size - 1)])
    fields |= {key: extent for key in fields if re.fullmatch(rb"Segment\d+_Extent:=", key)}  # Slicer cuts to these
    fields |= {
        b"space directions:": b" ".join(axes),
        b"space origin:": _vector(columns[3], fields.get(b"space origin:")),
    }
    data = path.with_suffix(".raw.gz") if path.suffix.lower() == ".nhdr" else path
    fields = {b"dimension:": b"%d" % pixels.ndim, b"sizes:": _words(pixels.shape[::-1]), **fields}
    fields |= {b"endian:": b"little", b"encoding:": b"gzip", b"description:=": description.encode()}
    fields |= {b"data file:": data.name.encode()} if data != path else {}
    lines = [key + b" " * key.endswith(b":") + value for key, value in fields.items()]
    path.write_bytes(b"\n".join([b"NRRD0005", *lines, b"", b""]))
    with data.open("ab") as file:
        file.write(igzip.compress(pixels.astype(pixels.dtype.newbyteorder("<"), copy=False).tobytes(), 1, mtime=0))


def _vector(values: Sequence[float], former: bytes | None) -> bytes:
    """Three components, and the ``former`` vector's fourth if it had one."""
    further = (former or b"").strip(b"()").split(b",")[3:]
    return b"(%b)" % b",".join([*(repr(value + 0.0).encode() for value in values), *further])


def _words(numbers: Sequence[int] | NDArray) -> bytes:
    return " ".join(map(str, numbers)).encode()
