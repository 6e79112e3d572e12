"""Pictures in read_images, read_many and ClipLoader."""

import os
import sys
import threading

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from mediaio._decode.backends import jpeg_engines
from mediaio._loader import picture_medium
from mediaio._loader.video_reading import VideoReading
from mediaio._runtime import machine
from mediaio_ext.decode.software import SoftwareSetup
from mediaio_ext.demux.picture_header import picture_codec
from tests import media
from tests.decode.support import Engines
from tests.helpers import Pipe, host
from tests.pictures.support import FORMATS, LOSSY, assert_like, by_pillow, encoded

SMALL = [T.Resize((16, 20))]
SAMPLERS = [samplers.Uniform(3), samplers.RandomClips(2), samplers.RegularClips(2, num_clips=2)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for seed, format in enumerate(FORMATS):
        (folder / format).write_bytes(encoded(format, seed=seed))
    return [folder / format for format in FORMATS]


def test_one_size_gives_an_array_and_several_a_list(files, device):
    together = host(mediaio.read_images(files, device=device))
    for found, path in zip(together, files, strict=True):
        assert_like(found, by_pillow(path.read_bytes()), path.name in LOSSY)
    others = [files[0], encoded("PNG", orientation=6), Pipe(encoded("JPEG", size=(9, 7)))]
    assert [each.shape for each in mediaio.read_images(others, device=device)] == [(45, 61, 3), (61, 45, 3), (9, 7, 3)]
    assert isinstance(mediaio.read_images(files, stack=False), list) and mediaio.read_images([]) == []
    with pytest.raises(mediaio.ArgumentError, match=r"\(45, 61, 3\) and sources\[1\] gives \(61, 45, 3\)"):
        mediaio.read_images(others[:2], stack=True)
    with pytest.raises(mediaio.ArgumentTypeError, match="use read_image"):
        mediaio.read_images(str(files[0]))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW", "CNHW"])
def test_layouts(files, layout):
    wanted = np.stack([mediaio.read_image(path) for path in files[:2]])
    wanted = wanted if layout == "NHWC" else wanted.transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(mediaio.read_images(files[:2], layout=layout), wanted)
    np.testing.assert_array_equal(mediaio.read_image(files[0], layout=layout), wanted[0])


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("layout", ["NHWC", "CNHW"])
def test_pictures_and_videos_share_batches(files, sampler, layout, device):
    sources = [*files, media.get("plain").path, *files[:2]]
    options = {"transforms": SMALL, "layout": layout, "device": device, "decoder": "software"}
    for batch in mediaio.ClipLoader(sources, sampler, batch_size=4, shuffle=True, on_failure="raise", **options):
        for place, number in enumerate(batch.source_indices):
            if sources[number] in files or not isinstance(sampler, samplers.RandomClips):
                wanted = mediaio.VideoReader(sources[number], **options).sample(sampler)
                for field in ("data", "pts", "duration", "indices", "damaged"):
                    assert np.array_equal(host(getattr(batch.video, field))[place], host(getattr(wanted, field)))


def test_random_transforms_are_those_of_a_video_of_one_frame(files):
    def load(**options):
        chain = [T.RandomResizedCrop(16), T.RandomHorizontalFlip()]
        return next(iter(mediaio.ClipLoader(files[:2] * 3, samplers.All(), batch_size=6, transforms=chain, **options)))

    found = load().video.data
    np.testing.assert_array_equal(found, load(square_pixels=True).video.data)
    assert not np.array_equal(found[0], found[2])


def test_segments_groups_fn_and_audio(files):
    whole = mediaio.read_image(files[1])
    parts = {"small": mediaio.Segment(files[1], transforms=SMALL), "whole": files[1]}
    for others in ([], [mediaio.Segment(files[1], 0, 1)]):
        group, *rest = mediaio.read_many([mediaio.Group(parts), files[1], *others])
        np.testing.assert_array_equal(group["small"].data[0], mediaio.read_image(files[1], transforms=SMALL))
        for frames in (group["whole"], *rest):
            np.testing.assert_array_equal(frames.data, whole[None])
    (batch,) = mediaio.ClipLoader([files[1]] * 2, samplers.All(), batch_size=2, fn=lambda clip, rng: clip.data[0, 0])
    np.testing.assert_array_equal(batch.video.data, [whole[0]] * 2)
    (batch,) = mediaio.ClipLoader(files, samplers.All(), batch_size=8, sample_rate=8000, on_failure="raise")
    assert not batch.audio_lengths.any()


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
def test_damage_is_marked_or_skipped_and_spreads_to_no_other(tmp_path):
    sound = encoded("JPEG")
    middle = (sound.index(b"\xff\xda") + len(sound)) // 2
    contents = [sound, sound[:middle] + sound[-2:], sound, sound[:middle], encoded("PNG")[:500], sound]
    for number, data in enumerate(contents):
        (tmp_path / str(number)).write_bytes(data)
    paths = sorted(tmp_path.iterdir())
    (batch,) = mediaio.ClipLoader(paths, samplers.All(), batch_size=6)
    assert batch.padded.tolist() == [False, False, False, False, True, False]
    assert batch.video.damaged[[0, 1, 2, 3, 5], 0].tolist() == [False, True, False, True, False]
    np.testing.assert_array_equal(batch.video.data[[0, 2, 5], 0], [mediaio.read_image(sound)] * 3)
    with pytest.raises(mediaio.DecodeError, match="1 is truncated or damaged"):
        mediaio.read_images(paths[:3])


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    """No two are alike, and neighbours often differ in size, chroma format or orientation."""
    folder = tmp_path_factory.mktemp("jpegs")
    kinds = [{}, {}, {}, {"size": (72, 80)}, {"subsampling": 0}, {"mode": "L"}, {"orientation": 6}, {"subsampling": 1}]
    for seed in range(160):
        (folder / f"{seed:03}").write_bytes(encoded("JPEG", seed=seed, **{"size": (64, 70)} | kinds[seed % 8]))
    return sorted(folder.iterdir())


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize(("cores", "frames"), [(1, 1), (16, 3)])
def test_a_long_list_keeps_each_item_in_its_place(files, jpegs, tmp_path, monkeypatch, cores, frames, device):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    sound = jpegs[0].read_bytes()
    sources = [[path, str(path), path.read_bytes()][number % 3] for number, path in enumerate(jpegs)]
    sources[100:108], sources[70] = files, media.get("plain").path
    sources[120], sources[141] = sound[:-200] + sound[-2:], tmp_path / "missing"
    items = [mediaio.Segment(source, extra=n) if n % 2 else source for n, source in enumerate(sources)]
    options = {"transforms": SMALL, "device": device, "decoder": "software"}
    wanted = [mediaio.VideoReader(source, **options)[0] if n != 141 else None for n, source in enumerate(sources)]
    opened = len(os.listdir("/proc/self/fd"))
    loader = mediaio.ClipLoader(items, samplers.Indices([0] * frames), batch_size=32, shuffle=False, **options)
    for step, batch in enumerate(loader):
        for place, number in enumerate(batch.source_indices):
            assert (number != 32 * step + place) == batch.padded[place] == (32 * step + place == 141)
            assert batch.extras[place] == (number if number % 2 else None)
            assert batch.video.damaged[place].tolist() == [number == 120] * frames
            np.testing.assert_array_equal(host(batch.video.data)[place], [host(wanted[number])] * frames)
    assert step == 4 and [failure.index for failure in loader.failures] == [141]
    assert len(os.listdir("/proc/self/fd")) <= opened + 4


def test_an_error_among_many_pictures_names_its_own(jpegs):
    with pytest.raises(mediaio.ArgumentError, match=r"001: .* does not fit"):
        mediaio.read_images([jpegs[3]] * 50 + [jpegs[1], jpegs[3]], transforms=[T.CenterCrop(70)])


def test_baseline_jpegs_in_colour_go_to_the_engines_and_only_on_demand(files, jpegs, monkeypatch):
    stand_in, codec = Engines(), picture_codec("mjpeg")
    setup = SoftwareSetup(codec, "mjpeg").assign(
        stand_in.cache(), 0, (-1,) * 4, hardware=True, flows=False, deinterlaces=False
    )
    sources = [*jpegs, encoded("JPEG", progressive=True), encoded("PNG"), media.get("plain").path]
    wanted = mediaio.read_images(sources, transforms=SMALL)
    for call, given in (mediaio.read_images, sources), (mediaio.read_image, jpegs[0]), (mediaio.read_video, jpegs[0]):
        with pytest.raises(mediaio.HardwareError, match="needs device='cuda'"):
            call(given, decoder="nvjpeg")
    monkeypatch.setattr("mediaio._decode.decode_options.parse_device", lambda _: (True, 0))
    monkeypatch.setattr(VideoReading, "check", lambda *_: None)
    monkeypatch.setattr(picture_medium, "nvjpeg_setups", lambda _: dict.fromkeys(jpeg_engines._PIXEL_FORMATS, setup))
    for decoder, taken in ("auto", 0), ("nvjpeg", len(jpegs) * 7 // 8):
        np.testing.assert_array_equal(mediaio.read_images(sources, transforms=SMALL, decoder=decoder), wanted)
        assert stand_in.cache().counts()["packets"] == taken


@pytest.mark.cuda
def test_nvdec_reads_jpegs_as_pillow_does(jpegs):
    usual = [path for number, path in enumerate(jpegs[:24]) if number % 8 in (0, 1, 2, 3, 6)]
    for path, found in zip(usual, mediaio.read_images(usual, device="cuda", decoder="nvdec"), strict=True):
        assert_like(host(found), by_pillow(path.read_bytes()), True)


@pytest.fixture
def nvjpeg():
    options = {"device": "cuda", "decoder": "nvjpeg"}
    try:
        mediaio.read_images([], **options)
    except mediaio.HardwareError as error:
        if "no JPEG engines" not in str(error) and "pip install" not in str(error):
            raise
        pytest.skip(str(error))
    return options


@pytest.mark.cuda
def test_nvjpeg_reads_jpegs_as_pillow_does(jpegs, files, nvjpeg):
    sizes = (1, 1), (7, 9), (45, 61), (16, 16), (33, 1025)
    others = [encoded("JPEG", size=size, subsampling=chroma) for size in sizes for chroma in range(3)]
    others += [encoded("JPEG", size=(1501, 2001), subsampling=0)] * 6  # more than one batch holds
    others += [encoded("JPEG", **how) for how in ({"progressive": True}, {"mode": "CMYK"}, {"restart_marker_rows": 1})]
    sources = [*(path.read_bytes() for path in jpegs), *others]
    for data, found in zip(sources, mediaio.read_images(sources, **nvjpeg), strict=True):
        by_software = mediaio.read_image(data)
        assert abs(host(found).astype(int) - by_software).max() <= 4
        if min(by_software.shape[:2]) > 40:
            assert_like(host(found), by_pillow(data), True)


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
def test_nvjpeg_in_a_loader(jpegs, nvjpeg):
    sound = jpegs[0].read_bytes()
    tables = sound.index(b"\xff\xc4") + 4
    sources = [*jpegs, sound[:-200], sound[:tables] + b"\xff" * 17 + sound[tables + 17 :], media.get("plain").path]
    chain = [T.RandomResizedCrop(16), T.RandomHorizontalFlip()]
    ours, by_software = (
        mediaio.ClipLoader(sources, samplers.Indices([0, 0]), batch_size=50, shuffle=True, transforms=chain, **options)
        for options in (nvjpeg, {})
    )
    for found, wanted in zip(ours, by_software, strict=True):
        assert found.source_indices.tolist() == wanted.source_indices.tolist()
        assert found.video.damaged.tolist() == wanted.video.damaged.tolist()
        error = abs(host(found.video.data).astype(int) - wanted.video.data)
        assert error[~wanted.video.damaged].max() <= 4
    assert ours.stats.decoders["nvjpeg"] > 0.8
    mediaio.cuda.clear_cache()
    assert_like(host(mediaio.read_images(jpegs[:1], **nvjpeg))[0], by_pillow(sound), True)


def test_a_jpeg_costs_few_python_calls(files):
    calls = []
    loader = mediaio.ClipLoader([files[0]] * 1200, samplers.All(), batch_size=60, transforms=SMALL)
    threading.setprofile(profile := lambda frame, event, argument: event == "call" and calls.append(None))
    sys.setprofile(profile)
    try:
        assert sum(map(len, loader)) == 1200
    finally:
        threading.setprofile(None)
        sys.setprofile(None)
    assert len(calls) / 1200 < 40


def test_pictures_need_no_scan(files):
    sources = [files[0], mediaio.Segment(files[1]), files[0].read_bytes(), mediaio.Segment(files[1])]
    loader = mediaio.ClipLoader(sources, samplers.Uniform(1), scan=False, on_failure="raise")
    for batch, path in zip(loader, [*files[:2], *files[:2]], strict=True):
        np.testing.assert_array_equal(batch.video.data[0, 0], mediaio.read_image(path))
