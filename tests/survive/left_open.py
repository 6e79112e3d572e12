"""A program that ends with things still open: `python -m tests.survive.left_open SEED DEVICE VIDEO FOLDER`.

The seed decides how it ends, whether daemon threads are still at work then, and whether its things outlive the modules.
"""

import itertools
import random
import sys
import tarfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np

import mediaio
from mediaio import Group, Segment, samplers
from mediaio import transforms as T


def reader(path, device, folder):
    video = mediaio.VideoReader(path, device=device, transforms=[T.Resize(400)])
    while True:
        for _ in video:
            yield


def parked_reader(path, device, folder):
    video = mediaio.VideoReader(path.open("rb"), device=device, threads=3)
    while True:
        for number in range(0, len(video), 3):
            yield video[number]


def audio_reader(path, device, folder):
    while True:
        yield from mediaio.AudioReader(path, sample_rate=48000).chunks(4000)


def stream_reader(path, device, folder):
    while True:
        streams = mediaio.StreamReader(path)
        streams.add_basic_video_stream(2, hw_accel=None if device == "cpu" else device)
        streams.add_basic_audio_stream(1280)
        yield from streams.stream()


def writer(path, device, folder):
    frames = mediaio.read_video(path, stop=1, device=device).data
    out = mediaio.Writer(folder / "open.mp4")
    video, audio = out.add_video(25, options={"preset": "ultrafast"}, codec="libx264"), out.add_audio(8000)
    while True:
        video.write(frames)
        audio.write(np.zeros(320 * len(frames), np.float32))
        yield


def object_writer(path, device, folder):
    out = mediaio.StreamWriter((folder / "object.mkv").open("wb"), format="matroska")
    out.add_video_stream(25, 64, 48, encoder="mpeg4")
    out.open()
    while True:
        yield out.write_video_chunk(0, np.zeros((5, 3, 48, 64), np.uint8))


def loader(path, device, folder):
    clips = mediaio.ClipLoader([path] * 1000, samplers.RandomClips(4), batch_size=2, device=device, sample_rate=8000)
    while True:
        yield from clips


def transcoder(path, device, folder):
    while True:
        yield mediaio.transcode(path, folder / "made.mkv", stop=1, codec="mpeg4", device=device)


def stream_loader(path, device, folder):
    items = itertools.cycle([Group({"one": span, "other": path}) for span in mediaio.windows([path], 1)])
    sampler = samplers.RandomClips(2, snap=0.5)
    yield from mediaio.ClipLoader(items, sampler, streaming=True, fn=lambda frames, _: frames.data, device=device)


def audio_loader(path, device, folder):
    with tarfile.open(folder / "shard.tar", "w") as shard:
        shard.add(path, f"a{path.suffix}")
    samples = itertools.cycle(mediaio.TarShards(folder / "shard.tar"))
    yield from mediaio.AudioLoader(samples, sample_rate=8000, seconds=0.5, batch_size=2, streaming=True)


def picture_loader(path, device, folder):
    mediaio.write_image(picture := folder / "picture.jpg", mediaio.read_image(path))
    for _ in mediaio.ClipLoader([picture] * 100_000, samplers.All(), batch_size=8, device=device):
        yield mediaio.read_images([picture] * 2, device=device)


def analyser(path, device, folder):
    video = mediaio.VideoReader(path, device=device, deinterlace=True, index_cache=folder / "indexes")
    while True:
        yield video.packets, video.planes([1]), video.motion_vectors([2])
        yield mediaio.read_many([Segment(path, 1, 1.2)], device=device, scan=False)
        yield mediaio.find_shots(path, device=device)


def editor(path, device, folder):
    while True:
        yield mediaio.concat([Segment(path, 1, 1.5), path], folder / "joined.mkv", codec="smart", device=device)
        yield mediaio.split(path, [(1, 1.2), (1.1, 1.3)], folder / "%d.mkv", codec="mpeg4", device=device)


def ladder_writer(path, device, folder):
    logo = np.zeros((8, 8, 4), np.uint8)
    while True:
        yield mediaio.write_hls(
            path, folder / "hls/all.m3u8", [16, 32], stop=1, overlay=logo, audio=path, device=device
        )


ACTIVITIES = (
    reader, parked_reader, audio_reader, stream_reader, writer, object_writer, loader, transcoder, stream_loader,
    audio_loader, picture_loader, analyser, editor, ladder_writer,
)  # fmt: skip
STATUS = 3


def _go_on(activity):
    for _ in activity:
        pass


if __name__ == "__main__":
    seed, device, path, folder = int(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])
    warnings.simplefilter("ignore", mediaio.MediaWarning)
    activities = [activity(path, device, folder) for activity in ACTIVITIES]
    for activity in activities:
        next(activity), next(activity)
    if seed // 4 % 2:  # As torch does, this keeps modules alive until the interpreter empties them one by one.
        sys.kept = activities, mediaio.read_video(path, device=device, transforms=T.Resize(900)), dict(sys.modules)
    if seed % 2:
        for activity in activities:
            threading.Thread(target=_go_on, args=(activity,), daemon=True).start()
    time.sleep(random.Random(seed).uniform(0, 0.1))
    if seed // 2 % 2:
        sys.exit(STATUS)
