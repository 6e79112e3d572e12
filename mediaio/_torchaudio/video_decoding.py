"""A StreamReader's video: one decoder for a stream, which feeds its outputs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from mediaio._arrays.cuda_device import Gpu, get_device
from mediaio._arrays.device import HOST, Device, parse_device
from mediaio._decode.decoder_choice import MPEG4_OBSTACLE, Selector
from mediaio._decode.decoder_factory import Backend
from mediaio._decode.packets_in_flight import Arrival
from mediaio._decode.pipe_feeder import SequentialFrames
from mediaio._demux.picture_format import check_size, default_decoder
from mediaio._errors import ArgumentError, warn
from mediaio._index.frame_clock import RunningClock
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.ffmpeg_options import ffmpeg_options
from mediaio._torchaudio.seeking import Landing
from mediaio._torchaudio.stream_packets import StreamPackets
from mediaio._torchaudio.video_output import VideoOutput
from mediaio_ext.decode.software import SoftwareDecoder
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader

_CUVID_NAMES = {"mpeg1video": "mpeg1", "mpeg2video": "mpeg2"}


@dataclass(frozen=True)
class DecoderSettings:
    """`decoder`, `decoder_option` and `hw_accel`, checked."""

    name: str
    device: Device
    """Where decoding is tried."""
    destination: Device
    threads: int | None
    options: dict[str, str]
    crop: tuple[int, int, int, int] | None
    resize: tuple[int, int] | None

    @classmethod
    def of(
        cls, codec: str, decoder: str | None, option: Mapping[str, Any], hw_accel: object, filtered: bool, name: str
    ) -> DecoderSettings:
        options = ffmpeg_options(option)
        crop, resize, gpu, threads = (
            _numbers(options, *form)
            for form in (("crop", "TOPxBOTTOMxLEFTxRIGHT"), ("resize", "WIDTHxHEIGHT"), ("gpu", "N"), ("threads", "N"))
        )
        if resize and not min(resize):
            raise ArgumentError("decoder_option's resize must be at least 1x1")
        cuvid = f"{_CUVID_NAMES.get(codec, codec)}_cuvid"
        if decoder and decoder.endswith("_cuvid") and decoder != cuvid:
            raise ArgumentError(f"{name}: decoder={decoder!r} can't decode {codec}; use {cuvid!r}")
        on_gpu, number = (False, None) if hw_accel is None else parse_device(hw_accel)
        if gpu and number not in (None, gpu[0]):
            raise ArgumentError(f"decoder_option's gpu is {gpu[0]}, but hw_accel is {hw_accel!r}; give only hw_accel")
        hardware = decoder in (cuvid, "nvdec") or (decoder is None and on_gpu and not filtered)
        if gpu and not hardware and not on_gpu:
            raise ArgumentError(f"decoder_option's gpu needs decoder={cuvid!r}")
        if options and decoder in (cuvid, "nvdec"):
            raise ArgumentError(f"{decoder} takes the options resize, crop and gpu, not {next(iter(options))!r}")
        which = f"cuda:{gpu[0]}" if gpu else str(hw_accel) if on_gpu else "cuda"
        device = get_device(which) if hardware or on_gpu else HOST
        return cls(
            decoder or "auto",
            device if hardware and not options else HOST,
            device if on_gpu else HOST,
            (threads[0] or None) if threads else None,
            options,
            (crop[0], crop[1], crop[2], crop[3]) if crop else None,
            (resize[1], resize[0]) if resize else None,
        )


def _numbers(options: dict[str, str], key: str, form: str) -> list[int]:
    if (value := options.pop(key, None)) is None or (key, value) == ("threads", "auto"):
        return []
    if not re.fullmatch("x".join([r"\d{1,5}"] * len(form.split("x"))), value):
        raise ArgumentError(f"decoder_option's {key} must have the form {form}, not {value!r}")
    return [int(part) for part in value.split("x")]


class PictureTaker(Protocol):
    """What a VideoOutput does, for those who don't want chunks."""

    def take(self, frames: SequentialFrames, time: float, length: float) -> Iterable[None]: ...
    def finish(self) -> Iterable[None]: ...


class VideoDecoding:
    """Its generators yield whenever an output has completed a chunk."""

    def __init__(self, packets: StreamPackets, header: StreamHeader, settings: DecoderSettings) -> None:
        self.stream = header.index
        self.outputs: list[VideoOutput | PictureTaker] = []
        self.key: object = header.index, settings.name, settings.device, settings.threads, settings.options
        self.eager = False
        self.alone = True
        """No other stream's buffer can overflow while this decoder's threads hold frames back."""
        self._packets, self._settings, self._name = packets, settings, packets.name
        codec, device = packets.codecs[self.stream], settings.device
        check_size(header.height, header.width, self._name)
        default_decoder(codec, self._name)
        limits = device.limits if isinstance(device, Gpu) else None
        self._selector = Selector(self._name, settings.name, codec.name, codec.decoders(), limits)
        software = self._selector.software_name()
        if settings.options:
            with translated(self._name, ArgumentError):
                unknown = SoftwareDecoder(codec, software, options=settings.options).unused_options
            if unknown:
                raise ArgumentError(f"{self._name}: {software} has no option {unknown[0]!r}")
        self._warned = False
        self._frames: SequentialFrames | None = None
        self.restart(Landing())
        self._joined_late = not packets.fresh

    def restart(self, landing: Landing) -> None:
        self.close()
        self._entry = landing.entries.get(self.stream)
        self._clock: RunningClock | None = None
        self._frame = -1
        self._joined_late = False

    def close(self) -> None:
        frames, self._frames = self._frames, None
        if frames is not None:
            frames.close()

    def _open(self) -> SequentialFrames:
        settings, packets = self._settings, self._packets
        codec = self._entry.codec if self._entry else packets.codecs[self.stream]
        backend = Backend(self._selector, codec, settings.device, None)
        backend.options = settings.options
        if codec.name == "mpeg4" and not self._selector.demands_hardware:
            backend.obstacle = MPEG4_OBSTACLE
        threads = settings.threads
        if threads is None and not self.alone:
            room = min(output.buffer.size for output in self.outputs if isinstance(output, VideoOutput))
            threads = int(min(max(room / 2, 1), 8))
        clock = packets.clock(self.stream)
        # NVDEC can't make anything of what comes before a live stream's first keyframe.
        midway = self._entry is not None or self._joined_late or self._selector.demands_hardware
        return SequentialFrames(codec, clock, backend, threads, midway=midway, eager=self.eager)

    def feed(self, batch: Packets) -> Iterator[None]:
        if self._frames is None:
            self._frames = self._open()
        self._frames.push(batch)
        yield from self._hand_out(self._frames)

    def finish(self) -> Iterator[None]:
        if (frames := self._frames) is not None:
            frames.end()
            yield from self._hand_out(frames)
            if self._entry is None and not self._joined_late:
                frames.check_not_empty()
            if frames.truncated:
                warn(f"{self._name} is truncated; the whole frames before the cut have been read")
            self.close()
        for output in tuple(self.outputs):
            yield from output.finish()

    def _hand_out(self, frames: SequentialFrames) -> Iterator[None]:
        for arrival in frames.arrivals():
            time = self._time(frames, arrival)
            if not arrival.lost:
                length = (arrival.length or frames.clock.step) * float(frames.clock.time_base)
                for output in tuple(self.outputs):
                    yield from output.take(frames, time, length)
            if not self._warned and (arrival.lost or frames.is_damaged()):
                self._warned = True
                warn(f"{self._name}: its video is damaged at {time:.3f} s; frames that can't be decoded are left out")

    def _time(self, frames: SequentialFrames, arrival: Arrival) -> float:
        if self._entry is not None and (index := self._entry.index) is not None:
            frame_of, packet = index.layout.frame_of, self._entry.packet + arrival.packet
            self._frame = max(int(frame_of[packet]) if packet < len(frame_of) else -1, self._frame + 1)
            return float(index.timestamps[self._frame]) if self._frame < len(index) else index.end
        if self._clock is None:
            self._clock = RunningClock(frames.clock)
        self._clock.add(arrival.ticks, arrival.length, arrival.guessed)
        self._clock.forget()
        return self._clock.now
