"""layout="CNHW", transforms for one call, and chunks of a sample, each held to a plain read."""

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from mediaio._arrays.cuda_device import compact_parts
from tests import media
from tests.decode.support import packets_fed
from tests.helpers import Pipe, barcodes, host, open_case
from tests.media.damage import spoiled

SMALL = [T.Resize((21, 35))]
SAMPLERS = [
    samplers.All(),
    samplers.Uniform(11),
    samplers.Fps(40),
    samplers.Indices([40, 3, 3, 74, 0, 9]),
    samplers.Indices([]),
    samplers.RandomClips(6, stride=2, num_clips=5),
    samplers.RegularClips(30, num_clips=4),
]


def check_cnhw(got, plain):
    """`plain` is NHWC. JAX takes only compact, aligned arrays without a copy."""
    assert got.flags.c_contiguous and (not isinstance(got, np.ndarray) or not got.size or got.ctypes.data % 64 == 0)
    np.testing.assert_array_equal(host(got), np.moveaxis(host(plain), -1, -4), strict=True)


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
@pytest.mark.parametrize(
    "chain", [SMALL, [T.RandomResizedCrop((9, 7)), T.RandomVerticalFlip()]], ids=["fixed", "random"]
)
def test_chunks_add_up_to_the_sample_in_either_layout(sampler, chain, device):
    with (
        open_case("plain", device=device, transforms=chain) as video,
        open_case("plain", device=device, transforms=chain, layout="CNHW") as other,
    ):
        whole, turned = video.sample(sampler, 1), other.sample(sampler, 1)
        check_cnhw(turned.data, whole.data)
        assert len(turned) == len(whole)
        pairs = list(zip(video.chunks(4, sampler, seed=1), other.chunks(4, sampler, seed=1), strict=True))
    assert len(pairs) == -(-len(whole) // 4)
    for number, (chunk, turned) in enumerate(pairs):
        for field in ("data", "indices", "pts", "duration", "damaged"):
            expected = host(getattr(whole, field))[4 * number : 4 * number + 4]
            np.testing.assert_array_equal(host(getattr(chunk, field)), expected, strict=True)
        check_cnhw(turned.data, chunk.data)


def test_chunks_with_repeats_decode_each_frame_once():
    with open_case("plain") as video:
        before = packets_fed("cpu")
        numbers = [number for chunk in video.chunks(1, samplers.Fps(2 * video.info.fps)) for number in barcodes(chunk)]
        assert numbers == [k // 2 for k in range(150)] and packets_fed("cpu") - before == 75


@pytest.mark.parametrize(
    "options",
    [{}, {"format": "rgba", "dtype": "float16"}, {"format": "gray", "dtype": "uint16"}, {"filter": "negate"}],
    ids=str,
)
def test_cnhw_on_every_path(options, device):
    path, options = media.get("ntsc_mkv").path, options | {"device": device, "transforms": [*SMALL, T.HorizontalFlip()]}
    plain = host(mediaio.read_video(path, **options).data)
    options["layout"] = "CNHW"
    with mediaio.VideoReader(path, **options) as video:
        check_cnhw(video[[9, 3, 9]], plain[[9, 3, 9]])
        check_cnhw(video[[[9, 3], [3, 70]]], plain[[[9, 3], [3, 70]]])
        for singles in ([video[i] for i in range(75)], list(video), list(reversed(video))[::-1]):
            np.testing.assert_array_equal([host(frame) for frame in singles], np.moveaxis(plain, -1, 1))
        out = video[:5]
        video.frames(range(20, 25), out)
        check_cnhw(out, plain[20:25])
        with pytest.raises(mediaio.ArgumentError, match="shape"):
            video.frames(range(6), out)
    piped = mediaio.read_video(Pipe(path.read_bytes()), start=0.2, stop=2, **options)
    check_cnhw(piped.data, plain[piped.indices])
    for chunk in mediaio.VideoReader(Pipe(path.read_bytes()), **options).chunks(32):
        check_cnhw(chunk.data, plain[chunk.indices])
    sampler = samplers.RandomClips(5, num_clips=2, fps=60)
    batch = next(iter(mediaio.ClipLoader([path] * 3, sampler, batch_size=3, on_failure="raise", **options)))
    check_cnhw(batch.video.data, plain[batch.video.indices])


def test_jax_takes_cnhw_without_a_copy():
    jnp = pytest.importorskip("jax.numpy")
    with open_case("plain", transforms=SMALL, layout="CNHW") as video:
        for frames in (video.frames([3]), video.sample(samplers.RegularClips(3, 1, 2)), *video.chunks(37)):
            assert jnp.from_dlpack(frames).unsafe_buffer_pointer() == frames.data.ctypes.data


def test_cnhw_fills_lost_frames_in(device):
    data, options = spoiled("plain", 21, 0), {"device": device, "on_error": "repeat", "transforms": SMALL}
    with mediaio.VideoReader(data, **options) as plain, mediaio.VideoReader(data, layout="CNHW", **options) as video:
        for numbers in ([19, 20, 21, 22], [21, 3], [[2, 20], [21, 21]]):
            assert video.frames(numbers).damaged.any()
            check_cnhw(video[numbers], plain[numbers])
        for size in (8, 21):
            for got, expected in zip(video.chunks(size), plain.chunks(size), strict=True):
                check_cnhw(got.data, expected.data)


def test_a_gpu_copies_a_frame_of_a_clip_channel_by_channel():
    clip, frame = np.zeros((3, 5, 2, 4)), np.arange(24.0).reshape(3, 2, 4)
    parts = compact_parts(clip[:, 1], frame)
    for destination, source in parts:
        destination.data.cast("B")[:] = source.data.cast("B")
    assert len(parts) == 3 and (clip[:, 1] == frame).all() and clip.sum() == frame.sum()


@pytest.mark.parametrize("filter", [None, "negate"])
@pytest.mark.parametrize("chain", [[], SMALL, [T.RandomCrop(16)]], ids=["none", "fixed", "random"])
def test_a_calls_transforms_replace_the_readers(chain, filter, device):
    calls = [
        lambda video, **own: video.sample(samplers.Uniform(3), **own),
        lambda video, **own: video.frames([4, 2], **own),
        lambda video, **own: video.frames_at([0.5], **own),
        lambda video, **own: video.frames_between(0, 0.2, **own),
        lambda video, **own: next(video.chunks(2, **own)),
    ]
    options = {"device": device, "filter": filter, "seed": 3}
    with (
        open_case("plain", transforms=T.CenterCrop(8), **options) as video,
        open_case("plain", transforms=chain, **options) as expected,
    ):
        for call in calls:
            np.testing.assert_array_equal(host(call(video, transforms=chain).data), host(call(expected).data))
            assert call(video).data.shape[1:] == (8, 8, 3)


def test_a_calls_transforms_are_checked():
    with open_case("plain") as video:
        with pytest.raises(mediaio.ArgumentError, match="does not fit"):
            video.frames([0], transforms=T.CenterCrop(4000))
        with pytest.raises(mediaio.ArgumentTypeError, match="not a transform"):
            video.sample(samplers.All(), transforms=print)
        with pytest.raises(mediaio.ArgumentTypeError, match="sampler"):
            video.chunks(4, 8)
    with pytest.raises(mediaio.NotSeekableError):
        mediaio.VideoReader(Pipe(media.get("ntsc_mkv").path.read_bytes())).chunks(4, samplers.Uniform(8))
