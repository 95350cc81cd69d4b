"""Decoding the pixels of a DICOM file."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any, BinaryIO, Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.io.dicom import standard
from monai_cmr_moco.io.dicom.elements import inflated
from monai_cmr_moco.io.files import StudyFile, decoding

_PLAIN: Final = (standard.IMPLICIT_LITTLE_ENDIAN, standard.EXPLICIT_LITTLE_ENDIAN, standard.DEFLATED)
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
        is_deflated = self.transfer_syntax == standard.DEFLATED
        with decoding(file), BytesIO(inflated(file)) if is_deflated else file.open() as stream:
            images = [self._decode_frame(file, stream, index) for index in indices]
        if self.photometric == "MONOCHROME1":
            return [~image if self.is_signed else (2**self.bits_stored - 1) - image for image in images]
        return images

    def _decode_frame(self, file: StudyFile, stream: BinaryIO, index: int) -> NDArray:
        if self.transfer_syntax in _PLAIN:
            stream.seek(self.offset + index * self._frame_bytes)
            return self._stored_bits(np.frombuffer(stream.read(self._frame_bytes), f"<u{self.bits_allocated // 8}"))
        from pydicom import encaps, pixels, uid  # Slow to import.

        # pydicom's own plugins for JPEG lossless are under the GPL, or crash the process on a corrupt file.
        codecs: dict[str, str] = {
            **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
            **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
            **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
        }
        stream.seek(self.offset)
        if codec := codecs.get(self.transfer_syntax):
            return self._decompress(codec, encaps.get_frame(stream, index, number_of_frames=self.frames))
        if self.transfer_syntax not in (uid.ExplicitVRBigEndian, uid.RLELossless):
            message = f"{file} is compressed in a way that cannot be read; export it uncompressed."
            raise StudyError(message, "unsupported file")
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
        image, _ = pixels.get_decoder(uid.UID(self.transfer_syntax)).as_array(stream, index=index, **options)
        return image.astype(image.dtype.newbyteorder("="), copy=False)

    def _decompress(self, codec: str, code: bytes) -> NDArray:
        import imagecodecs

        if _END_OF_IMAGE not in code[-8:]:  # The decoders would fill in the rest.
            raise EOFError
        # A buffer of the declared size makes them refuse a stream that claims more.
        return self._stored_bits(getattr(imagecodecs, codec)(code, out=bytearray(self._frame_bytes)))

    @property
    def _frame_bytes(self) -> int:
        return self.rows * self.columns * self.bits_allocated // 8

    def _stored_bits(self, values: NDArray) -> NDArray:
        """The image without the unused bits, and with its sign extended through them."""
        image = values.reshape(self.rows, self.columns).astype(f"{'ui'[self.is_signed]}{self.bits_allocated // 8}")
        image <<= self.bits_allocated - self.bits_stored
        image >>= self.bits_allocated - self.bits_stored
        return image
