"""Samples to packets."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._audio.resampling import Resampler
from mediaio._errors import ArgumentError, EncodeError, warn
from mediaio._filters.running_graph import FRAME_SAMPLES, AudioFormat, Graph, audio_frame
from mediaio._io.ffmpeg_errors import translated
from mediaio._write import encoders
from mediaio._write.channel_layouts import Placement, layout_options, place
from mediaio._write.encoders import EncoderInfo
from mediaio._write.output_file import OutputFile, OutputTrack
from mediaio_ext.convert.frame import Frame, speakers_of
from mediaio_ext.core.descriptions import EncoderTraits
from mediaio_ext.decode.audio_block import AudioBlock

_PCM = {"u8": "pcm_u8", "s16": "pcm_s16le", "s32": "pcm_s32le", "flt": "pcm_f32le", "dbl": "pcm_f64le"}
# Their times can't be negative, so a lossy encoder's delay would shift every stream.
_UNDELAYED = {"matroska": ("flac", "aac"), "avi": ("pcm_s16le", None)}
_BY_PRECISION = ("u8", "s16", "s32", "flt", "s64", "dbl")
_UNFILTERED_SAMPLES = 65536
# These list no rates, but their files are always played at this one.
_ONLY_RATES = {"adpcm_g722": (16000,), "gsm": (8000,), "amr_nb": (8000,), "amr_wb": (16000,)}
# Each word is the start of the name of a lossy codec whose bit rate follows from its sample rate.
_FIXED_RATE = (
    "pcm_", "adpcm_ima", "adpcm_ms", "adpcm_adx", "adpcm_argo", "adpcm_g722", "adpcm_swf", "adpcm_yamaha", "aptx",
    "gsm", "dfpwm", "nellymoser", "ra_144", "roq_dpcm", "wavpack",
)  # fmt: skip
# libswresample loses samples of an input that is not longer than its filter. This many, at the lower rate, are.
_SHORT = 64
# Containers round times, so only a larger step than this is a gap.
_JITTER = Fraction(2, 1000)


@dataclass(frozen=True, kw_only=True)
class AudioEncoding:
    """The audio encoder's settings, as `Writer.add_audio` takes them. The next three override its choices."""

    codec: str | None = None
    bit_rate: int | str | None = None
    filter: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    sample_rate: int | None = None
    channels: int | None = None
    sample_format: str | None = None
    has_speakers: bool = True
    """False if the source's layout is only the usual one for its number of channels, as an array's is."""


def check_audio(settings: AudioEncoding, output: OutputFile, sample_format: str = "flt") -> EncoderTraits:
    """Raise what can be known without samples, and return the encoder for samples of this format."""
    codec, container = settings.codec, output.container
    if codec is None and container.name in ("wav", "w64"):
        codec = _PCM.get((settings.sample_format or sample_format).removesuffix("p"), "pcm_s32le")
    elif codec is None and container.name in _UNDELAYED:
        plain, lossy = _UNDELAYED[container.name]
        codec = plain if settings.bit_rate is None and not settings.options else lossy
    traits = encoders.find_encoders(codec, "audio", container, output.name)[0]
    encoders.check_options(traits, _options(settings, traits, output.name), output.name)
    return traits


def _options(settings: AudioEncoding, traits: EncoderTraits, name: str) -> dict[str, str]:
    return encoders.bit_rate_option(settings.bit_rate, traits, name) | dict(settings.options)


def _idle_setting(settings: AudioEncoding, traits: EncoderTraits) -> str | None:
    """What to warn of, if the encoder is going to ignore a setting."""
    by_quality = "qscale" in settings.options.get("flags", "")
    if settings.bit_rate is not None and traits.codec.startswith(_FIXED_RATE):
        return f"the bit rate has no effect, as {traits.name} can't be given one"
    if settings.bit_rate is not None and (by_quality or "b" in settings.options):
        return f"the bit rate has no effect beside the option {'flags=+qscale' if by_quality else 'b'}"
    if "global_quality" in settings.options and not by_quality:
        return "the option global_quality has no effect without flags=+qscale"
    return None


@dataclass(frozen=True)
class AudioPlan:
    """An audio encoder, what it will be given, and how the channels of `filtered` get there."""

    traits: EncoderTraits
    filtered: AudioFormat
    target: AudioFormat
    placement: Placement

    def tail(self) -> list[tuple[str, str]]:
        """The filters that make `target`."""
        given, target = self.filtered, self.target
        wanted = f"sample_fmts={target.format}:sample_rates={target.sample_rate}:channel_layouts={target.layout}"
        steps = [("aformat", wanted)]
        renames = self.placement.in_order and given.channels == target.channels and given.layout != target.layout
        if renames and speakers_of(given.layout):  # or libswresample would mix by speaker
            numbers = "|".join(map(str, range(target.channels)))
            steps.insert(0, ("channelmap", f"map={numbers}:channel_layout={target.layout}"))
        return steps


def plan_audio(settings: AudioEncoding, output: OutputFile, source: AudioFormat) -> AudioPlan:
    traits, name = check_audio(settings, output, source.format), output.name
    filtered = Graph.simple(settings.filter, source, name=name).outputs[0] if settings.filter else source
    assert isinstance(filtered, AudioFormat)
    channels = settings.channels or filtered.channels
    placed = channels == filtered.channels and (settings.has_speakers or filtered.layout != source.layout)
    placement = place(filtered.layout if placed else f"{channels}C", channels, traits, name)
    rate, format = _rate_and_format(settings, traits, filtered, name)
    target = AudioFormat(rate, channels, placement.layout, format, Fraction(1, rate))
    return AudioPlan(traits, filtered, target, placement)


def _rate_and_format(settings: AudioEncoding, traits: EncoderTraits, source: AudioFormat, name: str) -> tuple[int, str]:
    """The nearest to those of `source` that the encoder takes."""
    rate = settings.sample_rate or source.sample_rate
    rates = sorted(traits.sample_rates or _ONLY_RATES.get(traits.codec, ()))
    if rates and rate not in rates:
        if settings.sample_rate:
            raise ArgumentError(f"{name}: {traits.name} can't write {rate} Hz; it takes {', '.join(map(str, rates))}")
        rate = next((higher for higher in rates if higher > rate), rates[-1])
    format = settings.sample_format
    if format is None:
        have = _BY_PRECISION.index(source.format.removesuffix("p"))
        steps = {option: _BY_PRECISION.index(option.removesuffix("p")) - have for option in traits.formats}
        format = min(steps, key=lambda option: (steps[option] < 0, abs(steps[option])), default=source.format)
    elif format not in traits.formats:
        raise ArgumentError(
            f"{name}: {traits.name} can't write {format!r} samples; it takes {', '.join(traits.formats)}"
        )
    return rate, format


def _warn_of_speakers(plan: AudioPlan, name: str) -> None:
    had, has = plan.filtered.layout, plan.target.layout
    if had == has:
        outcome = "keep their order, but have no speakers"
    else:
        outcome = f"keep their order, but will be played as {has}" if plan.placement.in_order else f"are mixed to {has}"
    warn(
        f"{name}: {plan.traits.name} has no layout {had}, so the channels {outcome}. FLAC and WAV keep any layout, and "
        "the audio filter aformat=channel_layouts=5.1 mixes by speaker"
    )


class AudioEncoder:
    """Encodes samples into a track, which it makes ready. Any thread may call it, but not two at once.

    `source` describes what will be written; its pts count samples. It is filtered, and brought to a rate and a format
    that the encoder takes.
    """

    def __init__(self, track: OutputTrack, settings: AudioEncoding, source: AudioFormat) -> None:
        output = track.output
        name, self._track = output.name, track
        plan = self._plan = plan_audio(settings, output, source)
        traits, target = plan.traits, plan.target
        self.target = target
        # Arrays can be laid out as planes on their way into a frame, which spares them the graph.
        planar = dataclasses.replace(source, format=target.format)
        self._source = planar if source.format.removesuffix("p") == target.format.removesuffix("p") else source
        self._filter = settings.filter
        self._graph: Graph | None = None
        self._end = 0
        self._encoded = False
        resamples = source.sample_rate == plan.filtered.sample_rate != target.sample_rate
        self._lacking = _SHORT * -(-source.sample_rate // target.sample_rate) if resamples else 0
        self._held: list[tuple[NDArray[Any], int]] = []  # the first arrays and their pts, while more are lacking
        reason = "it was asked for" if settings.codec else f"it is the default for {output.container.name}"
        self.info = EncoderInfo(traits.name, False, reason)
        options = layout_options(target.layout, target.channels, traits) | _options(settings, traits, name)
        self._encoder = encoders.new_encoder(traits, options, output.container, name)
        with translated(f"{name}: {traits.name} can't write {target.layout} at {target.sample_rate} Hz", EncodeError):
            self._encoder.open_audio(target.format, target.layout, target.sample_rate)
            track.stream.set_codec(self._encoder.codec(), target.time_base)
        self._errors = translated(f"{name}: {traits.name}", EncodeError)
        track.ready()
        if idle := _idle_setting(settings, traits):
            warn(f"{name}: {idle}")
        if plan.placement.moves_speakers:
            _warn_of_speakers(plan, name)

    @property
    def position(self) -> int:
        """The pts that follows what has been written."""
        return self._end

    def write_array(self, samples: NDArray[Any], pts: int | None = None) -> None:
        """(samples, channels), in the dtype of the source's format. Without a pts, they follow those before."""
        self.write_frames(self.frames_of(samples, pts))

    def frames_of(self, samples: NDArray[Any], pts: int | None = None) -> Iterator[Frame]:
        """The first half of `write_array`, which one thread may do while another does `write_frames`."""
        if not len(samples):
            return
        start = self._end if pts is None else pts
        self._end = start + len(samples)
        if len(samples) < self._lacking:
            self._lacking -= len(samples)
            self._held.append((samples.copy(), start))
            return
        held, self._held, self._lacking = self._held, [], 0
        for array, first in (*held, (samples, start)):
            yield from self._framed(array, first)

    def _framed(self, samples: NDArray[Any], pts: int) -> Iterator[Frame]:
        size = FRAME_SAMPLES if self._filter else _UNFILTERED_SAMPLES
        for first in range(0, len(samples), size):
            yield audio_frame(samples[first : first + size], self._source, pts + first)

    def write_frames(self, frames: Iterable[Frame]) -> None:
        source = self._source
        for frame in frames:
            if self._graph is None and (self._filter or source != self.target):
                self._graph = Graph(self._filter or "anull", [source], [self._plan.tail()], self._track.output.name)
            if self._graph is None:
                self._encode(frame, source.time_base)
            else:
                self._graph.push(frame)
                self._encode_filtered(self._graph)

    def finish(self) -> None:
        end = self._push_short() if self._held else self._end
        if self._graph is not None:
            self._graph.end(end)
            self._encode_filtered(self._graph)
        if self._encoded:  # FLAC would give a packet even for no samples.
            self._encode(None, self.target.time_base)

    def _push_short(self) -> int:
        """Resample as the readers do, since the graph would lose some of so few. Returns the pts of their end."""
        source, rate = self._source, self.target.sample_rate
        block = AudioBlock(np.concatenate([array for array, _ in self._held]), source.sample_rate)
        resampler = Resampler(rate, source.channels, block.data.dtype)
        samples = np.concatenate([resampler.convert(block), resampler.flush()])
        self._source = dataclasses.replace(source, sample_rate=rate, time_base=Fraction(1, rate))
        self.write_frames(self._framed(samples, pts := self._held[0][1] * rate // source.sample_rate))
        return pts + len(samples)

    def _encode_filtered(self, graph: Graph) -> None:
        for frame in graph.ready():
            self._encode(frame, graph.outputs[0].time_base)

    def _encode(self, frame: Frame | None, time_base: Fraction) -> None:
        if frame is not None and frame.pts is not None:
            rate = self.target.sample_rate
            position = round(frame.pts * time_base * rate)
            if not self._encoded or position - self._encoder.position > _JITTER * rate:
                self._encoder.position = position
        self._encoded = True
        with self._errors:
            packets = self._encoder.encode(frame)
        self._track.write(*packets)
