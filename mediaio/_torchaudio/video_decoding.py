"""A StreamReader's video: one decoder for a stream, which feeds its outputs."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from mediaio._arrays.cuda_device import get_device
from mediaio._arrays.device import HOST, Device, parse_device
from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.open_video import OpenVideo
from mediaio._decode.pipe_frames import PipeFrames
from mediaio._errors import ArgumentError
from mediaio._io.ffmpeg_options import ffmpeg_options
from mediaio._torchaudio.video_output import VideoOutput
from mediaio_ext.core.errors import StaleIndex
from mediaio_ext.demux.packet_table import RunPackets
from mediaio_ext.demux.packets import Packets

_CUVID_NAMES = {"mpeg1video": "mpeg1", "mpeg2video": "mpeg2"}


def translate_options(
    codec: str, decoder: str | None, option: Mapping[str, Any], hw_accel: object, filtered: bool, name: str
) -> tuple[DecodeOptions, Device, dict[str, Any]]:
    """From torchaudio's `decoder`, `decoder_option` and `hw_accel`: how to decode, where to, and a crop and a size."""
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
    decoding = DecodeOptions(
        decoder=decoder or "auto",
        codec_options=options,
        device=device.name if hardware and not options else "cpu",
        threads=(threads[0] or None) if threads else None,
    )
    return decoding, device if on_gpu else HOST, {"crop": tuple(crop) or None, "resize": tuple(resize[::-1]) or None}


def _numbers(options: dict[str, str], key: str, form: str) -> list[int]:
    if (value := options.pop(key, None)) is None or (key, value) == ("threads", "auto"):
        return []
    if not re.fullmatch("x".join([r"\d{1,5}"] * len(form.split("x"))), value):
        raise ArgumentError(f"decoder_option's {key} must have the form {form}, not {value!r}")
    return [int(part) for part in value.split("x")]


class VideoDecoding:
    """One video decoder and its outputs. Its generators yield whenever an output has completed a chunk."""

    def __init__(self, video: OpenVideo, on_truncation: Callable[[], None]) -> None:
        self.video, self.stream = video, video.stream
        self.outputs: list[VideoOutput] = []
        self.alone = True
        """No other stream's buffer can overflow while this decoder's threads hold frames back."""
        self._on_truncation = on_truncation
        self._frames: PipeFrames | None = None
        self.restart(None)

    def keyframe_time(self, time: float) -> float:
        """That of the last keyframe at or before a time."""
        self.video.index()
        return self.video.frames.track.entry_at(time, on_screen=True)[1]

    def restart(self, start: float | None) -> None:
        """Forget everything, and go on with the shared reader's packets, or from a time through the index."""
        for output in self.outputs:
            output.restart()
        self._go_to(start)

    def _go_to(self, start: float | None) -> None:
        if self._frames is not None:
            self._frames.feeder.close()
        self._frames, self._start, self.position, self.ended = None, start, start or 0.0, False
        self.independent, self._midway = start is not None, not self.video.reader.fresh
        self._fetched: deque[Packets] = deque()

    def _open(self, first: int | None) -> PipeFrames:
        room = math.inf if self.alone else min(output.buffer.size for output in self.outputs)
        threads = None if room == math.inf else max(int(room / 2), 1)
        self._frames = self.video.one_pass(threads=threads, first=first, midway=self._midway and first is None)
        return self._frames

    def step(self) -> Iterator[None]:
        """Decode the next packet that the index names."""
        index, track = self.video.index(), self.video.frames.track
        if self._frames is None:
            first, index = track.entry_at(self.position, on_screen=False)[0], track.index
            self._packets = RunPackets(track.table(index), first)
            self._open(first)
        try:
            if not self._fetched and self._packets.next < (count := len(index.layout.leading)):
                batch = self._packets.read(count)
                self._fetched += (batch.slice(at, at + 1) for at in range(len(batch)))
            if not self._fetched and index.truncated:
                self._on_truncation()
            yield from self.feed(self._fetched.popleft() if self._fetched else None)
        except StaleIndex:
            track.rescan(index, strict=False)
            shown = self._frames.now if self._frames and self._frames.count else -math.inf
            self._go_to(max(self.position, track.timeline._after(shown)))

    def feed(self, batch: Packets | None) -> Iterator[None]:
        """A packet, or None at the end."""
        frames, start = self._frames or self._open(None), -math.inf if self._start is None else self._start
        frames.feeder.push(batch)
        while frames.ready():
            frames.write([output.gatherer(self.video, start) for output in self.outputs])
            self.position = max(self.position, frames.now)
            for output in tuple(self.outputs):
                yield from output.collect()
        if batch is None:
            self.ended = True
            if self._start is None and not self._midway and frames.feeder.has_packets:
                frames.feeder.check_not_empty()
            if frames.feeder.truncated:
                self._on_truncation()
            frames.feeder.close()
            for output in tuple(self.outputs):
                yield from output.finish()
