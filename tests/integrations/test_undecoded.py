"""The tensor through which another library's resize is fused into decoding. torchvision is the oracle."""

import copy
import importlib
import pickle
import random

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
    "stacked": (lambda x: v2.resize(torch.stack([x, x], dim=0), SMALL, antialias=False), [SMALL]),
    "twice": (lambda x: v2.resize(v2.resize(x, SMALL), (20, 20)), [SMALL]),
    "inference mode": (in_inference_mode, [SMALL]),
    "nearest": (lambda x: v2.resize(x, SMALL, NEAREST), [FULL]),
    "cropped first": (lambda x: v2.resize(x[..., 8:, :64], SMALL), [FULL]),
    "folded": (lambda x: x.reshape(-1, 96), [FULL]),
    "stacked last": (lambda x: torch.stack([x, x], dim=-1), [FULL]),
    "clamped": (lambda x: x.clamp(100, 150), [FULL]),
    "written through a view": (written_through_a_view, [FULL]),
    "written after a copy": (written_after_a_copy, [FULL, SMALL]),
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


def cut_patches(x):
    halves = x.view(-1, 2, 3, 12, 8, 16, 8) if x.shape[-4] % 2 == 0 else x.view(-1, 1, 3, 12, 8, 16, 8)
    return halves.permute(0, 3, 5, 2, 1, 4, 6).reshape(len(x), -1, 8 * 8)


BY_CHANNEL = torch.tensor([3.0, 50.0, 7.0]).view(3, 1, 1)
STEPS = [
    *[lambda x, y: x.to(torch.float32), lambda x, y: cut_patches(x), lambda x, y: torch.cat([x, y])] * 2,
    lambda x, y: x.sub_(BY_CHANNEL),
    lambda x, y: x.div_(BY_CHANNEL),
    lambda x, y: x.sub(BY_CHANNEL),
    lambda x, y: x.to(torch.uint8),
    lambda x, y: torch.round(x),
    lambda x, y: x[1],
    lambda x, y: x[1:],
    lambda x, y: x[[1, 0]],
    lambda x, y: x[..., 1:],
    lambda x, y: x.unsqueeze(0),
    lambda x, y: x.permute(1, 0, *range(2, x.ndim)),
    lambda x, y: x.reshape(2, -1),
    lambda x, y: x[-1].fill_(9),
    lambda x, y: torch.stack([x, y]),
    lambda x, y: torch.cat([x[index] for index in reversed(range(min(len(x), 3)))]),
    lambda x, y: torch.cat((x, x[:, -1:].expand(-1, 1, -1, -1, -1)), dim=1),
]


@pytest.mark.heavy
def test_any_program_of_views_copies_and_arithmetic_gives_what_plain_tensors_do():
    decoder, rng = VideoDecoder(path_of("ntsc.mp4")), random.Random(0)
    for _ in range(100):
        numbers = [3, 0, 1, 2][: rng.choice([3, 4])]
        plain, ours = [decoder.get_frames_at(numbers).data], [undecoded_frames(decoder, numbers)]
        while len(plain) < 9:
            step, first, second = (
                rng.choice(STEPS),
                rng.choice([-1, -1, -1, len(plain) // 2]),
                rng.randrange(len(plain)),
            )
            try:
                plain.append(step(plain[first], plain[second]))
            except (RuntimeError, IndexError, TypeError, ValueError):
                continue
            ours.append(step(ours[first], ours[second]))
        for mine, expected in zip(reversed(ours), reversed(plain), strict=True):
            assert mine.dtype == expected.dtype and torch.equal(mine, expected)


def test_a_missing_frame_raises_when_it_is_decoded():
    frames = undecoded_frames(VideoDecoder(path_of("ntsc.mp4")), [0, 1000])
    with pytest.raises(mediaio.OutOfRangeError, match="1000"):
        v2.resize(frames, SMALL).sum()


def test_frames_are_resized_before_they_move(device, decoded_sizes):
    decoder = VideoDecoder(path_of("ntsc.mp4"))
    result = v2.resize(undecoded_frames(decoder, [0, 9]).to(device), SMALL).contiguous()
    assert (decoded_sizes, result.device.type) == ([SMALL], device)
    assert_pixels_close(result.cpu(), v2.resize(decoder.get_frames_at([0, 9]).data, SMALL), most=2, mean=0.5)
