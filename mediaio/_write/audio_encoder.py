"""Samples to packets."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from numpy.typing import NDArray

from mediaio._errors import ArgumentError, EncodeError
from mediaio._filters.running_graph import AudioFormat, Graph, audio_frame
from mediaio._io.ffmpeg_errors import translated
from mediaio._write import encoders
from mediaio._write.encoders import EncoderInfo
from mediaio._write.output_file import OutputFile, OutputTrack
from mediaio_ext.convert.frame import Frame, default_layout
from mediaio_ext.core.descriptions import EncoderTraits

_PCM = {"u8": "pcm_u8", "s16": "pcm_s16le", "s32": "pcm_s32le", "flt": "pcm_f32le", "dbl": "pcm_f64le"}
# Their times can't be negative, so a lossy encoder's delay would shift every stream.
_UNDELAYED = {"matroska": ("flac", "aac"), "avi": ("pcm_s16le", None)}
_BY_PRECISION = ("u8", "s16", "s32", "flt", "s64", "dbl")
_SAMPLES_PER_FRAME = 16384
# These list no rates, but their files are always played at this one.
_ONLY_RATES = {"adpcm_g722": (16000,), "gsm": (8000,), "amr_nb": (8000,), "amr_wb": (16000,)}
# Containers round times, so only a larger step than this is a gap.
_JITTER = Fraction(2, 1000)


@dataclass(frozen=True, kw_only=True)
class AudioEncoding:
    """The audio encoder's settings, as `Writer.add_audio` takes them. The last three override its choices."""

    codec: str | None = None
    bit_rate: int | str | None = None
    filter: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    sample_rate: int | None = None
    channels: int | None = None
    sample_format: str | None = None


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


def plan_audio(settings: AudioEncoding, output: OutputFile, source: AudioFormat) -> tuple[EncoderTraits, AudioFormat]:
    """The encoder, and what it will be given."""
    traits, name = check_audio(settings, output, source.format), output.name
    filtered = Graph.simple(settings.filter, source, name=name).outputs[0] if settings.filter else source
    assert isinstance(filtered, AudioFormat)
    return traits, _target(settings, traits, filtered, name)


def _target(settings: AudioEncoding, traits: EncoderTraits, source: AudioFormat, name: str) -> AudioFormat:
    """The nearest to `source` that the encoder takes."""
    rate = settings.sample_rate or source.sample_rate
    rates = sorted(traits.sample_rates or _ONLY_RATES.get(traits.codec, ()))
    if rates and rate not in rates:
        if settings.sample_rate:
            raise ArgumentError(f"{name}: {traits.name} can't write {rate} Hz; it takes {', '.join(map(str, rates))}")
        rate = next((higher for higher in rates if higher > rate), rates[-1])
    channels = settings.channels or source.channels
    layout = (
        source.layout if channels == source.channels and not source.layout.endswith("C") else default_layout(channels)
    )
    fitting = [option for option, count in traits.layouts if count == channels]
    if traits.layouts and not fitting:
        counts = ", ".join(map(str, sorted({count for _, count in traits.layouts})))
        raise ArgumentError(
            f"{name}: {traits.name} can't write {channels} channels, only {counts}; mix them, or use WAV"
        )
    format = settings.sample_format
    if format is None:
        have = _BY_PRECISION.index(source.format.removesuffix("p"))
        steps = {option: _BY_PRECISION.index(option.removesuffix("p")) - have for option in traits.formats}
        format = min(steps, key=lambda option: (steps[option] < 0, abs(steps[option])), default=source.format)
    elif format not in traits.formats:
        raise ArgumentError(
            f"{name}: {traits.name} can't write {format!r} samples; it takes {', '.join(traits.formats)}"
        )
    return AudioFormat(
        rate, channels, fitting[0] if fitting and layout not in fitting else layout, format, Fraction(1, rate)
    )


class AudioEncoder:
    """Encodes samples into a track, which it makes ready. Any thread may call it, but not two at once.

    `source` describes what will be written; its pts count samples. It is filtered, and brought to a rate and a format
    that the encoder takes.
    """

    def __init__(self, track: OutputTrack, settings: AudioEncoding, source: AudioFormat) -> None:
        output = track.output
        name, self._track = output.name, track
        traits, target = plan_audio(settings, output, source)
        self.target = target
        # Arrays can be laid out as planes on their way into a frame, which spares them the graph.
        planar = dataclasses.replace(source, format=target.format)
        self._array_format = planar if source.format.removesuffix("p") == target.format.removesuffix("p") else source
        self._source, self._filter = source, settings.filter
        self._graph: Graph | None = None
        self._end: int | None = None
        self._encoded = False
        reason = "it was asked for" if settings.codec else f"it is the default for {output.container.name}"
        self.info = EncoderInfo(traits.name, False, reason)
        self._encoder = encoders.new_encoder(traits, _options(settings, traits, name), output.container, name)
        with translated(f"{name}: {traits.name} can't write {target.layout} at {target.sample_rate} Hz", EncodeError):
            self._encoder.open_audio(target.format, target.layout, target.sample_rate)
            track.stream.set_codec(self._encoder.codec(), target.time_base)
        self._errors = translated(f"{name}: {traits.name}", EncodeError)
        track.ready()

    @property
    def position(self) -> int:
        """The pts that follows what has been written."""
        return self._end or 0

    def write_array(self, samples: NDArray[Any], pts: int | None = None) -> None:
        """(samples, channels), in the dtype of the source's format. A stream takes either arrays or frames."""
        self._source = self._array_format
        start = self.position if pts is None else pts
        for first in range(0, len(samples), _SAMPLES_PER_FRAME):
            self.write(audio_frame(samples[first : first + _SAMPLES_PER_FRAME], self._source, start + first))

    def write(self, frame: Frame) -> None:
        """A frame without a pts follows the one before."""
        source, target = self._source, self.target
        if self._end is None and (self._filter or source != target):
            wanted = f"sample_fmts={target.format}:sample_rates={target.sample_rate}:channel_layouts={target.layout}"
            self._graph = Graph(self._filter or "anull", [source], [[("aformat", wanted)]], self._track.output.name)
        start = frame.pts = self.position if frame.pts is None else frame.pts
        self._end = start + frame.samples
        if self._graph is None:
            self._encode(frame, source.time_base)
        else:
            self._graph.push(frame)
            self._encode_filtered(self._graph)

    def finish(self) -> None:
        if self._graph is not None:
            self._graph.end(self.position)
            self._encode_filtered(self._graph)
        if self._encoded:  # FLAC would give a packet even for no samples.
            self._encode(None, self.target.time_base)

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
        for packet in packets:
            self._track.write(packet)
