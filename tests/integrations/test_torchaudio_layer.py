"""Where mediaio.integrations.torch follows torchaudio more closely than mediaio's own StreamReader does."""

import importlib
from io import BytesIO

import pytest

import mediaio
from tests.integrations.ordinary_files import path_of

torch = pytest.importorskip("torch")
io = importlib.import_module("mediaio.integrations.torch")


@pytest.mark.parametrize(
    ("kind", "streams", "width"), [(io.StreamReader, [1, 3], 128), (mediaio.StreamReader, [0, 2], 64)]
)
def test_the_default_streams(kind, streams, width):
    reader = kind(path_of("two.mov"))
    reader.add_basic_video_stream(1)
    reader.add_audio_stream(100)
    assert [reader.default_video_stream, reader.default_audio_stream] == streams
    assert [reader.get_out_stream_info(i).source_index for i in range(2)] == streams
    assert next(reader.stream())[0].shape[-1] == width


def read_after_closing(library):
    reader = library.StreamReader(path_of("s16.wav"))
    reader.add_audio_stream(100)
    chunks = reader.stream()
    reader.close()
    next(chunks)


def write_nothing(library):
    writer = library.StreamWriter(BytesIO(), "mp4")
    writer.add_audio_stream(8000, 1)
    with writer.open():
        pass


@pytest.mark.parametrize(
    "mistake",
    [
        lambda library: library.StreamReader("missing.mp4"),
        lambda library: library.StreamReader(path_of("s16.wav")).add_basic_video_stream(1),
        lambda library: library.StreamReader(path_of("s16.wav")).add_audio_stream(1, filter_desc="nothing"),
        lambda library: library.StreamReader(path_of("s16.wav")).remove_stream(0),
        lambda library: library.StreamReader(path_of("s16.wav")).seek(-1),
        lambda library: library.StreamWriter("out.nothing"),
        lambda library: library.StreamWriter(BytesIO(), "wav").add_audio_stream(0, 1),
        read_after_closing,
        write_nothing,
    ],
)
def test_errors_are_also_runtime_errors(mistake):
    with pytest.raises(mediaio.MediaError) as plain:
        mistake(mediaio)
    with pytest.raises(plain.type) as caught:
        mistake(io)
    assert isinstance(caught.value, RuntimeError) and not isinstance(plain.value, RuntimeError)
