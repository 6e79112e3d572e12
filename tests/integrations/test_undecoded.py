"""The tensor through which another library's resize is fused into decoding. torchvision is the oracle."""

import copy
import importlib
import pickle

import pytest

import mediaio
from tests.integrations.ordinary_files import assert_pixels_close, path_of

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms.functional")
v2 = importlib.import_module("torchvision.transforms.v2.functional")
undecoded_frames = importlib.import_module("mediaio.integrations._undecoded").undecoded_frames
VideoDecoder = importlib.import_module("mediaio.integrations.torchcodec.decoders").VideoDecoder
BICUBIC, NEAREST = v1.InterpolationMode.BICUBIC, v1.InterpolationMode.NEAREST
FULL, SMALL = (96, 128), (28, 42)


def written_through_a_view(frames):
    view = frames.unsqueeze(0)
    frames[1] = 7
    return v2.resize(view, SMALL)


def written_after_a_copy(frames):
    stacked = torch.stack([frames, frames])
    frames[1] = 7
    return v2.resize(stacked, SMALL)


def in_inference_mode(frames):
    with torch.inference_mode():
        return v2.resize(frames.unsqueeze(0), SMALL)


USES = {
    "v2": (lambda x: v2.resize(v2.grayscale_to_rgb(x).to("cpu").unsqueeze(0), SMALL, BICUBIC), [SMALL]),
    "v1": (lambda x: v1.resize(x, SMALL, BICUBIC, antialias=True).float(), [SMALL]),
    "stacked": (lambda x: v2.resize(torch.stack([x, x], dim=0), SMALL, antialias=False), [SMALL, SMALL]),
    "twice": (lambda x: v2.resize(v2.resize(x, SMALL), (20, 20)), [SMALL]),
    "inference mode": (in_inference_mode, [SMALL]),
    "nearest": (lambda x: v2.resize(x, SMALL, NEAREST), [FULL]),
    "cropped first": (lambda x: v2.resize(x[..., 8:, :64], SMALL), [FULL]),
    "folded": (lambda x: x.reshape(-1, 96), [FULL]),
    "stacked last": (lambda x: torch.stack([x, x], dim=-1), [FULL]),
    "clamped": (lambda x: x.clamp(100, 150), [FULL]),
    "written through a view": (written_through_a_view, [FULL]),
    "written after a copy": (written_after_a_copy, [FULL, SMALL, SMALL]),
    "numpy": (lambda x: torch.from_numpy(x.numpy()), [FULL]),
    "as_tensor": (lambda x: torch.as_tensor(x, dtype=torch.float32), [FULL]),
    "pickled": (lambda x: pickle.loads(pickle.dumps(x)), [FULL]),
    "copied": (copy.deepcopy, [FULL]),
}


@pytest.mark.parametrize("use", USES)
def test_it_acts_as_its_frames_and_is_decoded_at_the_size_that_is_needed(use, decoded_sizes):
    (call, sizes), decoder = USES[use], VideoDecoder(path_of("ntsc.mp4"))
    result = call(undecoded_frames(decoder, torch.tensor([30, 2, 2]).int())).contiguous()
    assert decoded_sizes == sizes
    expected = call(decoder.get_frames_at([30, 2, 2]).data)
    assert (type(result), result.dtype) == (torch.Tensor, expected.dtype)
    assert_pixels_close(result.byte(), expected.byte(), most=2 if SMALL in sizes else 0, mean=0.5)


def test_a_missing_frame_raises_when_it_is_decoded():
    frames = undecoded_frames(VideoDecoder(path_of("ntsc.mp4")), [0, 1000])
    with pytest.raises(mediaio.OutOfRangeError, match="1000"):
        v2.resize(frames, SMALL).sum()


def test_frames_are_resized_before_they_move(device, decoded_sizes):
    decoder = VideoDecoder(path_of("ntsc.mp4"))
    result = v2.resize(undecoded_frames(decoder, [0, 9]).to(device), SMALL).contiguous()
    assert (decoded_sizes, result.device.type) == ([SMALL], device)
    assert_pixels_close(result.cpu(), v2.resize(decoder.get_frames_at([0, 9]).data, SMALL), most=2, mean=0.5)
