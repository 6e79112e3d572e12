"""What users stored with a release opens whole. The files beside this one are such bytes: never make them again."""

import json
import pickle
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio._audio.abridged_tables import AbridgedPackets
from mediaio._index import index_cache
from tests import media
from tests.helpers import barcodes

HERE = Path(__file__).parent


def test_a_video_reader_of_format_1():
    """Six frames in memory, with the filter hflip and, among other transforms, one that flips them back."""
    with pickle.loads((HERE / "video-1.pickle").read_bytes()) as video:
        frames = video[:]
    assert (frames.shape, frames.dtype) == ((6, 3, 160, 192), np.float32)
    assert barcodes((frames.transpose(0, 2, 3, 1) * 0.5 + 0.5) * 255) == list(range(6))


def test_an_audio_reader_of_format_1():
    """A WAV file in memory whose samples count to 100, with a filter that doubles them."""
    with pickle.loads((HERE / "audio-1.pickle").read_bytes()) as audio:
        assert audio[:].tolist() == [[2 * i] for i in range(100)]


def test_a_loaders_state_of_format_1():
    """It resumes with the sources and frames that the release which saved it went on with."""
    stored = json.loads((HERE / "loader-1.json").read_text())
    sources = [media.get("plain").path] * 9
    loader = mediaio.ClipLoader(sources, samplers.RandomClips(2), batch_size=2, shuffle=True, seed=7)
    loader.load_state_dict(stored["state"])
    assert [[batch.source_indices.tolist(), batch.video.indices.tolist()] for batch in loader] == stored["rest"]


def test_index_cache_entries_of_format_1(tmp_path, monkeypatch):
    """Those of the video and the sound of the Matroska file beside them: 6 frames, and 3 s of a tone."""
    path, folder = shutil.copy(HERE / "indexed-1.mkv", tmp_path), tmp_path / "cache"
    expected = mediaio.read_audio(path, start=2, stop=2.5).data
    # The real ones depend on the file's place and time, and on FFmpeg's version.
    monkeypatch.setattr(index_cache, "_digest", lambda place, member, stream, *_: f"stream-{stream}-1")
    monkeypatch.setattr(index_cache, "_fingerprint", lambda *_: "stored")
    shutil.copytree(HERE, folder)
    monkeypatch.delattr(index_cache.CacheEntry, "store")
    assert barcodes(mediaio.read_video(path, index_cache=folder)) == list(range(6))
    np.testing.assert_array_equal(mediaio.read_audio(path, start=2, stop=2.5, index_cache=folder).data, expected)


@pytest.mark.parametrize("kind", ["mp4", "opus"])
def test_index_cache_entries_with_abridged_tables_and_with_checksums(kind, tmp_path, monkeypatch):
    path, folder = HERE / f"indexed-1.{kind}", shutil.copytree(HERE, tmp_path / "cache")
    expected = mediaio.read_audio(path, start=2, stop=3.5).data
    monkeypatch.setattr(index_cache, "_digest", lambda _, __, stream, *___: f"{kind}-{str(stream).split()[0]}-1")
    monkeypatch.setattr(index_cache, "_fingerprint", lambda *_: "stored")
    monkeypatch.delattr(index_cache.CacheEntry, "store")
    with mediaio.AudioReader(path, index_cache=folder) as audio:
        np.testing.assert_array_equal(audio.samples_between(2, 3.5).data, expected)
        track = audio._use(lambda ranges: ranges.track)
    assert isinstance(track.stream, AbridgedPackets) if kind == "mp4" else track.packets.has_outputs


def test_pickles_that_name_private_modules():
    """The first reader's video, with torchvision's ToDtype; and what a StreamReader and `mediaio.cuda` gave."""
    stored = pickle.loads((HERE / "private-names-1.pickle").read_bytes())
    for video in (stored["reader"], pickle.loads(pickle.dumps(stored["reader"]))):
        assert barcodes(video[:] * 255) == list(range(6))
    assert (stored["chunk"].shape, stored["chunk"].pts) == ((1, 3, 2, 2), 0.04)
    assert (stored["source"].width, stored["output"].width) == (192, 2)
    assert (stored["cache"], stored["limits"].engines) == (mediaio.cuda.CacheInfo(), 7)


def test_tar_shards_of_format_1():
    """An index of a shard at a URL, a member of it, and the shard's bytes."""
    stored = pickle.loads((HERE / "shards-1.pickle").read_bytes())
    with fsspec.open("memory://stored/a.tar", "wb") as file:
        file.write(stored["tar"])
    assert [segment.extra for segment in stored["shards"]] == [{"__key__": key, "txt": key.encode()} for key in "bc"]
    assert stored["shards"][0].source == stored["member"]
    assert mediaio.read_audio(stored["member"], dtype="int16").data.ravel().tolist() == [1, 2, 3]
