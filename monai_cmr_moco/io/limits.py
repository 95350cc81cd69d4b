"""How much one study may hold. Each limit is far above a real exam, and is checked before memory is allocated."""

from typing import Final

from monai_cmr_moco.core.errors import StudyError

MAX_FILES: Final = 50_000
MAX_UNPACKED_BYTES: Final = 8 * 2**30
MAX_IMAGE_BYTES: Final = 2 * 2**30
MAX_TEXT_BYTES: Final = 64 * 2**20
MAX_SIDE: Final = 4096
MAX_FRAMES: Final = 2000
MAX_PLANES: Final = 500
MAX_LISTED_STUDIES: Final = 500_000

OVER_A_LIMIT: Final = "over a limit"


def check_limit(source: str, count: int, limit: int, what: str) -> None:
    """Refuse ``source`` if it has more than ``limit`` of ``what``, such as ``"files"``."""
    if count > limit:
        raise StudyError(f"{source} is over the limit of {limit:,} {what}.", OVER_A_LIMIT)


def check_image_size(source: str, shape: tuple[int, int], images: int, bytes_per_pixel: int) -> None:
    """Refuse a file that declares too much in its ``images`` 2D images of ``shape``."""
    check_limit(source, max(shape), MAX_SIDE, "pixels along a side")
    check_limit(source, shape[0] * shape[1] * images * bytes_per_pixel, MAX_IMAGE_BYTES, "bytes of pixels")
