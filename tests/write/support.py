"""Makes arrays to write, and looks at the files with the ffmpeg and ffprobe commands."""

import json
import subprocess

import numpy as np
import pytest

from mediaio import ffmpeg_utils


def need(*encoders):
    known = ffmpeg_utils.get_video_encoders() | ffmpeg_utils.get_audio_encoders()
    if not any(encoder in known for encoder in encoders):
        pytest.skip(f"this FFmpeg lacks {encoders[0]}")


def on(device, array):
    if device == "cpu":
        return array
    import cupy

    return cupy.asarray(array)


def noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def flat_colours(count, height=64, width=96):
    """Frames of one saturated colour each, which any codec keeps, and any wrong matrix or order spoils."""
    colours = np.random.default_rng(1).choice(np.array([20, 90, 160, 230], np.uint8), (count, 1, 1, 3))
    colours[:, 0, 0, 1] = 20 + 70 * (np.arange(count) % 4)
    return np.ascontiguousarray(np.broadcast_to(colours, (count, height, width, 3)))


def tone(count, sample_rate, channels=2):
    seconds = np.arange(count)[:, None] / sample_rate
    return (0.5 * np.sin(2 * np.pi * seconds * 330 * (1 + np.arange(channels)))).astype(np.float32)


def ffprobe(path, *arguments):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_format", *arguments, f"file:{path}"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def stream_of(path, kind="video"):
    return next(stream for stream in ffprobe(path)["streams"] if stream["codec_type"] == kind)


def frame_times(path):
    packets = ffprobe(path, "-select_streams", "v", "-show_entries", "packet=pts_time")["packets"]
    return sorted(float(packet["pts_time"]) for packet in packets)


def _ffmpeg(path, *arguments):
    command = ["ffmpeg", "-v", "error", "-i", f"file:{path}", *arguments, "-"]
    return subprocess.run(command, capture_output=True, check=True).stdout


def decoded(path, shape, pixel_format="rgb24", dtype=np.uint8):
    """Every frame, each of this shape, converted as the file's tags say."""
    exact = ("-sws_flags", "neighbor+accurate_rnd+full_chroma_int", "-fps_mode", "passthrough")
    return np.frombuffer(_ffmpeg(path, *exact, "-f", "rawvideo", "-pix_fmt", pixel_format), dtype).reshape(-1, *shape)


def decoded_audio(path, channels, format="f32le", dtype=np.float32):
    return np.frombuffer(_ffmpeg(path, "-vn", "-f", format), dtype).reshape(-1, channels)


def error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(np.float64) - expected).max()


def boxes(data):
    """The names of an MP4 file's outermost boxes."""
    names, at = [], 0
    while at < len(data):
        names.append(data[at + 4 : at + 8].decode())
        at += int.from_bytes(data[at : at + 4])
    return names


def reference_planes(rgb, red, blue, depth, subsample, left_sited=False):
    """Limited-range Y, U and V in float64, from R, G and B between 0 and 1."""
    r, g, b = np.moveaxis(np.asarray(rgb, np.float64), -1, 0)
    y = red * r + (1 - red - blue) * g + blue * b
    chroma = [(b - y) / (2 - 2 * blue), (r - y) / (2 - 2 * red)]
    if subsample:
        padded = [np.pad(plane, [(0, length % 2) for length in plane.shape], "edge") for plane in chroma]
        if left_sited:  # Half a pixel to the left, which makes the weights 1, 2 and 1.
            padded = [(plane + np.pad(plane, [(0, 0), (1, 0)], "edge")[:, :-1]) / 2 for plane in padded]
        chroma = [plane.reshape(len(plane) // 2, 2, -1, 2).mean((1, 3)) for plane in padded]
    return [plane * 2 ** (depth - 8) for plane in (16 + 219 * y, *(128 + 224 * plane for plane in chroma))]


class Sink:
    """An object that can only write, and takes less than it is given."""

    def __init__(self):
        self.data = b""

    def write(self, data):
        self.data += data[:1000]
        return len(data[:1000])
