"""Decoding the pixels of a DICOM file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Final

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import get_decoder

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.io.dicom.elements import open_data_set
from monai_cmr_moco.io.files import StudyFile, damaged, decoding

_BY_PYDICOM: Final = (*uid.UncompressedTransferSyntaxes, uid.RLELossless)
# pydicom's own plugins for JPEG lossless are under the GPL, or crash the process on a corrupt file.
_BY_IMAGECODECS: Final[dict[str, str]] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}
_END_OF_IMAGE: Final = b"\xff\xd9"


@dataclass(frozen=True)
class PixelData:
    """Where and how a file stores its monochrome frames."""

    transfer_syntax: str
    offset: int
    frames: int
    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    is_signed: bool
    photometric: str

    def decode(self, file: StudyFile, indices: Sequence[int]) -> list[NDArray]:
        """The stored values (rows, columns) of the frames at ``indices``, with blood bright."""
        if self.transfer_syntax not in (*_BY_PYDICOM, *_BY_IMAGECODECS):
            message = f"{file} is compressed in a way that cannot be read; export it uncompressed."
            raise StudyError(message, "unsupported file")
        with decoding(file), open_data_set(file) as data_set:
            if data_set is None:
                raise damaged(file)
            images = [self._decode_frame(data_set.stream, index) for index in indices]
        if self.photometric == "MONOCHROME1":
            return [~image if self.is_signed else (2**self.bits_stored - 1) - image for image in images]
        return images

    def _decode_frame(self, stream: BinaryIO, index: int) -> NDArray:
        stream.seek(self.offset)
        if self.transfer_syntax in _BY_IMAGECODECS:
            return self._decompress(get_frame(stream, index, number_of_frames=self.frames))
        options: dict[str, Any] = {
            "rows": self.rows,
            "columns": self.columns,
            "number_of_frames": self.frames,
            "samples_per_pixel": 1,
            "bits_allocated": self.bits_allocated,
            "bits_stored": self.bits_stored,
            "pixel_representation": int(self.is_signed),
            "photometric_interpretation": self.photometric,
            "pixel_keyword": "PixelData",
            "pixel_vr": "OW",
        }
        image, _ = get_decoder(uid.UID(self.transfer_syntax)).as_array(stream, index=index, **options)
        return image.astype(image.dtype.newbyteorder("="), copy=False)

    def _decompress(self, code: bytes) -> NDArray:
        import imagecodecs

        if _END_OF_IMAGE not in code[-8:]:  # The decoders would fill in the rest.
            raise EOFError
        # A buffer of the declared size makes them refuse a stream that claims more.
        buffer = bytearray(self.rows * self.columns * self.bits_allocated // 8)
        image = getattr(imagecodecs, _BY_IMAGECODECS[self.transfer_syntax])(code, out=buffer)
        image = image.reshape(self.rows, self.columns).astype(f"{'ui'[self.is_signed]}{self.bits_allocated // 8}")
        unused = self.bits_allocated - self.bits_stored
        return np.right_shift(np.left_shift(image, unused), unused)  # Extends the sign, which JPEG does not know.
