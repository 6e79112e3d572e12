"""The HTML that notebooks show: contact sheets and players. They are saved in the notebook, so all are small."""

from __future__ import annotations

import base64
import html
import io
from collections.abc import Iterator
from functools import singledispatch
from typing import Any

import numpy as np

from mediaio import samplers
from mediaio import transforms as T
from mediaio._errors import MediaError
from mediaio._read.audio_reader import AudioReader
from mediaio._read.frames import Frames
from mediaio._read.read_clip import Clip
from mediaio._read.samples import Samples
from mediaio._read.video_reader import VideoReader
from mediaio._types import Ints
from mediaio._views.contact_sheet import BACKGROUND, ContactSheet
from mediaio._views.previews import Thumbnails, playable
from mediaio._write.write_functions import write_audio, write_video
from mediaio._write.write_image import write_image

_FRAMES, _COLUMNS, _CLIPS = 12, 4, 4
_TILE_SIDE, _LONE_SIDE, _PLAYER_SIDE = 224, 640, 320
_LABEL_WIDTH = 144  # of HH:MM:SS.mmm
_AUDIO_SECONDS, _VIDEO_SECONDS, _MOST_FPS = 30, 10, 30
_AUDIO_BIT_RATE, _VIDEO_BIT_RATE = 64_000, 400_000
_SHORTEST_FRAME = 1e-3


def to_html(thing: object) -> str:
    """The view and then a caption. What can't be shown gets the reason, as an error would hide the text too."""
    parts, notes = list[str](), [repr(thing)]
    try:
        parts += _view(thing, notes)
    except MediaError as error:
        notes.append(f"Not shown: {error}")
    caption = "<br>".join(html.escape(note.encode(errors="replace").decode()) for note in notes)
    return f'<div>{"".join(parts)}<div style="font-family: monospace; font-size: small">{caption}</div></div>'


def _embedded(tag: str, media_type: str, file: io.BytesIO) -> str:
    source = f'src="data:{media_type};base64,{base64.b64encode(file.getvalue()).decode()}"'
    if tag == "img":
        return f'<img {source} alt="Frames with their times" style="max-width: 100%">'
    return f'<{tag} controls {source} style="max-width: 100%; margin-right: 4px"></{tag}>'


def _evenly(count: int, most: int) -> Ints:
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)


def _first_clips(shape: tuple[int, ...], notes: list[str]) -> list[tuple[int, ...]]:
    clips = [place for place, _ in zip(np.ndindex(shape), range(_CLIPS), strict=False)]
    if len(clips) < (count := int(np.prod(shape))):
        notes.append(f"The first {len(clips)} of {count} clips.")
    return clips


def _thumbnails(frames: list[Frames], notes: list[str]) -> Thumbnails:
    thumbnails = Thumbnails(frames)
    if thumbnails.stretched:
        notes.append("Values from {:.3g} to {:.3g} are shown as black to white.".format(*thumbnails.stretched))
    return thumbnails


@singledispatch
def _view(thing: object, notes: list[str]) -> Iterator[str]:
    """The elements that show it. What is left out is added to `notes`."""
    raise NotImplementedError


@_view.register
def _sheet(frames: Frames, notes: list[str]) -> Iterator[str]:
    if 0 in (shape := tuple(frames.pts.shape)):
        return
    if not shape:
        chosen, columns = [frames], 1
    else:
        clips = _first_clips(shape[:-1], notes)
        numbers = _evenly(shape[-1], _FRAMES if len(clips) == 1 else _COLUMNS)
        chosen = [frames[*clip, number] for clip in clips for number in numbers]
        columns = min(len(numbers) if shape[-1] > 1 else len(clips), _COLUMNS)
        if len(numbers) < shape[-1]:
            notes.append(f"{len(numbers)} of {shape[-1]} frames{', in a row for each clip' * (len(clips) > 1)}.")
    thumbnails = _thumbnails(chosen, notes)
    side = _TILE_SIDE if len(chosen) > 1 else min(max(*thumbnails.size, _TILE_SIDE), _LONE_SIDE)
    height, width = thumbnails.within(side)
    size = height, max(width, _LABEL_WIDTH)
    pictures = thumbnails.through(T.Resize(size) if size[1] == width else T.Letterbox(size, BACKGROUND))
    sheet = ContactSheet(len(chosen), columns, size, 2).draw(pictures, [float(frame.pts) for frame in chosen])
    write_image(file := io.BytesIO(), sheet, container="jpg", quality=80)
    yield _embedded("img", "image/jpeg", file)


@_view.register
def _video_reader(video: VideoReader, notes: list[str]) -> Iterator[str]:
    video._open_access()
    if not video._source.seekable:
        notes.append("Not shown: the source can be read only once.")
        return
    # With a seed, the reader's own random choices are left as they were.
    frames = video.sample(samplers.Uniform(_FRAMES), 0, (*video._settings.transforms, T.Resize(max_size=_TILE_SIDE)))
    yield from _sheet(frames[np.unique(frames.pts, return_index=True)[1]], notes)


def _audio_player(data: Any, sample_rate: int, seconds: float, notes: list[str]) -> Iterator[str]:
    most = round(seconds * sample_rate)
    if len(data) > most and (note := f"The first {seconds:g} seconds.") not in notes:
        notes.append(note)
    if len(data):
        write_audio(file := io.BytesIO(), playable(data[:most]), sample_rate, container="mp3", bit_rate=_AUDIO_BIT_RATE)
        yield _embedded("audio", "audio/mpeg", file)


@_view.register
def _samples(samples: Samples, notes: list[str]) -> Iterator[str]:
    clips = _first_clips(tuple(samples.data.shape[:-2]), notes)
    for clip in clips:
        yield from _audio_player(samples.data[clip], samples.sample_rate, _AUDIO_SECONDS // len(clips), notes)


@_view.register
def _audio_reader(audio: AudioReader, notes: list[str]) -> Iterator[str]:
    audio._require_open()
    if not audio._source.seekable:
        notes.append("Not shown: the source can be read only once.")
        return
    yield from _audio_player(audio[: _AUDIO_SECONDS * audio.sample_rate + 1], audio.sample_rate, _AUDIO_SECONDS, notes)


@_view.register
def _clip(clip: Clip, notes: list[str]) -> Iterator[str]:
    video, audio = clip.video, clip.audio
    notes[:] = [repr(video), *([] if audio is None else [repr(audio)])]
    if 0 in video.pts.shape:
        return
    places = _first_clips(tuple(video.pts.shape[:-1]), notes)
    seconds = _VIDEO_SECONDS / len(places)
    for place in places:
        frames = video[place] if video.pts.ndim else video[None]
        times = np.asarray(frames.pts - frames.pts.min())
        end = float((times + np.asarray(frames.duration)).max())
        if end > seconds + _SHORTEST_FRAME and (note := f"The first {seconds:.3g} seconds.") not in notes:
            notes.append(note)
        sound = {}
        if audio is not None and len(data := audio.data[place][: round(seconds * audio.sample_rate)]):
            sound = {"audio": playable(data), "sample_rate": audio.sample_rate, "audio_bit_rate": _AUDIO_BIT_RATE}
        yield _video_player(frames, times, min(end, seconds), sound, notes)


def _video_player(frames: Frames, times: Any, end: float, sound: dict[str, Any], notes: list[str]) -> str:
    """Frames come at their own times, without repeats, and no faster than `_MOST_FPS`."""
    numbers = np.unique(np.floor((times + _SHORTEST_FRAME) * _MOST_FPS), return_index=True)[1]
    numbers = numbers[times[numbers] < max(end, _SHORTEST_FRAME)]
    thumbnails = _thumbnails([frames[number] for number in numbers], notes)
    pictures = thumbnails.through(T.Resize([side + side % 2 for side in thumbnails.within(_PLAYER_SIDE)]))
    fps = 1 / max(end - times[numbers[-1]], 1 / _MOST_FPS)  # which gives the last frame its length
    file = io.BytesIO()
    limits = {"maxrate": _VIDEO_BIT_RATE, "bufsize": 2 * _VIDEO_BIT_RATE}
    write_video(file, pictures, fps, pts=times[numbers], container="mp4", options=limits, **sound)
    return _embedded("video", "video/mp4", file)
