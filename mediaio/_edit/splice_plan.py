"""Whether pieces can share a track without all being encoded, and if so which of their frames are copied."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._edit.frame_writer import subdivided
from mediaio._edit.h264_slices import UnusualSyntax
from mediaio._edit.open_gops import restart_patches
from mediaio._edit.pieces import Piece
from mediaio._edit.route_choice import Chooser, RouteChoice
from mediaio._edit.transcode_request import SMART, TranscodeRequest
from mediaio._edit.video_copy import has_display_times
from mediaio._edit.video_stretches import Splicing, VideoStretch, checked_entries, divide, reorder_of
from mediaio._errors import MediaError
from mediaio._index.frame_clock import USUAL_RATE
from mediaio._write import quality
from mediaio._write.containers import has_even_rate
from mediaio._write.output_file import OutputFile
from mediaio._write.pixel_formats import layout_of
from mediaio._write.signalling import copy_loses_crop, copy_loses_orientation
from mediaio._write.video_plan import VideoEncoding, check_video, fine_time_base, plan_video
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.stream_header import StreamHeader

SMART_CODECS = ("h264", "hevc", "vp9", "av1")
# Each encoder's quality and speed for the few frames at a cut, which should not look worse than their neighbours.
_AT_A_CUT: dict[str, tuple[int, dict[str, str]]] = {
    "libx264": (18, {"preset": "veryfast"}),
    "libx265": (18, {"preset": "veryfast"}),
    "libopenh264": (23, {}),
    "libvpx-vp9": (20, {"cpu-used": "4"}),
    "libsvtav1": (20, {"preset": "9"}),
    "libaom-av1": (20, {"cpu-used": "8"}),
}
_H264_PROFILES = {66: "baseline", 77: "main"}
# A variable rate's average differs from file to file.
_SAME_RATE = 0.01
_CUT_ON_THE_CPU = "only the GOPs at the cuts are decoded"


class CannotSplice(Exception):
    """Its text says why."""


def has_same_rate(first: StreamHeader, other: StreamHeader) -> bool:
    return math.isclose(first.frame_rate or USUAL_RATE, other.frame_rate or USUAL_RATE, rel_tol=_SAME_RATE)


def spliced(pieces: Sequence[Piece], file: OutputFile) -> list[Piece]:
    """The same pieces, with stretches. Only with codec="smart" may any of those be encoded."""
    first, header = pieces[0], _header(pieces[0])
    is_smart = first.request.encoding.codec == SMART
    if has_even_rate(file.container) or not Chooser(first.input.reader, file, first.request).holds(header):
        raise CannotSplice(f"the container {file.container.name!r} can't take {header.codec} in that way")
    if copy_loses_orientation(header, file.container) or copy_loses_crop(header, file.container):
        raise CannotSplice(
            f"the container {file.container.name!r} can't note how {first.input.name} is turned or cropped"
        )
    plans, sections, reorder = [], list[Section](), 0
    for piece in pieces:
        plans.append(stretches := _stretches(piece, encodes=is_smart))
        index = piece.input.track(_header(piece).index).index
        packets = index.layout.packet_of[[stretches[0].frames.start, stretches[-1].frames.stop - 1]]
        low, high = index.section_of(packets).tolist()
        sections += index.sections[low : high + 1]
        if len(pieces) > 1:
            _check_alike(first, piece, sections[0], index.sections[low : high + 1])
        reorder = max(reorder, *(reorder_of(index, stretch) for stretch in stretches))
        if piece is not first:
            piece.input.rest()
    encodes = any(stretch.packets is None for stretches in plans for stretch in stretches)
    settings = _encoding_at_cuts(first, file, sections, reorder) if encodes else first.request.encoding
    in_band = encodes or len({(section.extradata, section.preamble) for section in sections}) > 1
    time_bases = {subdivided(_header(piece).time_base) for piece in pieces}
    is_timed = len(time_bases) == 1 and has_display_times(first.input.reader, header.index)
    time_base = time_bases.pop() if is_timed else fine_time_base(header.frame_rate or USUAL_RATE)
    splicing = Splicing(time_base=time_base, reorder=reorder, in_band=in_band)
    return [
        dataclasses.replace(
            piece,
            request=_at_cuts(piece.request, settings),
            choices={
                number: RouteChoice(choice.header, "splice") if choice is piece.video else choice
                for number, choice in piece.choices.items()
            },
            stretches=stretches,
            splicing=splicing,
        )
        for piece, stretches in zip(pieces, plans, strict=True)
    ]


def _header(piece: Piece) -> StreamHeader:
    assert piece.video is not None
    return piece.video.header


def _at_cuts(request: TranscodeRequest, settings: VideoEncoding) -> TranscodeRequest:
    """The encoder then takes the decoder's own pictures, and nothing is lost in a conversion."""
    decoding = request.decoding
    decoding = decoding if decoding.demands_hardware else dataclasses.replace(decoding, software_reason=_CUT_ON_THE_CPU)
    return dataclasses.replace(request, encoding=settings, decoding=decoding)


def _stretches(piece: Piece, *, encodes: bool) -> list[VideoStretch]:
    name, header, request = piece.input.name, _header(piece), piece.request
    if not piece.input.can_index:
        raise CannotSplice(f"{name} can't seek")
    track = piece.input.track(header.index)
    entries = checked_entries(track, request.start, request.stop)
    index, span = track.index, track.timeline.trim(request.start, request.stop)
    if not span:
        raise CannotSplice(f"{name} has no frames there")
    if index.layout.shared_packets or (index.method == "decode" and header.codec in bits.SYNTAXES):
        raise CannotSplice(f"only decoding tells which packets of {name} are which frames")
    hides, open_gop = piece.input.reader.is_mp4, None
    stretches = divide(index, span, list(entries), hides_pictures=hides)
    if header.codec == "h264":
        idrs = {packet for packet, traits in entries.items() if traits & bits.RESTART}
        try:
            stretches = [
                one._replace(patches=restart_patches(track, one.packets))
                if one.packets and one.packets.start not in idrs
                else one
                for one in stretches
            ]
        except UnusualSyntax as what:
            stretches, open_gop = divide(index, span, sorted(idrs), hides_pictures=hides), what
    cut = next((stretch.frames for stretch in stretches if stretch.packets is None), None)
    if cut is not None and not (encodes and header.codec in SMART_CODECS):
        where = f"{name} is cut inside a GOP, near {index.timestamps[cut.start]:.3f} s"
        raise CannotSplice(f"{where}, and {header.codec} can't be spliced there" if encodes else where)
    has_fields = len(index.layout.second_fields) or any(traits & bits.TWO_PICTURES for traits in entries.values())
    if cut is not None and has_fields:  # FFmpeg's threads would call the fields that follow x264's frames corrupt.
        raise CannotSplice(f"{name} is coded as separate fields, which the encoder can't write")
    if open_gop and not any(stretch.packets for stretch in stretches):
        raise CannotSplice(f"{name} has only open GOPs there, at which H.264 with {open_gop} can't be spliced")
    return stretches


def _pictures(format: PictureFormat) -> tuple[object, ...]:
    tags = format.matrix, format.color_primaries, format.color_transfer
    return format.pixel_format.replace("yuvj", "yuv"), format.full_range, tags


def _check_alike(first: Piece, piece: Piece, model: Section, sections: Sequence[Section]) -> None:
    one, other = _header(first), _header(piece)
    differences = {
        "codec": one.codec != other.codec,
        "size": any((s.format.height, s.format.width) != (model.format.height, model.format.width) for s in sections),
        "pixel format or colour": any(_pictures(section.format) != _pictures(model.format) for section in sections),
        "frame rate": not has_same_rate(one, other),
        "pixel shape": (one.sample_aspect_ratio or 1) != (other.sample_aspect_ratio or 1),
        "orientation or crop": (one.display_matrix, one.crop) != (other.display_matrix, other.crop),
        "field order": (one.field_order or "progressive") != (other.field_order or "progressive"),
        "Dolby Vision": one.dolby_vision != other.dolby_vision,
        "codec headers": one.codec not in SMART_CODECS and any(s.extradata != model.extradata for s in sections),
    }
    if found := next((what for what, differs in differences.items() if differs), None):
        raise CannotSplice(f"{piece.input.name} differs from {first.input.name} in its {found}")


def _encoding_at_cuts(piece: Piece, file: OutputFile, sections: Sequence[Section], reorder: int) -> VideoEncoding:
    """Settings that give pictures like the copied ones, and reorder them no more."""
    header, given = _header(piece), piece.request.encoding
    if header.dolby_vision or header.metadata.get("alpha_mode") == "1" or sections[0].format.display_matrix:
        raise CannotSplice(f"{piece.input.name} has Dolby Vision, alpha or an orientation, which an encoder would lose")
    settings = dataclasses.replace(given, codec=header.codec)
    try:
        colour = piece.input.reader.codecs[header.index].colour
        for format in {section.format for section in sections}:
            layout = layout_of(format.pixel_format)
            plan = plan_video(settings, file, layout, colour, (format.height, format.width), None)
            if dataclasses.replace(plan.layout, name="") != dataclasses.replace(layout, name=""):
                raise CannotSplice(f"{plan.traits.name} can't write {format.pixel_format}")
    except MediaError as error:
        check_video(dataclasses.replace(given, codec=None), file)  # The caller's mistakes stay errors.
        raise CannotSplice(str(error).removeprefix(f"{file.name}: ")) from None
    name = plan.traits.name
    crf, options = _AT_A_CUT.get(name, (None, {}))
    fixed: dict[str, str] = {}
    if name == "libx264":
        fixed = ({"bf": "0"}, {"b-pyramid": "none"}, {})[min(reorder, 2)]
        stated = bits.read_framing(header.codec, sections[0].extradata)[1].partition(b"\0\0\1")[2]
        if len(stated) > 1 and stated[1] in _H264_PROFILES and given.crf != 0:
            options = {**options, "profile": _H264_PROFILES[stated[1]]}
    elif name == "libx265":
        fixed = {"x265-params": "open-gop=0" + (":bframes=0", ":b-pyramid=0", "")[min(reorder, 2)]}
    has_quality = given.crf is not None or given.bit_rate is not None or given.options.keys() & {"crf", "qp", "b"}
    return dataclasses.replace(
        settings,
        codec=name,
        crf=given.crf if has_quality else crf,
        options=quality.merge(options, given.options, fixed),
    )
