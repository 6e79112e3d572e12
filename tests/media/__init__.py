"""Small, ordinary but awkward video files with the right answers, made on demand with the ffmpeg command.

They are kept under build/, or in the folder that MEDIAIO_TEST_MEDIA names. `python -m tests.media` makes them all.
"""

import pytest

from tests.media.barcodes import draw, read_barcode, read_colours
from tests.media.cases import CASES, Case
from tests.media.makers import UnsupportedError
from tests.media.store import build
from tests.media.truth import Sample

__all__ = ["CASES", "Case", "Sample", "draw", "get", "read_barcode", "read_colours"]


def get(name: str) -> Sample:
    """The named case. Skips the calling test if the file is not there and this ffmpeg can't make it."""
    try:
        return build(name)
    except UnsupportedError as error:
        pytest.skip(f"this ffmpeg can't make {name}: {error}")
