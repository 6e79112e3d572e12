"""Frames and Samples as containers, and the attributes of readers."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from tests import media
from tests.helpers import Pipe, barcodes, host

NUMBERS = np.array([[4, 9, 2], [30, 31, 32]])  # as many frames as channels, so that no shape gives a mistake away


@pytest.fixture(scope="module")
def path():
    return media.get("plain").path


def read(path, numbers, **options):
    return mediaio.read_video(path, samplers.Indices(numbers), **options)


def channels_last(frames):
    data = host(frames.data)
    if frames.layout == "NHWC":
        return data
    return np.moveaxis(data, -4 if frames.layout == "CNHW" and frames.pts.ndim else -3, -1)


def shown(frames):
    """The number that is drawn into each."""
    pictures = channels_last(frames)
    return np.reshape(barcodes(pictures.reshape(-1, *pictures.shape[-3:])), pictures.shape[:-3])


@pytest.mark.parametrize("layout", ["NHWC", "NCHW", "CNHW"])
def test_an_index_picks_the_same_frames_and_times(path, layout, device):
    clips = read(path, NUMBERS, layout=layout, device=device)
    assert (clips.shape, clips.dtype) == (clips.data.shape, np.uint8)
    times = mediaio.VideoReader(path).timestamps
    at = np.s_
    for index in (
        0, -1, np.int8(1), at[:1], at[::-1], at[5:], [1, 0, 1], [], np.array([False, True]), NUMBERS > 5, None,
        at[1, 2], at[0, 1:], at[:, 1], at[:, ::-2], at[[0, 1], [2, 0]], at[:, [2, 1]], range(2), (),
    ):  # fmt: skip
        part, expected = clips[index], NUMBERS[index]
        np.testing.assert_array_equal(shown(part), expected, strict=expected.size > 0)
        np.testing.assert_array_equal(part.indices, expected, strict=True)
        np.testing.assert_array_equal(part.pts, times[expected])
        assert part.duration.shape == part.damaged.shape == expected.shape
        assert min(part.data.strides) >= 0
    assert [[int(shown(frame)) for frame in clip] for clip in clips] == NUMBERS.tolist()
    assert [int(shown(frame)) for frame in reversed(clips[0])] == [2, 9, 4]
    assert clips[:, 1].shape[0] == 2


def test_every_way_of_reading_says_its_layout(path, tmp_path):
    options, first = {"layout": "CNHW", "format": "bgr"}, samplers.Indices([0, 1, 2])
    mediaio.write_image(picture := tmp_path / "a.png", mediaio.read_image(path))
    stream = media.get("audio_first_ts").path
    given = []

    def note(frames, rng=None):
        given.append(frames)
        return frames

    results = [
        next(mediaio.VideoReader(path, **options).chunks(3)),
        mediaio.read_video(Pipe(stream.read_bytes()), **options),
        mediaio.VideoReader(stream, scan=False, **options).frames_between(0, 1),
        mediaio.read_clip(path, first, **options).video,
        *mediaio.read_many([path, picture], **options),
        *(batch.video[0] for batch in mediaio.ClipLoader([path, picture], samplers.Uniform(3), fn=note, **options)),
        pickle.loads(pickle.dumps(read(path, [0], **options))),
    ]
    assert len(given) == 2
    for frames in results + given:
        assert (frames.layout, frames.format, int(shown(frames[0]))) == ("CNHW", "bgr", 0)
    mediaio.transcode(path, tmp_path / "a.mp4", stop=0.1, fn=note, layout="NCHW", format="bgr")
    assert (given[-1].layout, given[-1].format) == ("NCHW", "bgr")


def test_a_slice_is_a_view_and_a_frame_is_written_and_filtered(path, tmp_path):
    frames = read(path, [3, 4, 5])
    assert np.shares_memory(frames[1:].data, frames.data)
    assert frames[0] and not frames[:0]
    assert "pts=0.1" in repr(frames[0]) and "pts" not in repr(frames[:0])
    mediaio.write_image(tmp_path / "a.png", frames[1])
    np.testing.assert_array_equal(mediaio.read_image(tmp_path / "a.png"), frames.data[1])
    mediaio.write_video(tmp_path / "a.mp4", reversed(frames), 10)
    assert barcodes(mediaio.read_video(tmp_path / "a.mp4")) == [5, 4, 3]
    np.testing.assert_array_equal(mediaio.FilterGraph("hflip")(frames[2]), frames.data[2, :, ::-1])


def test_the_fields_are_still_the_five_arrays(path):
    frames = read(path, [3], layout="NCHW")
    assert [type(each) for each in dataclasses.astuple(frames)] == [np.ndarray] * 5
    assert dataclasses.replace(frames, data=frames.data / 255).layout == "NCHW"


@pytest.mark.parametrize(
    ("index", "error", "words"),
    [
        (3, IndexError, "out of bounds"), ([0, -4], IndexError, "out of bounds"), ([True], IndexError, "boolean"),
        (np.s_[:, :8], TypeError, "`.data`"), (np.s_[..., 0], TypeError, "`.data`"), (0.5, TypeError, "a number"),
        ("data", TypeError, "a number"), (True, TypeError, "a number"),
    ],
)  # fmt: skip
def test_a_wrong_index(path, index, error, words):
    with pytest.raises(error, match=words) as raised:
        read(path, [0, 1, 2])[index]
    assert isinstance(raised.value, mediaio.MediaError)


def test_frames_that_have_no_axis_to_index(path):
    frames = read(path, [0, 1, 2])
    with pytest.raises(TypeError, match="single frame"):
        list(frames[0])
    with pytest.raises(ValueError, match="does not go with"):
        dataclasses.replace(frames, data=frames.data[:2])[0]


def test_samples_as_an_array():
    samples = mediaio.read_audio(media.get("audio_first").path)
    assert np.asarray(samples) is samples.data
    assert (samples.shape, samples.dtype) == (samples.data.shape, np.float32)
    assert not np.shares_memory(np.array(samples), samples.data)
    np.testing.assert_array_equal(np.asarray(samples, np.float64), samples.data.astype(np.float64), strict=True)


@pytest.mark.parametrize("layout", ["NHWC", "CNHW"])
def test_default_collate(path, layout, device):
    torch = pytest.importorskip("torch")
    items = [{"video": read(path, row, layout=layout, device=device), "label": 7} for row in NUMBERS]
    batch = torch.utils.data.default_collate(items)["video"]
    assert isinstance(batch.data, torch.Tensor) and batch.data.device.type == device
    assert batch.indices.tolist() == NUMBERS.tolist()
    assert batch.pts.tolist() == [item["video"].pts.tolist() for item in items]
    assert shown(dataclasses.replace(batch[1, 1:], data=batch[1, 1:].data.cpu().numpy())).tolist() == [31, 32]
    assert f"shape={(2, *items[0]['video'].shape)}" in repr(batch)
    assert torch.from_dlpack(items[0]["video"][::-1]).shape == items[0]["video"].shape
    assert torch.utils.data.default_collate(list(items[0]["video"])).indices.tolist() == [4, 9, 2]


def test_clips_come_from_a_data_loaders_worker(path):
    torch = pytest.importorskip("torch")
    sounding, sampler = media.get("audio_first").path, samplers.Indices([0, 1])
    clips = [mediaio.read_clip(sounding, sampler, sample_rate=rate) for rate in (8000, 8000, 16000)]
    (batch,) = torch.utils.data.DataLoader(clips[:2], batch_size=2, num_workers=1)
    assert batch.audio.sample_rate == 8000 and batch.video.shape[:2] == (2, 2)
    np.testing.assert_array_equal(batch.audio.data, [clip.audio.data for clip in clips[:2]])
    silent = mediaio.read_clip(path, sampler)
    assert torch.utils.data.default_collate([silent, silent]).audio is None
    with pytest.raises(ValueError, match="all have audio"):
        torch.utils.data.default_collate([dataclasses.replace(clips[0], audio=None), clips[0]])
    with pytest.raises(ValueError, match="one sample_rate"):
        torch.utils.data.default_collate([clips[0].audio, dataclasses.replace(clips[0].audio, sample_rate=1)])


@pytest.mark.heavy
@pytest.mark.parametrize("first", ["import torch", "pass"])
def test_default_collate_whenever_torch_is_imported(path, first):
    pytest.importorskip("torch")
    program = f"""
import sys; {first}
import mediaio
frames = mediaio.read_video(sys.argv[1], stop=0.1)
assert ("torch" in sys.modules) == {first != "pass"}
from torch.utils.data import default_collate
assert default_collate([frames, frames]).shape == (2, *frames.shape)
"""
    subprocess.run([sys.executable, "-c", program, path], check=True)


@pytest.mark.parametrize("kind", [mediaio.VideoReader, mediaio.AudioReader, mediaio.StreamReader])
def test_only_a_subclass_takes_attributes_of_its_own(kind):
    source = media.get("audio_first").path
    with kind(source) as reader:
        with pytest.raises(AttributeError, match="pass timeout= to"):
            reader.timeout = 1
        with pytest.raises(AttributeError, match="no attribute 'label'"):
            reader.label = 1
        assert not hasattr(reader, "label")

    class Labelled(kind):
        def __init__(self):
            self.before = 1
            super().__init__(source)

    with Labelled() as reader:
        reader.timeout = 2
        assert (reader.before, reader.timeout) == (1, 2)
