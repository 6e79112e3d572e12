"""Awkward audio files, and what the ffmpeg command makes of them."""

import functools
import json
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

_FOLDER = tempfile.TemporaryDirectory(prefix="mediaio-audio-")


def ffmpeg(*arguments, data=b""):
    words = [word for part in arguments for word in (part.split() if isinstance(part, str) else [str(part)])]
    done = subprocess.run(["ffmpeg", "-v", "error", "-y", *words], input=data, capture_output=True)
    if b"Unknown encoder" in done.stderr:
        pytest.skip(done.stderr.decode().strip())
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def signal(rate, channels, seconds):
    """A sweep in each channel, and bursts of noise, which encoders replace with noise of the decoder's own."""
    t = np.arange(round(rate * seconds))[:, None] / rate
    sweep = 0.4 * np.sin(2 * np.pi * ((400 + 17 * np.arange(channels)) * t + 900 / max(seconds, 3) * t * t))
    noise = np.random.default_rng(0).uniform(-0.05, 0.05, sweep.shape) * (t % 0.7 > 0.3)
    return (sweep + noise).astype(np.float32)


@dataclass(frozen=True)
class Case:
    extension: str
    arguments: str
    rate: int = 44100
    channels: int = 2
    seconds: float = 3
    piped: bool = False  # so that the muxer can't go back to write the length
    gapless: bool = False  # the file declares its priming and padding, or has none
    moved: str = ""  # by how many seconds packet N is then moved

    def write(self, path):
        source = f"-f f32le -ar {self.rate} -ac {self.channels} -i pipe:0 {self.arguments}"
        made = ffmpeg(source, "pipe:1" if self.piped else path, data=self.signal().tobytes())
        if self.piped:
            path.write_bytes(made)
        if self.moved:
            apart = "-pes_payload_size 0" * (self.extension == "ts")
            ffmpeg(
                "-i",
                path.rename(scratch(f"even_{path.name}")),
                f"-c copy {apart} -bsf:a setts=ts=TS+({self.moved})/TB",
                path,
            )

    def signal(self):
        return signal(self.rate, self.channels, self.seconds)


_AAC = "-c:a aac -aac_coder fast"
_SPEECH = "-c:a libopus -application voip -compression_level 0"
_FRAGMENTS = "-movflags empty_moov -frag_duration 500000"
CASES = {
    "wav_plain": Case("wav", "-c:a pcm_s16le", 16000, 1, gapless=True),
    "wav_24": Case("wav", "-c:a pcm_s24le", 48000, gapless=True),
    "wav_double": Case("wav", "-c:a pcm_f64le", 8000, gapless=True),
    "wav_piped": Case("wav", "-f wav", 22050, piped=True, gapless=True),
    "wav_12ch": Case("wav", "-c:a pcm_u8", 8000, 12, gapless=True),
    "wav_adpcm": Case("wav", "-c:a adpcm_ima_wav", 22050),
    "aiff": Case("aiff", "", 22050, gapless=True),
    "pcm_mov": Case("mov", "-c:a pcm_s16le", 22050, gapless=True),
    "pcm_mkv": Case("mka", "-c:a pcm_s16le", 22050, gapless=True),
    "aac_m4a": Case("m4a", _AAC, gapless=True),
    "aac_faststart": Case("m4a", f"{_AAC} -movflags +faststart", 22050, gapless=True),
    "aac_late_m4a": Case("m4a", f"{_AAC} -output_ts_offset 2"),
    "aac_fragments": Case("mp4", f"{_AAC} {_FRAGMENTS}"),
    "aac_main": Case("m4a", f"{_AAC} -profile:a aac_ltp -strict -2", 16000, 1, gapless=True),
    "aac_adts": Case("aac", _AAC),
    "aac_mkv": Case("mka", _AAC),
    "aac_ts": Case("ts", _AAC),
    "aac_flv": Case("flv", _AAC),
    "mp3_gapless": Case("mp3", "-c:a libmp3lame -b:a 128k", gapless=True),
    "mp3_low_rate": Case("mp3", "-c:a libmp3lame -b:a 16k", 22050, 1, gapless=True),
    "mp3_lowest_rate": Case("mp3", "-c:a libmp3lame -b:a 8k", 24000, 2, 6, gapless=True),
    "mp3_vbr_piped": Case("mp3", "-c:a libmp3lame -q:a 7 -f mp3", piped=True),
    "mp3_avi": Case("avi", "-c:a libmp3lame"),
    "mp2_ts": Case("ts", "-c:a mp2"),
    "opus_ogg": Case("opus", "-c:a libopus", 48000, gapless=True),
    "opus_browser": Case("webm", "-c:a libopus -frame_duration 60 -f webm -live 1", 48000, 1, piped=True),
    "opus_speech": Case("opus", f"{_SPEECH} -b:a 8k -cutoff 4000", 48000, 1, gapless=True),
    "opus_mp4": Case("mp4", "-c:a libopus", 48000, gapless=True),
    "vorbis_ogg": Case("ogg", "-c:a libvorbis"),
    "vorbis_webm": Case("webm", "-c:a vorbis -strict -2"),
    "flac": Case("flac", "", gapless=True),
    "flac_piped": Case("flac", "-sample_fmt s16 -f flac", 16000, 1, piped=True, gapless=True),
    "flac_mkv": Case("mka", "-c:a flac -frame_size 1000", 22050, gapless=True),
    "alac": Case("m4a", "-c:a alac", 22050, gapless=True),
    "ac3_5_1": Case("ac3", "-c:a ac3 -b:a 384k", 48000, 6),
    "eac3_mkv": Case("mka", "-c:a eac3", 48000),
    "wma": Case("wma", "-c:a wmav2"),
    "wavpack": Case("wv", "", 22050, gapless=True),
}
# Their containers' clocks jump. The ffmpeg command's samples are right for them, but not its times.
UNEVEN = {
    "gaps": Case("mka", "-c:a pcm_s16le", 48000, moved="floor(N/40)*0.3"),
    "small_gaps": Case("mka", _AAC, 48000, moved="floor(N/30)*0.008"),
    "overlaps": Case("mka", "-c:a pcm_s16le", 48000, moved="-floor(N/30)*0.015"),
    "overlaps_ts": Case("ts", "-c:a mp2", 48000, moved="-floor(N/30)*0.015"),
    "jitter": Case("mka", "-c:a libopus", 48000, moved="(N*N-floor(N*N/3)*3)*0.004"),
}
# These go on past the point from which their decoders are restarted.
LONG = {
    "long_aac_m4a": Case("m4a", f"{_AAC} -b:a 16k", 16000, 1, 75, gapless=True),
    "long_aac_ts": Case("ts", f"{_AAC} -b:a 12k", 11025, 1, 75),
    "long_ac3": Case("ac3", "-b:a 48k", 32000, 1, 70),
    "long_mp2": Case("mp2", "-c:a mp2 -b:a 32k", 16000, 1, 70),
    "long_opus": Case("opus", "-c:a libopus -compression_level 0 -b:a 48k", 48000, 1, 80, gapless=True),
    "long_opus_speech": Case("webm", f"{_SPEECH} -b:a 8k -cutoff 4000", 8000, 1, 80),
}


def mostly_heavy(names, usual):
    """Test parameters, of which only the usual ones run by default."""
    return [pytest.param(name, marks=() if name in usual else pytest.mark.heavy) for name in names]


def scratch(name):
    return Path(_FOLDER.name) / name


@functools.cache
def path_of(name):
    case = (CASES | UNEVEN | LONG)[name]
    case.write(path := scratch(f"{name}.{case.extension}"))
    return path


def packet_places(path):
    """The time, position and size of each packet."""
    command = ["ffprobe", "-v", "error", "-show_entries", "packet=pts_time,pos,size", "-of", "json", path]
    packets = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["packets"]
    return [(float(packet["pts_time"]), int(packet["pos"]), int(packet["size"])) for packet in packets]


def decode(path, arguments=""):
    """(samples, channels) from a sequential decode."""
    data = ffmpeg("-i", path, f"-map 0:a:0 {arguments} -c:a pcm_f32be -f au pipe:1")
    _, start, _, _, _, channels = struct.unpack_from(">6I", data)
    return np.frombuffer(data, ">f4", offset=start).astype(np.float32).reshape(-1, channels)
