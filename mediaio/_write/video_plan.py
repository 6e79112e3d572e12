"""From what the caller asked for and what the frames are, to an encoder, its pixel format and its options."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial

from mediaio._demux.picture_format import HDR_TRANSFERS
from mediaio._errors import ArgumentError, HardwareError, warn
from mediaio._write import colour_tags, encoders, nvenc, pixel_formats, quality
from mediaio._write.containers import has_even_rate
from mediaio._write.encoders import EncoderInfo
from mediaio._write.output_file import OutputFile
from mediaio._write.pixel_formats import is_nvenc
from mediaio_ext.core.descriptions import Colour, EncoderTraits, MuxerInfo, PixelLayout

_EVEN_RATE_CODECS = {"mpeg1video", "mpeg2video", "theora", "h261", "h263", "dvvideo", "dirac"}
_FINE_CLOCK = 90000
FINEST_CLOCK = 1_000_000


@dataclass(frozen=True, kw_only=True)
class VideoEncoding:
    """The video encoder's settings, as `Writer.add_video` takes them."""

    codec: str | None = None
    crf: float | None = None
    bit_rate: int | str | None = None
    pixel_format: str | None = None
    color_matrix: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    keyframe_interval: float | None = None
    """In seconds, counted from the stream's time 0."""
    bt709: bool = False
    """Whether it is to be limited-range BT.709 in every tag. The caller sees to the pictures' gamut and tones."""


@dataclass(frozen=True)
class VideoPlan:
    traits: EncoderTraits
    info: EncoderInfo
    layout: PixelLayout
    """Of the frames that the encoder takes."""
    colour: Colour
    options: Mapping[str, str]
    gpu: int | None
    """For NVENC."""
    fallback: Callable[[], VideoPlan] | None = None
    """Plans for software, where NVENC was chosen without being asked for."""
    cautions: tuple[str, ...] = ()
    """What the caller is warned of when it is carried out."""
    keyframe_interval: float | None = None

    def carry_out(self, start: Callable[[VideoPlan], None]) -> None:
        """`start` opens an encoder. Only then does it show whether all of a GPU's sessions are taken."""
        for caution in self.cautions:
            warn(caution)
        try:
            start(self)
        except HardwareError as error:
            if self.fallback is None:
                raise
            plan = self.fallback()
            start(replace(plan, info=replace(plan.info, reason=f"NVENC failed: {error}")))

    def needs_even_rate(self, container: MuxerInfo) -> bool:
        return has_even_rate(container) or self.traits.codec in _EVEN_RATE_CODECS

    def time_base(self, container: MuxerInfo, fps: Fraction, wanted: Fraction | None = None) -> Fraction:
        """For frames at any times: `wanted` if the codec and the container allow it, and by default a fine one."""
        if self.needs_even_rate(container):
            return 1 / fps
        finest = 65535 if self.traits.codec == "mpeg4" else FINEST_CLOCK
        if wanted is not None and wanted.denominator <= finest:
            return wanted
        return fine_time_base(fps, finest)


def fine_time_base(fps: Fraction, finest: int = FINEST_CLOCK) -> Fraction:
    """One in which a frame lasts a whole number of ticks, and if possible a millisecond does too."""
    ticks = math.lcm(_FINE_CLOCK, fps.numerator)
    return Fraction(1, ticks if ticks <= finest else max(1, 60000 // fps.numerator) * fps.numerator)


def check_video(settings: VideoEncoding, output: OutputFile) -> list[EncoderTraits]:
    """Raise what can be known without a frame, and return the encoders that might do."""
    name, codec = output.name, settings.codec
    quality.check_crf(settings.crf)
    colour_tags.check_matrix(settings.color_matrix)
    if settings.crf is not None and settings.bit_rate is not None:
        raise ArgumentError(f"{name}: crf sets the quality and bit_rate the size; give only one of them")
    if codec in ("h264_nvenc", "hevc_nvenc", "av1_nvenc") and codec not in encoders.all_encoders():
        raise _unavailable(codec, "this FFmpeg was built without it", name)
    usable, errors = [], []
    for traits in encoders.find_encoders(codec, "video", output.container, name):
        try:
            _options(settings, traits, name)
            if settings.pixel_format is not None:
                pixel_formats.named_layout(traits, settings.pixel_format, name)
            usable.append(traits)
        except ArgumentError as error:
            errors.append(error)
    if not usable:
        raise errors[0]
    return usable


def plan_video(
    settings: VideoEncoding,
    output: OutputFile,
    source: PixelLayout,
    tags: Colour,
    size: tuple[int, int],
    gpu: int | None,
) -> VideoPlan:
    """`source` and `tags` describe the frames. `gpu` is where they are, which may then encode them."""
    candidates, name = check_video(settings, output), output.name
    reason = "it was asked for" if settings.codec else f"it is the default for {output.container.name}"
    if is_nvenc(candidates[0]):
        try:
            return _plan(settings, candidates[0], source, tags, size, _chosen_gpu(settings, gpu, name), reason, output)
        except HardwareError as error:
            raise _unavailable(candidates[0].name, str(error), name) from None
    if gpu is not None and settings.codec is None:
        hardware = encoders.all_encoders().get(f"{candidates[0].codec}_nvenc")
        try:
            nvenc.require(gpu, candidates[0].codec, None, None, False)
            if hardware is None:
                raise HardwareError(f"this FFmpeg has no NVENC encoder for {candidates[0].codec}")
            if settings.options or settings.crf == 0:
                raise HardwareError(f"the settings are taken to be {candidates[0].name}'s, as no codec is named")
            plan = _plan(settings, hardware, source, tags, size, gpu, f"the frames are on cuda:{gpu}", output)
            return replace(plan, fallback=partial(plan_video, settings, output, source, tags, size, None))
        except (ArgumentError, HardwareError) as error:
            reason = str(error).removeprefix(f"{name}: ")
    errors = []
    for traits in candidates:
        try:
            return _plan(settings, traits, source, tags, size, None, reason, output)
        except ArgumentError as error:
            errors.append(error)
    raise errors[0]


def _unavailable(encoder: str, reason: str, name: str) -> HardwareError:
    return HardwareError(
        f"{name}: {encoder} is not available: {reason}. Pass codec={encoder.removesuffix('_nvenc')!r} to encode in "
        "software, or no codec to use NVENC only where it exists"
    )


def _chosen_gpu(settings: VideoEncoding, gpu: int | None, name: str) -> int:
    option = settings.options.get("gpu", "any")
    if option in ("any", "-1"):
        return gpu or 0
    if not option.isdecimal():
        raise ArgumentError(f"{name}: the option 'gpu' must be a GPU's number, not {option!r}")
    if gpu not in (None, int(option)):
        raise ArgumentError(f"{name}: the frames are on cuda:{gpu}, but the option 'gpu' says {option}; leave it out")
    return int(option)


def _options(settings: VideoEncoding, traits: EncoderTraits, name: str) -> dict[str, str]:
    encoders.check_options(traits, settings.options, name)
    for key, argument in (("colorspace", "color_matrix"), ("color_range", "pixel_format")):
        if key in settings.options:
            raise ArgumentError(
                f"{name}: the option {key!r} would retag the samples without converting; use {argument}"
            )
    rate = encoders.bit_rate_option(settings.bit_rate, traits, name)
    chosen = rate if settings.crf is None else quality.crf_options(traits, settings.crf, name)
    chosen = quality.merge(chosen, settings.options)
    if traits.name == "libopenh264":
        chosen["threads"] = "1"  # With more, release 2.3 writes past its buffer where it should refuse a frame.
    return quality.merge(quality.default_options(traits, chosen), chosen)


def _plan(
    settings: VideoEncoding,
    traits: EncoderTraits,
    source: PixelLayout,
    tags: Colour,
    size: tuple[int, int],
    gpu: int | None,
    reason: str,
    output: OutputFile,
) -> VideoPlan:
    lossless, name = quality.is_lossless(traits, settings.crf, settings.options), output.name
    if gpu is not None:
        nvenc.require(gpu, traits.codec, None, size, lossless)
    if settings.pixel_format is None:
        layout = pixel_formats.default_layout(traits, source, lossless, name)
    else:
        layout = pixel_formats.named_layout(traits, settings.pixel_format, name)
    pixel_formats.check_size(traits, layout, size, name)
    if gpu is not None:
        nvenc.require(gpu, traits.codec, layout, size, lossless)
    colour = colour_tags.target_colour(
        traits.codec, output.container, source, tags, layout, settings.color_matrix, name
    )
    colour = colour_tags.as_bt709(colour) if settings.bt709 else colour
    if is_nvenc(traits) and source.family != "yuv" and layout.chroma_shift[1]:
        # NVENC writes no chroma location, so players assume this one.
        colour = colour._replace(chroma_location=colour_tags.LEFT)
    return VideoPlan(
        traits,
        EncoderInfo(traits.name, traits.hardware, reason),
        pixel_formats.stored_as(traits, layout),
        colour,
        _options(settings, traits, name),
        gpu,
        cautions=tuple(f"{name}: {text}" for text in _cautions(settings, traits, layout, colour, output.container)),
        keyframe_interval=settings.keyframe_interval,
    )


def _cautions(
    settings: VideoEncoding, traits: EncoderTraits, layout: PixelLayout, colour: Colour, container: MuxerInfo
) -> Iterator[str]:
    if idle := quality.idle_setting(traits, settings.crf, settings.bit_rate, settings.options):
        yield idle
    if settings.color_matrix and colour_tags.MATRICES[settings.color_matrix] != colour_tags.matrix_as_read(
        colour.matrix
    ):
        always = "BT.709" if colour.matrix == colour_tags.MATRICES["bt709"] else "BT.601"
        yield f"color_matrix has no effect, as readers always take {traits.codec} to be {always}"
    lost = colour_tags.lost_tag(traits.codec, container, colour) if layout.family == "yuv" else None
    if lost is not None:
        cure = "pass tone_map=True to transcode" if "HDR" in lost else "leave color_matrix and pixel_format out"
        yield (
            f"{traits.codec} in {container.name!r} can't note its {lost}, so readers will show other colours. "
            f"Write .mkv, or {cure}"
        )
    chosen = settings.codec or settings.pixel_format or quality.is_lossless(traits, settings.crf, settings.options)
    plays = layout.depth == 8 and (layout.family == "gray" or layout.chroma_shift == (1, 1))
    if container.name in ("mp4", "ipod") and traits.codec == "h264" and not (chosen or plays):
        is_hdr = colour.transfer in HDR_TRANSFERS.values()
        cure = "tone_map=True and pixel_format='yuv420p'" if is_hdr else "pixel_format='yuv420p'"
        yield (
            f"it will be H.264 in {layout.name}, which most browsers and phones can't play. For a file that they can, "
            f"pass {cure}; to keep the format, name a codec, such as codec='hevc'"
        )
