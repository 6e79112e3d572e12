"""Headers whose lengths are not those of the sound."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mediaio
from mediaio import AudioReader, read_audio
from tests.audio.cases import ffmpeg, packet_places
from tests.helpers import Pipe


def test_a_gap_that_an_mp4s_header_leaves_out_is_not_padding(tmp_path):
    bare, plain, path = tmp_path / "a.aac", tmp_path / "a.m4a", tmp_path / "b.mp4"
    ffmpeg("-f lavfi -i sine=r=48000:d=1", bare)
    ffmpeg("-i", bare, "-c copy", plain)
    ffmpeg("-i", plain, r"-c copy -bsf:a setts=ts=N*1024+if(N\,330\,0) -use_editlist 0", path)
    samples, data = 1024 * len(packet_places(bare)), bytearray(path.read_bytes())
    struct.pack_into(">I", data, data.find(b"mdhd") + 20, samples)
    assert len(read_audio(data)) == len(AudioReader(data)) == samples
    mediaio.transcode(data, copy := tmp_path / "copy.mp4")
    assert len(read_audio(copy)) == samples


@pytest.mark.parametrize("stated", ["wrapped", "largest"])
def test_a_wav_past_4_gib_is_read_whole(stated, tmp_path):
    size, path = 4_400_000_000, tmp_path / "sparse.wav"
    riff, data = ((size + 36) % 2**32, size % 2**32) if stated == "wrapped" else (2**32 - 1, 2**32 - 1)
    last = np.arange(200, dtype="<i2").reshape(-1, 2)
    with path.open("wb") as file:
        format = (b"fmt ", 16, 1, 2, 48000, 192000, 4, 16)
        file.write(struct.pack("<4sI4s4sIHHIIHH4sI", b"RIFF", riff, b"WAVE", *format, b"data", data))
        file.seek(44 + size - last.nbytes)
        file.write(last.tobytes())
    with AudioReader(path, dtype="int16") as audio:
        assert len(audio) == size // 4
        assert_array_equal(audio[-100:], last)
    assert mediaio.probe(path).duration == pytest.approx(size / 192000, abs=1e-3)
    mediaio.transcode(path, end := tmp_path / "end.wav", start=(size // 4 - 4800) / 48000)
    assert_array_equal(read_audio(end, dtype="int16").data[-100:], last)


@pytest.mark.heavy
def test_a_piped_wav_whose_sizes_wrapped_around_warns():
    size, format = 2**32 + 40000, (b"fmt ", 16, 1, 2, 48000, 192000, 4, 16)
    header = struct.pack("<4sI4s4sIHHIIHH4sI", b"RIFF", 40036, b"WAVE", *format, b"data", 40000)

    class Long:
        position = 0

        def read(self, count):
            count = min(count, 44 + size - self.position)
            data = header[self.position :][:count].ljust(count, b"\xf0")
            self.position += count
            return data

    with pytest.warns(mediaio.MediaWarning, match="longer than its header can say"):
        assert len(read_audio(Long())) == 10000


@pytest.mark.filterwarnings("error")
def test_a_piped_wav_does_not_state_its_length_and_is_not_truncated():
    data = ffmpeg("-f lavfi -i sine=r=8000:d=1 -f wav -")
    assert len(read_audio(data)) == len(read_audio(Pipe(data))) == 8000
