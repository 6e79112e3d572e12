"""A flash and a beep at the same instant stay together, wherever the file puts its audio."""

import functools
import io
import json
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mediaio
from mediaio import read_audio, read_clip, read_video, samplers
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.read_clip import audio_during, open_soundtrack
from tests.audio.cases import ffmpeg, mostly_heavy, scratch
from tests.helpers import Pipe, host
from tests.servers import WebServer

RATE, FPS, SECONDS = 48000, 25, 6
FLASHES = (1.2, 4.4)
BEEP = (0.5 * np.sin(2 * np.pi * np.cumsum(np.linspace(500, 4000, 1920)) / RATE)).astype(np.float32)
HUM = 0.05
# How the audio is cut, and a stretch in which the track then has none.
SHAPES = {
    "whole": ("", None),
    "late": ("-af atrim=start=0.7", (0, 0.6)),
    "early": ("-af atrim=end=5", (5.1, 6)),
    "gap": ("-af asetnsamples=480,aselect='not(between(t,2,3))'", (2.2, 2.9)),
    "short_gap": ("-af asetnsamples=480,aselect='not(between(t,2,2.015))'", None),
}
FILES = {
    "aac.mp4": "aac",
    "aac.ts": "aac",
    "mp2.ts": "mp2",
    "flac.mkv": "flac",
    "opus.mkv": "libopus",
    "aac.mkv": "aac",
}


@functools.cache
def flash_and_beep(file, shape="whole", extra=""):
    sound = (HUM * np.sin(2 * np.pi * 200 * np.arange(RATE * SECONDS) / RATE)).astype(np.float32)
    pictures = np.zeros((FPS * SECONDS, 32, 32), np.uint8)
    for time in FLASHES:
        sound[round(time * RATE) :][: len(BEEP)] += BEEP
        pictures[round(time * FPS)] = 255
    sound.tofile(raw := scratch("beep.raw"))
    ffmpeg(
        f"-f rawvideo -pix_fmt gray -s 32x32 -r {FPS} -i pipe:0 -f f32le -ar {RATE} -ac 1 -i", raw,
        f"-c:v libx264 -pix_fmt yuv420p -g 20 -c:a {FILES[file]} {SHAPES[shape][0]} {extra}",
        "-pes_payload_size 0" if file.endswith("ts") else "",  # a time for every packet
        path := scratch(f"{shape}{len(extra)}_{file}"), data=pictures.tobytes(),
    )  # fmt: skip
    return path


def beep_time(samples, rate=RATE):
    beep = np.interp(np.arange(len(BEEP) * rate // RATE) * RATE / rate, np.arange(len(BEEP)), BEEP)
    size = 1 << (len(samples) + len(beep)).bit_length()
    return np.fft.irfft(np.fft.rfft(samples[:, 0], size) * np.fft.rfft(beep, size).conj(), size).argmax() / rate


def flash_time(frames):
    return frames.pts[host(frames.data).mean((1, 2, 3)).argmax()]


def leads_in_file(path):
    """For each flash, by how much the file's own times put the beep after it."""
    command = ["ffprobe", "-v", "error", "-show_entries", "frame=media_type,pts_time,nb_samples", "-of", "json", path]
    frames = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["frames"]
    video, audio = ([frame for frame in frames if frame["media_type"] == kind] for kind in ("video", "audio"))
    firsts = np.cumsum([0, *(frame["nb_samples"] for frame in audio)])
    sound = np.frombuffer(ffmpeg("-i", path, "-map 0:a -f f32le pipe:1"), np.float32)[:, None]
    leads = []
    for flash, beep in zip(FLASHES, (beep_time(sound[: 2 * RATE]), 2 + beep_time(sound[2 * RATE :])), strict=True):
        frame = np.searchsorted(firsts, beep * RATE, "right") - 1
        time = float(audio[frame]["pts_time"]) + beep - firsts[frame] / RATE
        leads.append(time - float(video[round(flash * FPS)]["pts_time"]))
    return leads


@pytest.mark.parametrize("shape", mostly_heavy(SHAPES, ["late", "early", "gap"]))
@pytest.mark.parametrize("file", mostly_heavy(FILES, ["aac.mp4", "aac.ts", "flac.mkv"]))
@pytest.mark.one_in(3)
def test_the_beep_stays_with_the_flash(file, shape):
    path = flash_and_beep(file, shape)
    leads = leads_in_file(path)
    assert np.abs(leads).max() < 0.03
    for time, lead, rate in zip(FLASHES * 2, leads * 2, (RATE, 16000, 16000, RATE), strict=True):
        clip = read_clip(path, start=time - 0.5, stop=time + 0.5, sample_rate=rate)
        assert clip.audio.pts == clip.video.pts[0]
        assert clip.audio.data.shape == (rate * len(clip.video) // FPS, 1)
        assert clip.audio.pts + beep_time(clip.audio.data, rate) == pytest.approx(
            flash_time(clip.video) + lead, abs=0.001
        )

    whole = read_clip(path).audio
    assert len(whole) == RATE * SECONDS
    assert 3.5 + beep_time(whole.data[RATE * 7 // 2 :]) == pytest.approx(FLASHES[1] + leads[1], abs=0.001)
    loudness = np.abs(whole.data.reshape(-1, RATE // 10)).max(1)
    assert (loudness[32:48] > HUM / 2).all()
    if silent := SHAPES[shape][1]:
        assert not loudness[round(silent[0] * 10) : round(silent[1] * 10)].any()
        assert not read_clip(path, start=silent[0] + 0.1, stop=silent[1] - 0.1).audio.data.any()


@pytest.mark.parametrize("file", ["aac.mp4", "aac.ts", "flac.mkv"])
def test_a_reader_leaves_a_gap_out_and_keeps_the_time(file):
    path = flash_and_beep(file, "gap")
    clip = read_clip(path, start=4, stop=5)
    expected = clip.audio.pts + beep_time(clip.audio.data)
    with mediaio.AudioReader(path) as audio:
        assert len(audio) == pytest.approx((SECONDS - 1) * RATE, abs=RATE // 10)
        after = audio.samples_between(2.5, 5)
        assert after.pts == pytest.approx(3, abs=0.1)
        assert after.pts + beep_time(after.data) == pytest.approx(expected, abs=1e-4)
        assert not len(audio.samples_between(2.3, 2.7))
        chunk = list(audio.chunks(RATE))[3]
        assert chunk.pts + beep_time(chunk.data) == pytest.approx(expected, abs=1e-4)
    if file != "aac.mp4":
        assert_array_equal(read_audio(Pipe(path.read_bytes()), start=2.5, stop=5).data, after.data)


@pytest.mark.parametrize("extra", ["-use_editlist 0", "-movflags frag_keyframe+empty_moov", "-output_ts_offset 10.5"])
def test_both_streams_of_an_mp4_share_one_origin(extra):
    path = flash_and_beep("aac.mp4", "whole", extra)
    clip = read_clip(path, start=0.7, stop=2)
    assert clip.audio.pts + beep_time(clip.audio.data) == pytest.approx(
        flash_time(clip.video) + leads_in_file(path)[0], abs=0.001
    )


def test_each_of_several_clips_has_its_own_audio(device):
    path, sampler = flash_and_beep("aac.mp4"), samplers.RandomClips(5, stride=2, num_clips=3)
    clip, track = read_clip(path, sampler, seed=1, device=device, channels=2), read_audio(path, channels=2).data
    assert_array_equal(host(clip.video.data), host(read_video(path, sampler, seed=1, device=device).data))
    assert clip.audio.data.shape == (3, 9 * RATE // FPS, 2)
    assert_array_equal(clip.audio.pts, clip.video.pts[:, 0])
    for first, data in zip(clip.video.indices[:, 0], clip.audio.data, strict=True):
        assert_array_equal(data, track[first * RATE // FPS :][: len(data)])


@pytest.mark.parametrize("length", [1000, 20000])
def test_audio_can_be_given_a_fixed_length(length):
    path = flash_and_beep("flac.mkv")
    with mediaio.VideoReader(path) as video:
        data = audio_during(
            open_soundtrack(video._access.video, AudioSettings(), "raise"), video.frames(range(25, 30)), length
        ).data
    assert len(data) == length
    assert_array_equal(data[:9600], read_audio(path, start=1, stop=1.2).data[:length])
    assert not data[9600:].any()


def test_every_kind_of_source_is_opened_once():
    path = flash_and_beep("aac.ts")
    expected = read_clip(path, start=1, stop=2)
    data = path.read_bytes()
    with WebServer({"a.ts": data}) as server, WebServer({"a.ts": data}, ranges=False) as plain:
        for source in (data, io.BytesIO(data), Pipe(data), server.url("a.ts"), plain.url("a.ts")):
            clip = read_clip(source, start=1, stop=2)
            assert_array_equal(clip.video.data, expected.video.data)
            assert_array_equal(clip.audio.data, expected.audio.data)
        assert len(plain.requests) == 1


def test_a_filter_applies_to_the_audio():
    path = flash_and_beep("aac.mp4", "gap")
    plain, quiet = (read_clip(path, start=1, stop=5, audio_filter=graph) for graph in (None, "volume=0.5"))
    assert_array_equal(quiet.audio.data, plain.audio.data / 2)


def test_no_track_and_no_frames():
    mute = flash_and_beep("aac.mp4", "whole", "-an")
    with pytest.warns(mediaio.MediaWarning, match="sample_rate can have no effect"):
        assert read_clip(mute, samplers.Uniform(2), sample_rate=16000).audio is None
    with pytest.raises(mediaio.NoSuchStreamError, match="no stream 1"):
        read_clip(mute, audio_stream=1)
    with pytest.raises(mediaio.ArgumentError, match="sample_rate"):
        read_clip(mute, sample_rate=0)
    empty = read_clip(flash_and_beep("aac.mp4"), start=50)
    assert (len(empty.video), empty.audio.data.shape) == (0, (0, 1))
