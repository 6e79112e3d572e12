"""mediaio.integrations.decord against barcodes and the ffmpeg command. It needs no decord."""

import importlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mediaio.integrations import decord
from tests import media
from tests.audio.cases import ffmpeg
from tests.helpers import barcodes
from tests.integrations.ordinary_files import path_of


def test_frames_by_number_and_in_turn(device):
    context = decord.cpu() if device == "cpu" else decord.gpu()
    with media.get("plain").path.open("rb") as file:
        reader = decord.VideoReader(file, context, width=96)
    batch = reader.get_batch(np.linspace(0, 73, 3))
    assert (batch.shape, batch.dtype, batch.ctx) == ((3, 160, 96, 3), "uint8", context)
    assert barcodes(batch.asnumpy()) == [0, 36, 73]
    taken = [reader.next()]
    with pytest.raises(StopIteration):
        reader.next()
    reader.seek(keyframe := reader.get_key_indices()[1])
    taken.append(reader.next())
    reader.seek(keyframe + 2)
    reader.skip_frames(5)
    taken += [reader.next(), reader[-2]]
    assert barcodes([frame.asnumpy() for frame in taken]) == [74, keyframe, keyframe + 5, 73]
    np.testing.assert_allclose(reader.get_frame_timestamp([0, 50]), [[0, 0.04], [2, 2.04]], rtol=1e-6)


def test_a_negative_number_of_threads_is_the_default():
    assert decord.VideoReader(path_of("h264.mp4"), num_threads=-1)[0].shape == (96, 128, 3)


def test_iteration():
    assert barcodes([frame.asnumpy() for frame in decord.VideoReader(media.get("plain").path)]) == list(range(75))


def test_fault_tol_limits_the_damaged_frames(tmp_path):
    data = bytearray(media.get("plain").path.read_bytes())
    middle = (data.index(b"mdat") + data.rindex(b"moov")) // 2
    data[middle : middle + 400] = bytes(400)
    assert decord.VideoReader(data)[:].shape[0] == decord.VideoReader(data, fault_tol=0.9)[:].shape[0] == 75
    with pytest.raises(decord.DECORDLimitReachedError, match="fault_tol"):
        decord.VideoReader(data, fault_tol=0)[:]


@pytest.mark.parametrize("mono", [True, False])
def test_each_frame_gets_the_audio_that_plays_with_it(mono):
    path, channels = path_of("h264.mkv"), 1 if mono else 2
    wanted = (
        np.frombuffer(ffmpeg("-i", path, f"-ac {channels} -ar 8000 -f f32le -"), np.float32).reshape(-1, channels).T
    )
    audio = decord.AudioReader(path, sample_rate=8000, mono=mono)
    np.testing.assert_allclose(audio[:].asnumpy(), wanted, atol=1e-3)
    sounds, frames = decord.AVReader(path, sample_rate=8000, mono=mono)[3:6]
    assert len(sounds) == frames.shape[0] == 3
    np.testing.assert_allclose(np.concatenate(sounds, 1), wanted[:, 800:1600], atol=1e-3)


def test_the_bridge_is_each_threads_own():
    torch, reader = pytest.importorskip("torch"), decord.VideoReader(media.get("plain").path)
    with decord.bridge.use_torch(), ThreadPoolExecutor(1) as pool:
        assert isinstance(reader[0], torch.Tensor)
        assert isinstance(pool.submit(reader.next).result(), decord.nd.NDArray)
    assert isinstance(reader[0], decord.nd.NDArray)
    with pytest.raises(ValueError, match="does not offer"):
        decord.bridge.set_bridge("mxnet")


def test_the_bridge_keeps_the_device(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    context = decord.cpu() if device == "cpu" else decord.gpu()
    with decord.bridge.use_torch():
        sounds, frames = decord.AVReader(media.get("audio_first").path, context).get_batch(decord.nd.array([7, 2]))
    assert (frames.device.type, sounds[0].device.type) == (device, "cpu")
    native = decord.bridge.bridge_in(frames)
    assert (native.ctx, barcodes(native.asnumpy())) == (context, [7, 2])


def test_a_cut_video_starts_with_a_key_index(tmp_path):
    ffmpeg("-ss 0.3 -i", media.get("plain").path, "-c copy", path := tmp_path / "cut.mp4")
    assert decord.VideoReader(path).get_key_indices()[0] == 0


def test_errors():
    with pytest.raises(RuntimeError) as caught:
        decord.VideoReader("missing.mp4")
    assert isinstance(caught.value, decord.DECORDError)
    with pytest.raises(NotImplementedError, match="ClipLoader"):
        decord.VideoLoader(["clip.mp4"])


def test_install(without_real_libraries):
    decord.install()
    assert importlib.import_module("decord") is decord and importlib.import_module("decord.bridge") is decord.bridge
    assert importlib.import_module("decord._ffi.base").DECORDError is decord._ffi.base.DECORDError is decord.DECORDError
    assert importlib.import_module("decord.video_reader").VideoReader is decord.VideoReader


def test_it_needs_no_torch():
    code = "import sys, mediaio.integrations.decord; assert not {'torch', 'decord'} & sys.modules.keys()"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
