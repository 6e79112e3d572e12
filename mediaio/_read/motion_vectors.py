"""The motion vectors that FFmpeg's decoders export."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.device import Device
from mediaio._decode.frame_targets import LOST
from mediaio._decode.open_video import OpenVideo
from mediaio._errors import FormatError
from mediaio._read.random_access import lost_frame
from mediaio._sets import distinct
from mediaio._types import Addresses, Ints
from mediaio_ext.convert.frame import Frame, FrameSink
from mediaio_ext.convert.sink import Sink

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

_FIELDS = [
    ("source", "i4"), ("w", "u1"), ("h", "u1"), ("src_x", "i2"), ("src_y", "i2"), ("dst_x", "i2"), ("dst_y", "i2"),
    ("flags", "u8"), ("motion_x", "i4"), ("motion_y", "i4"), ("motion_scale", "u2"),
]  # fmt: skip
_AV_MOTION_VECTOR = np.dtype(_FIELDS, align=True)
_EXPORTING = {
    "h264", "mpeg1video", "mpeg2video", "mpeg4", "h261", "h263", "h263i", "h263p", "flv1", "msmpeg4v1", "msmpeg4v2",
    "msmpeg4v3", "wmv1", "wmv2", "rv10", "rv20", "rv30", "rv40", "snow",
}  # fmt: skip
# For this type of picture, these keep no vectors, and export whatever an earlier picture has left in the table.
_STALE = {"mpeg4": "B", "h263": "B", "h263p": "B", "rv20": "B", "wmv2": "I"}


class VectorTarget:
    """Writes no picture, and keeps each frame's vectors in `found`, by its number."""

    frame_bytes = 0

    def __init__(self, codec: str) -> None:
        self.found: dict[int, NDArray[Any]] = {}
        self._stale_type = _STALE.get(codec)

    def allocate(self, device: Device, count: int, name: str) -> tuple[None, Addresses]:
        return None, np.zeros(count, np.uint64)

    def whole_plan(self, height: int, width: int) -> None:
        return None

    def sink(self, height: int, width: int, context: Context | None = None) -> Sink:
        return FrameSink(take=self._take)

    def _take(self, frame: Frame, tag: int, destination: int) -> None:
        exported = b"" if frame.picture_type == self._stale_type else frame.motion_vectors
        self.found[tag] = np.frombuffer(exported, _AV_MOTION_VECTOR).astype(_FIELDS)


def read_motion_vectors(video: OpenVideo, numbers: Ints, *, strict: bool) -> list[NDArray[Any]]:
    """An array for each frame. A lost frame has no vectors, or with `strict` is an error."""
    if (codec := video.factory.codec.name) not in _EXPORTING:
        raise FormatError(
            f"{video.name}: FFmpeg exports no motion vectors from {codec}, only from H.264, MPEG-1, 2 and 4, and the "
            "H.263 family; transcode it to H.264 first"
        )
    frames, target = distinct(numbers), VectorTarget(codec)
    if len(frames):
        exporting = video.decoded_with(motion_vectors=True, decoder="software", device="cpu", deinterlace=False)
        lost = frames[exporting.frames.read(frames, np.zeros_like(frames), target, np.empty(0)) == LOST].tolist()
        if lost and strict:
            raise lost_frame(video.name, lost[0])
        target.found.update({frame: np.empty(0, _FIELDS) for frame in lost})
    # A frame that is asked for again gets an array of its own.
    unused = dict(target.found)
    return [unused.pop(frame) if frame in unused else target.found[frame].copy() for frame in numbers.tolist()]
