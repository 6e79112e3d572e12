"""A tiny H.264 encoder that codes each frame as two field pictures (PAFF), as broadcasts do and x264 can't.

A macroblock is either skipped or stored raw (I_PCM). Clause numbers are those of ITU-T H.264.
"""

import re
from pathlib import Path

import numpy as np

from tests.media.barcodes import SIZE, Image, draw
from tests.media.makers import FIXED_CLOCK, FPS, Maker, remux

GOP, GOPS = 7, 3  # each is I0 P2 B1 P4 B3 P6 B5, and no picture refers to a B
_COLUMNS, _ROWS = SIZE[0] // 16, SIZE[1] // 32  # macroblocks in a field
_SLICE_TYPE = {"P": 0, "B": 1, "I": 2}
_PCM_TYPE = {"P": 30, "B": 48, "I": 25}


class _Unit:
    """Writes one NAL unit."""

    def __init__(self, kind: int, reference: bool = True) -> None:
        self.bits = f"{3 * reference << 5 | kind:08b}"

    def u(self, width: int, *values: int) -> None:
        self.bits += "".join(f"{value:0{width}b}" for value in values)

    def ue(self, *values: int) -> None:
        for value in values:
            self.u(2 * (value + 1).bit_length() - 1, value + 1)

    def align(self) -> None:
        self.bits += "0" * (-len(self.bits) % 8)

    def finish(self) -> bytes:
        self.u(1, 1)
        self.align()
        payload = int(self.bits, 2).to_bytes(len(self.bits) // 8)
        return b"\0\0\0\1" + re.sub(rb"\x00\x00(?=[\x00-\x03])", b"\0\0\3", payload)


def _parameter_sets() -> bytes:
    sps = _Unit(7)  # 7.3.2.1.1
    sps.u(8, 77, 0, 30)  # Main profile, level 3
    sps.ue(0, 0, 0, 2, 2)  # id; 4-bit frame_num; order count type 0, of 6 bits; two reference frames
    sps.u(1, 0)  # no gaps in frame_num
    sps.ue(_COLUMNS - 1, _ROWS - 1)
    sps.u(1, 0, 0, 1, 0, 1)  # fields; no MBAFF; direct_8x8_inference; no cropping; a VUI
    sps.u(1, 0, 0, 0, 0, 1)  # E.1.1: nothing before the timing
    sps.u(32, 1, 2 * FPS)
    sps.u(1, 1, 0, 0, 0, 1, 1)  # fixed rate; no HRD; no pic_struct; restrictions; vectors may leave the picture
    sps.ue(0, 0, 10, 10, 1, 3)  # no size limits; vector ranges; one frame of reordering; three buffered
    pps = _Unit(8)  # 7.3.2.2
    pps.ue(0, 0)  # ids
    pps.u(1, 0, 0)  # CAVLC; no separate bottom field order
    pps.ue(0, 0, 0)  # one slice group; one reference in each list
    pps.u(3, 0)  # no weighted prediction
    pps.ue(0, 0, 0)  # default quantisers
    pps.u(1, 1, 0, 0)  # slices control deblocking
    return sps.finish() + pps.finish()


def _macroblocks(ordinal: int, bottom: int) -> Image:
    """One field of a picture in BT.601 4:2:0, as a row of 384 samples for each macroblock."""
    matrix = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255
    yuv = (draw(ordinal)[bottom::2] @ matrix.T + (16, 128, 128)).round().astype(np.uint8)
    planes = (yuv[..., 0], 16), (yuv[::2, ::2, 1], 8), (yuv[::2, ::2, 2], 8)
    return np.hstack([plane.reshape(_ROWS, n, _COLUMNS, n).swapaxes(1, 2).reshape(-1, n * n) for plane, n in planes])


def _field(first: int, shown: int, bottom: int) -> bytes:
    """A field of the picture that is shown at this place in the GOP that starts with picture `first`."""
    idr = shown == 0 and not bottom
    kind = "I" if idr else "B" if shown % 2 else "P"
    unit = _Unit(5 if idr else 1, reference=kind != "B")  # 7.3.3
    unit.ue(0, _SLICE_TYPE[kind], 0)
    unit.u(4, shown // 2 + 2 * (kind == "B"))  # frame_num counts the reference frames decoded before this one
    unit.u(1, 1, bottom)
    if idr:
        unit.ue(first)
    unit.u(6, 2 * shown + bottom)
    # I: two marking flags. P: no override, reordering or marking. B: spatial direct; no override or reordering.
    unit.bits += {"I": "00", "P": "000", "B": "1000"}[kind]
    unit.ue(0, 1)  # no change of quantiser; no deblocking

    # A skipped macroblock copies its references. An IDR frame's second field copies the first.
    references = {"I": [], "P": [max(shown - 2, 0)], "B": [shown - 1, shown + 1]}[kind]
    blocks = _macroblocks(first + shown, bottom)
    changed = np.full(len(blocks), idr)
    for reference in references:
        changed |= (blocks != _macroblocks(first + reference, bottom)).any(axis=1)
    done = 0
    for at in np.flatnonzero(changed).tolist():  # 7.3.4
        if not idr:
            unit.ue(at - done)
        unit.ue(_PCM_TYPE[kind])
        unit.align()
        unit.u(8, *blocks[at].tolist())
        done = at + 1
    if done < len(blocks):
        unit.ue(len(blocks) - done)
    return unit.finish()


def _frames() -> list[bytes]:
    """Both fields of each frame, in decode order."""
    order = [0, *(n + 1 if n % 2 else n - 1 for n in range(1, GOP))]
    return [
        (b"" if shown else _parameter_sets()) + _field(first, shown, 0) + _field(first, shown, 1)
        for first in range(0, GOP * GOPS, GOP)
        for shown in order
    ]


def _stamp(per_frame: int) -> str:
    """Options that copy the stream into MP4 and give each packet the times that a bare stream lacks."""
    place = f"mod(floor(N/{per_frame}),{GOP})"
    moved = f"if({place},2*mod({place},2)-1,0)".replace(",", r"\,")
    tick = f"{FPS}/TB"
    times = f"pts=(N/{per_frame}+{moved})/{tick}:dts=(N/{per_frame}-1)/{tick}:duration=1/{per_frame}/{tick}"
    return f"-c copy {FIXED_CLOCK} -bsf:v 'setts={times}'"


def bare(out: Path) -> None:
    """The stream with no container."""
    out.write_bytes(b"".join(_frames()))


def packet_per_field() -> Maker:
    """As FFmpeg's parser splits the stream."""
    return remux(f"-i a.h264 {_stamp(2)}", a_h264=bare)


def packet_per_frame(out: Path) -> None:
    """As cameras store it. The image demuxer makes one packet of each file, without parsing it."""
    for number, frame in enumerate(_frames()):
        out.with_name(f"{number}.h264").write_bytes(frame)
    remux(f"-f image2 -framerate {FPS} -c:v h264 -i %d.h264 {_stamp(1)}")(out)
