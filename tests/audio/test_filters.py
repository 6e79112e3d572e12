"""`filter=` on AudioReader gives what the ffmpeg command's -af gives, however it is read."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mediaio
from mediaio import AudioReader, Filter, read_audio
from tests.audio.cases import decode, path_of
from tests.helpers import Pipe

GRAPHS = [
    "highpass=f=900,volume=0.5",
    "aecho=0.8:0.9:500:0.3",
    "areverse",
    "atrim=1:2",
    "adelay=300|100",
    "apad=whole_dur=5",
    "afade=t=out:st=1:d=1",
    "aresample=8000",
    "pan=mono|c0=c1",
    "asplit[a][b];[b]volume=-1[c];[a][c]amerge",
]


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.one_in(2)
def test_a_filter_is_ffmpegs_and_ranges_are_slices(graph):
    path = path_of("mp3_gapless")
    full = read_audio(path, filter=graph)
    assert_allclose(full.data, decode(path, f"-af {graph}"), atol=1e-6)
    with AudioReader(path, filter=graph) as audio:
        assert (len(audio), audio.channels) == full.data.shape
        assert_array_equal(audio[7000:9000], full.data[7000:9000])
        rate = audio.sample_rate
        assert_array_equal(audio.samples_between(0.5, 4).data, full.data[rate // 2 : 4 * rate])
    with AudioReader(Pipe(path.read_bytes()), filter=graph) as audio:
        assert_array_equal(np.concatenate([chunk.data for chunk in audio.chunks(7001)]), full.data)


@pytest.mark.parametrize("tempo", [0.5, 2])
def test_times_are_those_of_the_filtered_sound(tempo):
    options = {"filter": Filter("atempo", tempo=tempo), "sample_rate": 8000, "channels": 1}
    full = read_audio(path_of("flac"), **options)
    assert full.duration == pytest.approx(3 / tempo, abs=0.05)
    for start in (1, 5):
        part = read_audio(path_of("flac"), start=start, stop=start + 0.25, **options)
        assert_array_equal(part.data, full.data[start * 8000 :][:2000])
        assert part.pts == min(start, full.duration)


def test_many_channels_and_full_precision():
    assert_array_equal(read_audio(path_of("wav_12ch"), filter="volume=0.5").data, decode(path_of("wav_12ch")) / 2)
    plain, same = (read_audio(path_of("wav_double"), dtype="float64", filter=graph) for graph in (None, "anull"))
    assert_array_equal(same.data, plain.data)


@pytest.mark.parametrize(
    ("graph", "words"),
    [("volum=2", "volume"), ("volume=volum=2", "volum"), ("hflip", "audio"), ("asplit", "output"), ("amix", "input")],
)
def test_a_bad_graph_is_refused_on_opening(graph, words):
    with pytest.raises(mediaio.FilterError, match=words):
        AudioReader(path_of("wav_plain"), filter=graph)


def test_a_graph_without_an_end_can_be_read_in_part():
    with AudioReader(path_of("wav_plain"), filter="apad") as audio:
        with pytest.raises(mediaio.FilterError, match="whole_dur"):
            len(audio)
        assert audio[:160000].shape == (160000, 1)
