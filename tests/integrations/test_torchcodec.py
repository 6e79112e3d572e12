"""mediaio.integrations.torchcodec against barcodes and the ffmpeg command. It needs no TorchCodec."""

import importlib
import importlib.metadata
import importlib.util
import io
import pickle
import sys
import types

import numpy as np
import pytest

import mediaio
from tests import media
from tests.audio.cases import ffmpeg
from tests.helpers import barcodes
from tests.integrations.ordinary_files import path_of

torch = pytest.importorskip("torch")
torchcodec = importlib.import_module("mediaio.integrations.torchcodec")
VideoDecoder, AudioDecoder = torchcodec.decoders.VideoDecoder, torchcodec.decoders.AudioDecoder


@pytest.fixture
def device(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return device


def shown(data):
    return barcodes(data.movedim(-3, -1).flatten(0, -4).cpu().numpy())


@pytest.mark.parametrize("name", ["plain", "vfr_mkv", "late_start", "negative_start", "audio_first_ts", "ts_wrap"])
@pytest.mark.parametrize("seek_mode", ["exact", "approximate"])
def test_frames_have_the_containers_times(name, seek_mode, device):
    truth, picks = media.get(name), [40, 3, 41]
    decoder = VideoDecoder(truth.path, device=device, seek_mode=seek_mode)
    frames = decoder.get_frames_at(picks)
    assert (len(decoder), frames.data.device.type) == (truth.frames, device)
    assert shown(frames.data) == [truth.barcodes[i] for i in picks]
    assert frames.pts_seconds.tolist() == pytest.approx([truth.times[i] for i in picks], abs=1e-6)
    assert decoder.metadata.begin_stream_seconds == pytest.approx(truth.times[0], abs=1e-6)
    assert shown(decoder.get_frames_played_at(frames.pts_seconds).data) == shown(frames.data)
    between = decoder.get_frames_played_in_range(truth.times[3] + 1e-3, truth.times[5] + 1e-3)
    assert shown(between.data) == truth.barcodes[3:6]


def test_the_default_streams_are_ffmpegs_best():
    path = path_of("two.mov")
    assert (mediaio.probe(path).video.index, mediaio.probe(path).audio.index) == (0, 2)
    assert (VideoDecoder(path).stream_index, VideoDecoder(path)[0].shape) == (1, (3, 96, 128))
    assert (AudioDecoder(path).stream_index, AudioDecoder(path).get_all_samples().sample_rate) == (3, 16000)
    assert VideoDecoder(path, stream_index=0).metadata.width == 64


def test_sources_and_pickles():
    data = media.get("plain").path.read_bytes()
    file = io.BytesIO(data)
    bare = types.SimpleNamespace(read=file.read, seek=file.seek)
    for source in (data, torch.frombuffer(bytearray(data), dtype=torch.uint8), bare):
        assert shown(VideoDecoder(source)[7:9]) == [7, 8]
    assert shown(pickle.loads(pickle.dumps(VideoDecoder(data)))[7:9]) == [7, 8]


@pytest.mark.parametrize(("policy", "last"), [("repeat_last", [70, 73, 73, 73]), ("wrap", [70, 73, 70, 73])])
def test_clips_that_run_past_the_end(policy, last, device):
    decoder, samplers = VideoDecoder(media.get("plain").path, device=device), torchcodec.samplers
    shape = {"num_frames_per_clip": 4, "policy": policy}
    by_number = samplers.clips_at_regular_indices(
        decoder, num_clips=2, num_indices_between_frames=3, sampling_range_end=71, **shape
    )
    by_time = samplers.clips_at_regular_timestamps(
        decoder, seconds_between_clip_starts=2.81, seconds_between_frames=0.121, sampling_range_end=9, **shape
    )
    for clips in (by_number, by_time):
        assert (clips.data.device.type, clips.pts_seconds.device.type) == (device, "cpu")
        assert clips.data.shape[:2] == clips.pts_seconds.shape == (2, 4)
        assert shown(clips.data) == [0, 3, 6, 9, *last]


def test_a_random_crop_is_drawn_once_by_torch(device):
    path, transforms = media.get("plain").path, torchcodec.transforms
    torch.manual_seed(3)
    top, left = (int(torch.randint(places, ())) for places in (80 - 30 + 1, 96 - 40 + 1))
    torch.manual_seed(3)
    steps = [transforms.Resize((80, 96)), transforms.RandomCrop((30, 40))]
    cropped = VideoDecoder(path, device=device, transforms=steps)
    whole = VideoDecoder(path, transforms=[transforms.Resize((80, 96))], output_dtype=torch.float32)
    for number in (0, 50):
        assert (cropped[number].cpu() - 255 * whole[number][:, top : top + 30, left : left + 40]).abs().max() <= 1


def test_audio_is_ffmpegs_mix_at_the_containers_time():
    path = path_of("h264.ts")
    wanted = np.frombuffer(ffmpeg("-i", path, "-ac 1 -f f32le -"), np.float32)

    class Annotated(AudioDecoder):
        """As Hugging Face's datasets does."""

    decoder = Annotated(path, num_channels=1)
    decoder.metadata.path, begin = path, decoder.metadata.begin_stream_seconds
    part = decoder.get_samples_played_in_range(begin + 0.5, begin + 0.75)
    assert begin > 1 and (part.pts_seconds, part.duration_seconds) == (begin + 0.5, 0.25)
    np.testing.assert_allclose(part.data[0], wanted[24000:36000], atol=1e-4)
    assert decoder.get_samples_played_in_range(0, 0).data.shape == (1, 0)


def test_an_encoder_writes_video_and_audio(tmp_path):
    frames, encoder = VideoDecoder(media.get("plain").path)[:10], torchcodec.encoders.Encoder()
    video = encoder.add_video(height=160, width=192, frame_rate=10, preset="ultrafast")
    audio = encoder.add_audio(sample_rate=8000, num_channels=2, out_sample_rate=16000, out_num_channels=1)
    with encoder.open_file(path := tmp_path / "out.mp4"):
        with pytest.raises(RuntimeError, match="160, 192"):
            video.add_frames(frames[..., :100])
        for half in frames.chunk(2):
            video.add_frames(half)
            audio.add_samples(torch.zeros(2, 4000))
    pictures = np.frombuffer(ffmpeg("-i", path, "-pix_fmt rgb24 -f rawvideo -"), np.uint8).reshape(-1, 160, 192, 3)
    assert barcodes(pictures) == list(range(10))
    assert (mediaio.probe(path).audio.sample_rate, mediaio.probe(path).audio.channels) == (16000, 1)


def test_frames_are_encoded_from_their_device_with_the_muxers_options(tmp_path, device):
    encoder = torchcodec.encoders.VideoEncoder(VideoDecoder(media.get("plain").path, device=device)[:6], frame_rate=6)
    encoder.to_file(path := tmp_path / "out.mp4", extra_options={"g": 3, "brand": "mp42"})
    pictures = np.frombuffer(ffmpeg("-i", path, "-pix_fmt rgb24 -f rawvideo -"), np.uint8).reshape(-1, 160, 192, 3)
    assert barcodes(pictures) == list(range(6))
    assert path.read_bytes()[4:12] == b"ftypmp42"
    with pytest.raises(RuntimeError, match="no option 'nothing'"):
        encoder.to_tensor("mp4", extra_options={"nothing": 1})


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="this torch has no CUDA")
def test_a_gpu_says_when_the_cpu_decodes():
    with torchcodec.decoders.set_cuda_backend("nvdec"):
        assert not VideoDecoder(media.get("plain").path, device=torch.device("cuda:0")).cpu_fallback
    mediaio.write_video(file := io.BytesIO(), np.full((2, 64, 64, 3), 7, np.uint8), 1, container="mkv", codec="ffv1")
    decoder = VideoDecoder(file.getvalue(), device="cuda")
    assert decoder.cpu_fallback and "Falling back" in str(decoder.cpu_fallback)
    assert decoder[1].is_cuda and (decoder[1] == 7).all()


def test_a_wav_holds_16_bit_samples():
    samples = torch.arange(-400, 400).reshape(2, -1) / 512
    file = torchcodec.encoders.AudioEncoder(samples, sample_rate=8000).to_tensor("wav").numpy().tobytes()
    assert file.endswith((samples.T * 32768).short().numpy().tobytes())


def test_errors_are_runtime_errors_too_and_can_be_pickled():
    with pytest.raises(RuntimeError, match=r"missing\.mp4") as caught:
        VideoDecoder("missing.mp4")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, mediaio.SourceNotFoundError) and isinstance(error, RuntimeError)
    with pytest.raises(IndexError, match="75 frames"):
        VideoDecoder(media.get("plain").path)[75]
    with pytest.raises(NotImplementedError, match=r"does not offer torchcodec\.decoders\.Demuxer; use"):
        torchcodec.decoders.Demuxer("clip.mp4")
    assert not hasattr(torchcodec.decoders, "Nothing")


def test_install(without_real_libraries):
    assert "torchcodec" not in sys.modules
    torchcodec.install()
    torchcodec.install()
    assert importlib.import_module("torchcodec") is torchcodec
    assert importlib.import_module("torchcodec.decoders").VideoDecoder is VideoDecoder
    assert importlib.util.find_spec("torchcodec") and importlib.util.find_spec("torchcodec.samplers")
    assert importlib.metadata.version("torchcodec") == "1.0.0"
    assert importlib.metadata.version("numpy") == np.__version__


def test_torchvisions_data_sets_read_through_it(without_real_libraries):
    torchcodec.install()
    video_utils = pytest.importorskip("torchvision.datasets.video_utils")
    clips = video_utils.VideoClips([str(media.get("plain").path)], clip_length_in_frames=4, frames_between_clips=10)
    assert barcodes(clips.get_clip(2)[0].numpy()) == [20, 21, 22, 23]


def test_install_refuses_to_hide_the_real_one(without_real_libraries):
    sys.modules["torchcodec"] = types.ModuleType("torchcodec")
    with pytest.raises(mediaio.StateError, match="imported already"):
        torchcodec.install()
