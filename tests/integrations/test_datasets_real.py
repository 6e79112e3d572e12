"""The real datasets library through mediaio. The oracles are the ffmpeg command, barcodes and TorchCodec."""

import importlib
import io
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import wave
import zipfile
from pathlib import Path

import numpy as np
import pytest

import mediaio
from tests import media
from tests.integrations.ordinary_files import assert_pixels_close, path_of
from tests.servers import WebServer

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("offline_hub")]
NUMBERS = [17, 0, 5]


@pytest.fixture
def datasets():
    return pytest.importorskip("datasets")


@pytest.fixture
def install(datasets, monkeypatch):
    """What it does is undone afterwards."""
    adapter = importlib.import_module("mediaio.integrations.datasets")
    formatters = datasets.formatting.TensorFormatter.__subclasses__()
    patched = [
        (kind, name) for kind in (datasets.Video, datasets.Audio) for name in ("decode_example", "encode_example")
    ]
    patched += [(kind, "_recursive_tensorize") for kind in formatters if hasattr(kind, "_recursive_tensorize")]
    patched += [(datasets.config, "TORCHCODEC_AVAILABLE"), (datasets.features.features, "_cast_to_python_objects")]
    for owner, name in patched:
        monkeypatch.setattr(owner, name, getattr(owner, name))
    return adapter.install


def barcode_video():
    return str(media.get("h264_open_gop").path)


def assert_barcodes(video):
    frames = video[NUMBERS]
    assert type(frames) is np.ndarray
    assert [media.read_barcode(frame) for frame in frames.transpose(0, 2, 3, 1)] == NUMBERS


def ffmpeg_mono(path):
    command = ["ffmpeg", "-v", "error", "-i", path, "-f", "f32le", "-"]
    return np.frombuffer(subprocess.check_output(command), np.float32).reshape(-1, 2).mean(1)


def assert_row(row):
    assert_barcodes(row["video"])
    assert row["audio"]["sampling_rate"] == 16000 and "array" in row["audio"] and "text" not in row["audio"]
    np.testing.assert_allclose(row["audio"]["array"], ffmpeg_mono(path_of("s16.wav")), atol=1e-6)


def table(datasets, video=None, audio=None):
    features = datasets.Features(video=datasets.Video(), audio=datasets.Audio())
    columns = {"video": [video or barcode_video()] * 2, "audio": [audio or path_of("s16.wav")] * 2}
    return datasets.Dataset.from_dict(columns, features=features)


@pytest.mark.parametrize("name", ["s16.wav", "mono.flac", "lame.mp3", "vorbis.ogg", "two.mov"])
@pytest.mark.parametrize("options", [{}, {"sampling_rate": 8000}, {"num_channels": 1}])
def test_audio_is_the_stock_features(datasets, install, name, options):
    pytest.importorskip("torchcodec")
    data = datasets.Dataset.from_dict({"audio": [path_of(name)]}).cast_column("audio", datasets.Audio(**options))
    stock = data[0]["audio"]
    install()
    ours = data[0]["audio"]
    assert isinstance(ours, mediaio.AudioReader) and ours[:10].shape == (10, stock.get_all_samples().data.shape[0])
    assert (ours["sampling_rate"], ours["path"]) == (stock["sampling_rate"], stock.metadata.path)
    np.testing.assert_allclose(ours["array"], stock["array"], atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("h264.mkv", {}),
        ("two.mov", {}),
        ("two.mov", {"stream_index": 0}),
        ("turned_90.mp4", {"dimension_order": "NHWC"}),
    ],
)
def test_video_is_the_stock_features(datasets, install, name, options):
    pytest.importorskip("torchcodec")
    data = datasets.Dataset.from_dict({"video": [path_of(name)]}).cast_column("video", datasets.Video(**options))
    stock = data[0]["video"]
    install()
    assert_pixels_close(data[0]["video"][:], stock[:])


def test_readers_pass_through_map_formats_and_pickles(datasets, install, tmp_path):
    install()
    install()
    data = table(datasets, audio=Path(path_of("s16.wav")).read_bytes())
    for mapped in (
        data.map(lambda row: {**row, "frames": len(row["video"])}),
        data.map(lambda rows: dict(rows), batched=True, num_proc=2),
        data.map(lambda row: dict(row), features=data.features),
    ):
        assert_row(mapped[1])
        assert mapped.data["audio"].to_pylist() == data.data["audio"].to_pylist()
    for kind in ("numpy", "torch", "jax"):
        assert_row(data.with_format(kind)[0])
        assert_row({key: column[1] for key, column in data.with_format(kind)[:2].items()})
    assert_row(pickle.loads(pickle.dumps(data[0])))
    assert_row(next(iter(data.to_iterable_dataset().map(lambda row: row, features=data.features).shuffle(seed=1))))
    lists = datasets.Features(clips=datasets.List(datasets.Video()))
    assert_barcodes(datasets.Dataset.from_dict({"clips": [[data[0]["video"]] * 2]}, features=lists)[0]["clips"][1])
    data.save_to_disk(tmp_path)
    assert_row(datasets.load_from_disk(tmp_path)[0])
    assert data.cast_column("video", datasets.Video(decode=False))[0]["video"] == {
        "bytes": None,
        "path": barcode_video(),
    }


def test_samples_are_stored_as_wav(datasets, install, tmp_path):
    install()
    levels = np.arange(-3000, 3000, dtype="<i2").reshape(2, -1)
    levels[0].tofile(raw := tmp_path / "sound.pcm")
    for cell, expected in [
        ({"array": levels / 32768, "sampling_rate": 8000}, levels),
        ({"array": (levels[0] / 32768).tolist(), "sampling_rate": 8000}, levels[:1]),
        ({"path": str(raw), "sampling_rate": 8000}, levels[:1]),
    ]:
        with wave.open(io.BytesIO(table(datasets, audio=cell).data["audio"][0]["bytes"].as_py())) as file:
            assert (file.getframerate(), file.getnchannels()) == (8000, len(expected))
            assert file.readframes(10_000) == expected.T.tobytes()
    with pytest.raises(ValueError, match="sampling_rate"):
        datasets.Audio().encode_example({"array": levels})


def test_a_bad_file_is_named(datasets, install):
    install()
    with pytest.raises(RuntimeError, match=r"talk\.mp4"):
        table(datasets, video={"bytes": b"no video", "path": "talk.mp4"})[0]


def test_every_way_of_loading_works_where_torch_cannot_be_imported(datasets, tmp_path):
    program = f"""if True:
        import sys
        from importlib.machinery import PathFinder

        find = PathFinder.find_spec
        PathFinder.find_spec = lambda name, *rest: None if name in ("torch", "torchvision") else find(name, *rest)
        from {__name__} import load_in_every_way
        load_in_every_way(sys.argv[1])
    """
    environment = os.environ | {"no_proxy": "127.0.0.1"}
    subprocess.run(
        [sys.executable, "-c", program, tmp_path], check=True, env=environment, cwd=Path(__file__).parents[2]
    )


def load_in_every_way(folder):
    import datasets

    importlib.import_module("mediaio.integrations.datasets").install()
    folder, video, sound = Path(folder), barcode_video(), path_of("s16.wav")
    assert_row(table(datasets)[0])
    assert table(datasets, audio={"array": np.zeros(99), "sampling_rate": 8000})[0]["audio"]["array"].shape == (99,)
    table(datasets, Path(video).read_bytes(), Path(sound).read_bytes()).to_parquet(folder / "rows.parquet")
    with tarfile.open(folder / "shard.tar", "w") as shard, zipfile.ZipFile(folder / "videos.zip", "w") as archive:
        shard.add(video, "0.mp4"), shard.add(sound, "0.wav"), archive.write(video, "0.mp4")
    shutil.copy(video, folder / "a.mp4"), shutil.copy(sound, folder / "a.wav")
    with WebServer({path.name: path.read_bytes() for path in folder.iterdir()}) as server:
        for streaming, place in [(False, lambda name: str(folder / name)), (True, server.url)]:

            def first(builder, name, streaming=streaming, place=place):
                data = datasets.load_dataset(builder, data_files=place(name), split="train", streaming=streaming)
                assert isinstance(data, datasets.IterableDataset) == streaming
                return next(iter(data))

            assert_row(first("parquet", "rows.parquet"))
            assert_row({"video": (row := first("webdataset", "shard.tar"))["mp4"], "audio": row["wav"]})
            assert_row(first("videofolder", "a.mp4") | first("audiofolder", "a.wav"))
            assert_barcodes(first("videofolder", "videos.zip")["video"])
    assert not {"torch", "torchcodec"} & sys.modules.keys()
    with pytest.raises(ImportError):
        import torch  # noqa: F401
