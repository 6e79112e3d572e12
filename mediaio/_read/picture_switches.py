"""The checks on `tone_map`, `deinterlace` and `square_pixels`, which the readers and transcode share."""

from __future__ import annotations

import numpy as np

from mediaio._convert import ArrayFormat
from mediaio._errors import ArgumentTypeError, warn


def check_picture_switches(tone_map: object, deinterlace: object, square_pixels: object) -> None:
    given = {"tone_map": False if tone_map is None else tone_map}
    for name, value in (given | {"deinterlace": deinterlace, "square_pixels": square_pixels}).items():
        if not isinstance(value, bool | np.bool_):
            raise ArgumentTypeError(f"{name} must be True or False, not {value!r}")


class HdrWarning:
    """Given once, when HDR becomes 8-bit RGB and the caller has not chosen whether to map its tones."""

    def __init__(self, tone_map: bool | None, output: ArrayFormat) -> None:
        self.is_due = tone_map is None and output.dtype == "uint8" and output.format in ("rgb", "bgr", "rgba")

    def give(self, name: str) -> None:
        if self.is_due:
            self.is_due = False
            warn(
                f"{name} is HDR, and looks washed out as 8-bit RGB. tone_map=True makes it SDR; "
                "tone_map=False keeps the values without this warning"
            )
