"""The few DICOM attributes that we use, as raw bytes. A study has hundreds of files, for which pydicom is too slow."""

import math
from functools import lru_cache
from struct import Struct, calcsize, unpack_from
from typing import Any, Final, NamedTuple

from isal import isal_zlib

from monai_cmr_moco.io import limits
from monai_cmr_moco.io.dicom import standard
from monai_cmr_moco.io.files import StudyFile

UNDEFINED_LENGTH: Final = 0xFFFFFFFF
_PREAMBLE_BYTES: Final = 132
_FIRST_BYTES: Final = 2**13  # Of a file to read at first, and beyond a long element. Pixels in an archive stay packed.
_SEQUENCES: Final = {*standard.FRAME_SEQUENCES, *standard.FUNCTIONAL_GROUPS}


class Span(NamedTuple):
    """Where the pixel data starts, and how much of it the file holds, which is undefined if it is compressed."""

    offset: int
    length: int


class Attributes(dict[str, Any]):
    """Raw values by keyword, with a sequence as a list of these. An absent, empty or malformed value reads as empty."""

    byte_order = "<"

    def text(self, keyword: str) -> str:
        return value.decode("latin-1").strip(" \0") if (value := self.get(keyword)) else ""

    def numbers(self, keyword: str) -> tuple[float, ...]:
        return _numbers(value, keyword, self.byte_order) if (value := self.get(keyword)) else ()

    def number(self, *keywords: str) -> float | None:
        """The value of the first of ``keywords`` that has one."""
        for keyword in keywords:
            if keyword in self and (values := self.numbers(keyword)):
                return values[0]
        return None

    def with_groups(self, groups: "Attributes") -> "Attributes":
        """These attributes, overridden by one item of an enhanced file's shared or per-frame functional groups."""
        merged = Attributes(self)
        merged.byte_order = self.byte_order
        for keyword in standard.FUNCTIONAL_GROUPS:
            for group in groups.get(keyword, ())[:1]:
                merged.update(group)
        return merged


@lru_cache(maxsize=4096)
def _numbers(value: bytes, keyword: str, byte_order: str) -> tuple[float, ...]:
    if code := standard.BINARY_FORMATS.get(keyword):
        numbers = unpack_from(byte_order + code, value) if len(value) >= calcsize(byte_order + code) else ()
    else:
        try:
            numbers = tuple(float(part) for part in value.strip(b" \0").split(b"\\"))
        except ValueError:
            return ()
    return numbers if all(map(math.isfinite, numbers)) else ()


class _Parser:
    """One encoding of data elements (PS3.5, section 7). Running out of data raises EOFError with the length needed."""

    def __init__(self, byte_order: str, is_explicit: bool) -> None:
        def packed(tag: int) -> bytes:
            return Struct(f"{byte_order}HH").pack(*divmod(tag, 0x10000))

        self.byte_order = byte_order
        self._head, self._length = Struct(f"{byte_order}4s2sH").unpack_from, Struct(f"{byte_order}L").unpack_from
        self._short, self._long = (standard.SHORT_VRS, standard.LONG_VRS) if is_explicit else (frozenset(),) * 2
        self._keywords = {packed(tag): keyword for keyword, tag in standard.TAGS.items()}
        self._item, self._end_of_item, self._end_of_sequence = map(packed, (0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD))

    def read(self, data: bytes, at: int, end: float, into: Attributes, group: bytes = b"") -> int:
        """Read elements up to ``end``, the end of an item or of ``group``, or the pixels. Returns where that is."""
        head, short, keywords, size = self._head, self._short, self._keywords, len(data)
        while at < end:
            if at + 12 > size and (at + 8 > size or data[at + 4 : at + 6] in self._long):
                raise EOFError(at)
            tag, vr, length = head(data, at)
            if group and not tag.startswith(group):
                break
            if vr in short:
                at += 8
                if tag not in keywords:  # Nine in ten.
                    at += length
                    continue
            elif tag == self._end_of_item:
                return at + 8
            else:
                at += 12 if vr in self._long else 8
                (length,) = self._length(data, at - 4)
            keyword = keywords.get(tag, "")
            if keyword == "PixelData" and "TransferSyntaxUID" in into:  # Not an icon's.
                into[keyword] = Span(at, length)
                return self._items(data, at, length, None) if length == UNDEFINED_LENGTH else at
            if keyword in _SEQUENCES or length == UNDEFINED_LENGTH:
                items = into.setdefault(keyword, []) if keyword in _SEQUENCES else None
                at = (_IMPLICIT if vr == b"UN" else self)._items(data, at, length, items)
            elif (at := at + length) <= size and keyword:
                into[keyword] = data[at - length : at]
        return at

    def _items(self, data: bytes, at: int, length: int, items: list[Attributes] | None) -> int:
        end = math.inf if length == UNDEFINED_LENGTH else at + length
        while at < end:
            if at + 8 > len(data):
                raise EOFError(at)
            tag, (length,), at = data[at : at + 4], self._length(data, at + 4), at + 8
            if tag == self._end_of_sequence:
                break
            if tag != self._item:
                raise ValueError("not an item")
            if items is None and length != UNDEFINED_LENGTH:
                at += length
                continue
            at = self.read(data, at, math.inf if length == UNDEFINED_LENGTH else at + length, item := Attributes())
            if items is not None:
                items.append(item)
        return at


_IMPLICIT: Final = _Parser("<", is_explicit=False)
_EXPLICIT: Final = _Parser("<", is_explicit=True)
_BIG_ENDIAN: Final = _Parser(">", is_explicit=True)


def read_attributes(file: StudyFile, attributes: Attributes, expected: int = 0) -> int:
    """Fill in ``attributes`` up to the pixels or, before raising, as far as it can.

    Returns:
        How many bytes that took, which can be ``expected`` of the next file in a series. 0 if it is no DICOM.
    """
    count = expected + expected // 32 + 256 if expected else _FIRST_BYTES
    while True:
        data, size = file.head(count), file.size
        if not _is_dicom(data):
            return 0
        attributes.clear()
        try:
            start = _read_file_meta(data, attributes)
            syntax = attributes.text("TransferSyntaxUID")
            if syntax == standard.DEFLATED:
                data, start, count = inflated(file), 0, file.size
                size = len(data)
            is_explicit = data[start + 4 : start + 6].isalpha()  # Some files are not encoded as they declare.
            parser = _BIG_ENDIAN if syntax == standard.BIG_ENDIAN else _EXPLICIT if is_explicit else _IMPLICIT
            attributes.byte_order = parser.byte_order
            end = parser.read(data, start, math.inf, attributes)
            offset, length = attributes["PixelData"]
            if length != UNDEFINED_LENGTH and offset + length > size:
                attributes["PixelData"] = Span(offset, size - offset)
            return end
        except EOFError as short:
            if count >= file.size or short.args[0] >= min(file.size, limits.MAX_IMAGE_BYTES):
                raise
            count = max(short.args[0] + _FIRST_BYTES, 2 * count)


def _is_dicom(data: bytes) -> bool:
    """Old exports lack a preamble, and start with an early element of group 2 or 8."""
    return data[128:_PREAMBLE_BYTES] == b"DICM" or (data[:2] in (b"\2\0", b"\x08\0") and data[3:4] == b"\0")


def _read_file_meta(data: bytes, attributes: Attributes) -> int:
    attributes["TransferSyntaxUID"] = standard.IMPLICIT_LITTLE_ENDIAN.encode()
    start = _PREAMBLE_BYTES if data[128:_PREAMBLE_BYTES] == b"DICM" else 0
    return _EXPLICIT.read(data, start, math.inf, attributes, group=b"\2\0")


def inflated(file: StudyFile) -> bytes:
    """The data set of a file in the deflated transfer syntax."""
    limit = limits.MAX_IMAGE_BYTES // 8
    data = file.head(limit)
    content = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS).decompress(
        data[_read_file_meta(data, Attributes()) :], limit + 1
    )
    limits.check_limit(str(file), len(content), limit, "bytes in a deflated file")
    return content
