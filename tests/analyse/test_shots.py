import io
import json
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

import mediaio
from benchmarks.edits import Transition
from benchmarks.shots import tally
from mediaio import Segment, find_shots, samplers
from mediaio._analyse.transitions import TransitionFinder
from mediaio._cli.main import main
from mediaio_ext.convert.block_matching import changes, halved, mismatch
from tests import media
from tests.helpers import Pipe
from tests.media.makers import ffmpeg

RATE, HEIGHT, WIDTH = 25, 72, 128


def shot(seed, count, speed=1):
    """A pan over a landscape of coloured patches."""
    land = np.random.default_rng(seed).uniform(30, 200, (6, 200, 3)).repeat(12, 0).repeat(12, 1)
    return np.stack([land[:, speed * i : speed * i + WIDTH] for i in range(count)])


def plain(colour, count):
    return np.zeros((count, HEIGHT, WIDTH, 3)) + colour


def ramp(count):
    return np.linspace(0, 1, count + 2)[1:-1, None, None, None]


def encoded(*parts, container="mp4", folder=None):
    data = np.concatenate(parts).clip(0, 255).astype(np.uint8).tobytes()
    source = f"-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r {RATE} -i -"
    coded = f"-c:v libx264 -preset veryfast -pix_fmt yuv420p -g 40 -x264-params scenecut=0 -f {container}"
    return ffmpeg(*source.split(), *coded.split(), str(folder / "a.mp4") if folder else "-", data=data)[0]


def starts(*parts, **options):
    shots = find_shots(encoded(*parts, container="matroska"), **options)
    return [round(each.start * RATE) for each in shots]


@pytest.fixture(scope="module")
def edit(tmp_path_factory):
    """Shots of 30, 20 and 25 frames."""
    folder = tmp_path_factory.mktemp("shots")
    encoded(shot(1, 30), shot(2, 20), shot(3, 25), folder=folder)
    return folder / "a.mp4"


def test_shots_cover_the_video_and_part_at_its_cuts(edit, device):
    shots = find_shots(edit, device=device)
    assert [each.source for each in shots] == [edit] * 3
    np.testing.assert_allclose([(each.start, each.stop) for each in shots], [(0, 1.2), (1.2, 2), (2, 3)])
    assert all(first.stop == second.start for first, second in pairwise(shots))


def test_shots_go_into_split_and_the_loader(edit, tmp_path):
    shots = find_shots(edit)
    mediaio.split(edit, shots, str(tmp_path / "%d.mp4"))
    assert [len(mediaio.read_video(path)) for path in sorted(tmp_path.iterdir())] == [30, 20, 25]
    (batch,) = mediaio.ClipLoader(shots, samplers.Uniform(2), batch_size=3)
    assert batch.video.indices.tolist() == [[0, 29], [30, 49], [50, 74]]


def test_a_segment_is_searched_alone_and_keeps_what_it_has(edit):
    shots = find_shots(Segment(edit, 0.4, 1.9, extra="label"))
    np.testing.assert_allclose([(each.start, each.stop) for each in shots], [(0.4, 1.2), (1.2, 1.9)])
    assert [each.extra for each in shots] == ["label"] * 2
    assert find_shots(Segment(edit, 5, 6)) == []


def test_a_pipe_is_searched_in_one_pass():
    shots = find_shots(Pipe(encoded(shot(1, 30), shot(2, 20), container="mpegts")))
    np.testing.assert_allclose([(each.start, each.stop) for each in shots], [(0, 1.2), (1.2, 2)])


def test_flashes_light_and_fast_motion_are_no_cuts():
    frames = shot(1, 100, speed=0)
    frames[20:23], frames[40] = 255, frames[40] + 120
    frames[60:] *= 0.4
    assert starts(frames) == [0]
    assert starts(shot(2, 60, speed=16)) == [0]
    assert starts(shot(3, 30, speed=28).repeat(3, 0)) == [0]


def test_a_cut_is_found_in_fast_motion_and_in_the_dark():
    assert starts(shot(1, 20, speed=14), shot(2, 20, speed=14), shot(3, 20) / 8, shot(4, 20) / 8) == [0, 20, 40, 60]


@pytest.mark.parametrize(("held", "second"), [(0, 2), (4, 1), (25, 2)])
def test_a_fade_has_one_boundary(held, second):
    first, last = shot(1, 40, speed=0), shot(second, 40, speed=0)
    first[-15:] *= 1 - ramp(15)
    last[:15] *= ramp(15)
    _, boundary = starts(first, plain(0, held), last)
    assert abs(boundary - (40 + held / 2)) <= 1


def test_a_dissolve_has_one_boundary():
    first, last = shot(1, 50, speed=0), shot(2, 50, speed=0)
    _, boundary = starts(first[:30], first[30:] * (1 - ramp(20)) + last[:20] * ramp(20), last[20:])
    assert abs(boundary - 40) <= 3


def test_fading_in_and_out_at_the_ends_makes_no_shots():
    frames = shot(1, 60)
    frames[:15] *= ramp(15)
    frames[-15:] *= 1 - ramp(15)
    assert starts(plain(0, 15), frames, plain(0, 15)) == [0]


def test_slides_and_plain_colours_are_shots():
    parts = [shot(1, 15, 0), shot(2, 15, 0), *(plain(colour, 15) for colour in (0, 255, (200, 0, 0), (0, 0, 200)))]
    assert starts(*parts) == [0, 15, 30, 45, 60, 75]


def test_min_seconds_and_threshold():
    parts = shot(1, 20), shot(2, 6), shot(3, 20), shot(4, 5)
    assert starts(*parts, min_seconds=0) == starts(*parts, min_seconds=0.2) == [0, 20, 26, 46]
    assert starts(*parts) in ([0, 20], [0, 26])
    assert starts(*parts, threshold=1000) == starts(*parts, min_seconds=60) == [0]


def test_one_frame_is_one_shot():
    assert len(find_shots(media.get("one_frame").path)) == 1


def test_a_long_video_has_every_cut_in_bounded_memory():
    thumbnails = np.concatenate([shot(seed, 19)[:, ::2, ::2] for seed in range(5)]).astype(np.uint8)
    finder = TransitionFinder(1.8)
    tracemalloc.start()
    try:
        for start in range(0, 5700, 95):
            finder.add(thumbnails, np.arange(start, start + 95) / RATE)
        boundaries = finder.finish()[1]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [each.frame for each in boundaries] == list(range(19, 5700, 19))
    assert peak < 30 << 20  # The thumbnails alone are 39 MB.


def test_a_keyframes_new_noise_in_a_dark_scene_is_no_cut():
    scene, finder = shot(1, 40, speed=0)[:, ::2, ::2] / 8, TransitionFinder(1.8)
    noise = np.random.default_rng(0).normal(0, 0.9, (2, *scene.shape[1:])).repeat(20, 0)
    finder.add((scene + noise).round().clip(0).astype(np.uint8), np.arange(40) / RATE)
    assert finder.finish()[1] == []


def test_a_block_is_matched_where_it_has_moved_to():
    first = np.random.default_rng(0).integers(0, 200, (1, 36, 64, 3), np.uint8)
    errors = mismatch(first, np.roll(first, (4, -10), (1, 2)) + np.uint8(7))
    np.testing.assert_array_equal(errors.reshape(4, 4)[1:, :3], 7)


def test_progress(edit, capsys):
    reports = []
    find_shots(edit, progress=reports.append)
    assert (reports[0].duration, reports[0].fraction < 1) == (pytest.approx(3), True)
    assert (reports[-1].fraction, reports[-1].frames) == (1, 75)
    find_shots(edit, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options", [{"threshold": 0}, {"threshold": "1"}, {"min_seconds": -1}, {"progress": 3}, {"dtype": "float32"}]
)
def test_bad_arguments_are_named(edit, options):
    with pytest.raises(mediaio.ArgumentError, match=next(iter(options))):
        find_shots(edit, **options)


def test_the_command_lists_the_shots_and_draws_them(edit, tmp_path, capsys, monkeypatch):
    assert main(["shots", str(edit), "--json", "--start", "1.4"]) == 0
    listed = json.loads(capsys.readouterr().out)
    np.testing.assert_allclose([(each["start"], each["stop"]) for each in listed], [(1.4, 2), (2, 3)])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(edit.read_bytes())))
    assert main(["shots", "-", "--sheet", str(tmp_path / "a.png"), "--width", "128", "--columns", "3"]) == 0
    assert capsys.readouterr().out == "0\t0.000\t1.200\n1\t1.200\t2.000\n2\t2.000\t3.000\n"
    sheet = mediaio.read_image(tmp_path / "a.png")
    with mediaio.VideoReader(edit) as video:
        for place, frame in enumerate((15, 40, 62)):
            np.testing.assert_array_equal(sheet[4:76, 4 + 132 * place :][:, :128], video[frame])
    assert main(["shots", str(edit), str(tmp_path / "a.png")]) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_the_benchmark_counts_each_transition_once():
    truth = [Transition("cut", 25, 25), Transition("fade", 50, 70), Transition("cut", 100, 100)]
    assert tally([1.04, 2.2, 2.6, 4.2], truth) == {"cut": 1, "fade": 1, "false": 2}


def test_thumbnails_and_their_changes_follow_the_formulas():
    frames = np.random.default_rng(0).integers(256, size=(3, 72, 128, 3), dtype=np.uint8)
    wanted = np.floor(frames.reshape(3, 36, 2, 64, 2, 3).mean((2, 4)) + 0.5)
    np.testing.assert_array_equal(found := halved(frames), wanted)
    np.testing.assert_allclose(changes(found), abs(np.diff(wanted, axis=0)).mean((1, 2, 3)), rtol=1e-6)
