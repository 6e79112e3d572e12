import os
import shutil
import signal
import time
from pathlib import Path

import pytest

import mediaio
from tests.cli.test_command_line import FAST, run, spawn
from tests.edit.support import SUBTITLES, codes, cues, ffmpeg, ffprobe, frame_times, kinds, sound, stream_of

__all__ = ["run"]


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


@pytest.fixture
def folder(run, clip, film):
    os.makedirs("in/deep/.hidden")
    for name in ("a10.mp4", "a2.MP4", "deep/a2.mp4", "deep/.hidden/b.mp4", "._a2.mp4", "a.partial.mp4"):
        shutil.copy(clip, Path("in", name))
    Path("in/notes.txt").write_text("no media")
    ffmpeg("-f lavfi -i sine=d=0.2", Path("in/tone.wav"))


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_folder_is_normalised_and_a_rerun_does_nothing(run, folder, jobs):
    command = "transcode", "in", "in/out", "--web", "--fit", "128x72", "--fps", 10, "--stop", 1, "--jobs", jobs, *FAST
    assert run(*command).err == ""
    assert tree("in/out") == ["a10.mp4", "a2.mp4", "deep/a2.mp4"]
    out = Path("in/out/deep/a2.mp4")
    assert (stream_of(out)["width"], stream_of(out)["height"], stream_of(out)["color_space"]) == (128, 72, "bt709")
    assert frame_times(out) == pytest.approx([n / 10 for n in range(10)])
    assert "--overwrite or --skip-existing" in run(*command, status=1).err
    written = out.stat().st_mtime_ns
    os.unlink("in/out/a2.mp4")
    for _ in range(2):
        assert run(*command, "--skip-existing").err == ""
    assert (len(tree("in/out")), out.stat().st_mtime_ns) == (3, written)


def test_a_rerun_within_one_folder_passes_over_its_own_files(run, clip):
    shutil.copy(clip, "a.mp4")
    for _ in range(2):
        run("transcode", ".", ".", "--ext", "mkv", "--copy", "--skip-existing")
    assert tree(".") == ["a.mkv", "a.mp4"]


def test_jobs_go_on_after_a_bad_file_whose_name_stays_as_it_is(run, folder):
    Path("in/my bit_rate crf=2 .mp4").write_text("not a video")
    lines = run("transcode", "in", "out", "--copy", "-j", 2, "--progress", status=1).err.splitlines()
    assert tree("out") == ["a10.mp4", "a2.MP4", "deep/a2.mp4", "tone.wav"]
    assert any("error: in/my bit_rate crf=2 .mp4" in line for line in lines)
    assert lines[-1].endswith("1 of 5 files failed")


@pytest.mark.heavy
def test_a_kill_ends_every_job(folder):
    with spawn("transcode", "in", "out", "--filter", "loop=-1:1,realtime", "-j", 2, *FAST) as process:
        while len(list(Path().glob("out/.*"))) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 128 + signal.SIGTERM
    assert all(".partial." in name for name in tree("out"))


def test_tracks_and_drawing(run, clip):
    ffmpeg("-f lavfi -i anoisesrc=r=48000:d=3 -ac 2", Path("music.wav"))
    ffmpeg("-f lavfi -i color=orange:s=8x8 -frames 1", Path("logo.png"))
    Path("text.srt").write_text(SUBTITLES)
    tracks = "--audio music.wav@1- --subtitles text.srt --burn-subtitles text.srt --keyframe-interval 0.2"
    overlay = "--overlay logo.png --overlay-anchor top-right --overlay-offset 4,2"
    run("transcode", clip, out := Path("out.mkv"), *tracks.split(), *overlay.split(), "--stop", 1, *FAST)
    assert (sound(out) == sound(Path("music.wav"))[48000:96000]).all()
    assert cues(out) == [("00:00:00,200 --> 00:00:01,000", "First")]
    with mediaio.VideoReader(out) as video:
        assert video[0][6, 184].tolist() == pytest.approx([255, 165, 0], abs=25)
        assert video.packets["keyframe"].sum() == 5


def test_container_and_source_options(run, clip):
    ffmpeg("-i", clip, "-f s16le -ar 8000 -ac 1", Path("sound.bin"))
    assert "with --source-container." in run("transcode", "sound.bin", "a.m4a", status=1).err
    raw = "--source-container", "s16le", "--source-option", "sample_rate=8000"
    run("transcode", "sound.bin", "a.m4a", *raw, "--container-option", "brand=mp42")
    assert ffprobe(Path("a.m4a"))["format"]["tags"]["major_brand"] == "mp42"
    assert "8000 Hz" in run("probe", "sound.bin", *raw).out


def test_a_copy_leaves_out_a_track_that_nothing_can_hold_or_decode(run, clip):
    ffmpeg("-i", clip, "-map 0 -map 0:a -c copy -c:a:1 alac", phone := Path("phone.mov"))
    data, index, tables = phone.read_bytes().rpartition(b"moov")
    phone.write_bytes(data + index + tables.replace(b"alac", b"xyzw"))
    assert "lacks stream 2" in run("transcode", phone, "copy.mov", "--copy").err
    assert kinds(Path("copy.mov")) == kinds(clip)


def test_concat(run, clip):
    os.mkdir("in")
    for name, span in (("a10", "2-"), ("a9", "-0:01")):
        assert run("concat", f"{clip}@{span}", f"in/{name}.mp4", "--copy").err == ""
    run("concat", "in", f"{clip}@1.2-1.4", "-o", out := Path("out.mp4"), "--smart")
    assert codes(out) == [*range(25), *range(50, 75), *range(30, 35)]
    assert len(sound(out)) == pytest.approx(2.2 * 48000, abs=1024)
    run("concat", "in/a9.mp4", "in/a10.mp4", "fitted.mkv", "--fit", "128x72", "--fps", 5, *FAST)
    assert (stream_of(Path("fitted.mkv"))["width"], len(frame_times(Path("fitted.mkv")))) == (128, 10)
    assert "absent.mp4" in run("concat", clip, "absent.mp4", "never.mp4", status=1).err
    assert "Pass --codec smart to" in run("concat", clip, f"{clip}@1.2-", "never.mp4", "--copy", status=1).err
    assert not list(Path().glob("*never*"))
    run("concat", clip, f"{clip}@1.2-", "advised.mp4", "--copy", "--codec", "smart")


@pytest.mark.parametrize(
    ("command", "parts"),
    [
        ("p%d.mp4 --at 2 0.4 --smart", {"p0.mp4": (0, 10), "p1.mp4": (10, 50), "p2.mp4": (50, 75)}),
        ("100%/ --every 1 --start 1 --copy --ext mkv", {"100%/clip_000.mkv": (25, 50), "100%/clip_001.mkv": (50, 75)}),
        ("a/%02d.mkv --span 2- 1.8-2.2 --preset ultrafast", {"a/00.mkv": (50, 75), "a/01.mkv": (45, 55)}),
    ],
)
def test_split(run, clip, command, parts):
    lines = run("split", clip, *command.split()).out.splitlines()
    assert [line.split("\t")[2] for line in lines] == tree(".") == list(parts)
    assert [codes(Path(name)) for name in parts] == [list(range(*span)) for span in parts.values()]


def test_hls(run, clip):
    run("hls", clip, "web", "--sizes", "80,120p", "--segment-seconds", 2, *FAST)
    ends = ".m3u8", "_00000.ts", "_00001.ts"
    assert tree("web") == ["master.m3u8", *(f"master_{size}p{end}" for size in (120, 80) for end in ends)]
    assert "--overwrite" in run("hls", clip, "web", "--copy", status=1).err
    run("hls", clip, "web", "--copy", "--overwrite")
    assert tree("web") == ["master.m3u8", "master_main.m3u8", "master_main_00000.ts"]
    assert codes(Path("web/master.m3u8")) == list(range(75))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("transcode x.mp4 --copy --resize 90", "--resize would change the video"),
        ("transcode x.mp4 --copy --fit 90x60", "--fit would change the video"),
        ("transcode x.mp4 --copy --preset fast", "--preset would change the video"),
        ("transcode x.mp4 --no-audio --channels 1", "--channels would change the audio"),
        ("transcode x.mp4 --codec copy --web", "--web would change the video"),
        ("transcode x.webm --codec copy", "leave out --codec copy to"),
        ("transcode x.wav --crf 20", "--crf is for video; audio's options start with --audio-"),
        ("transcode x.mp4 --crf 20 --bit-rate 1M", "--crf sets the quality and --bit-rate the size"),
        ("transcode x.mkv --crf 20 --codec ffv1", "leave --crf out"),
        ("transcode x.mp4 --start 2 --stop 1.5", "--stop 1.5 is not after --start 2;"),
        ("transcode x.mp4 --start 9", "`mediaio probe`"),
        ("transcode x.mp4 --resize 91x61", "Ask for an even size, or pass --pixel-format yuv444p"),
        ("transcode x.mp4 --filter scale=91:61", "--filter 'pad=ceil(iw/2)*2:ceil(ih/2)*2', or pass --pixel-format"),
        ("transcode x.mp4 --web --no-tone-map", "--web writes SDR in yuv420p, so leave out --no-tone-map"),
        ("transcode x.unknown", "pass --container mp4"),
        ("transcode x.png", 'such as "frame_%04d.png"; for'),
        ("transcode x.mp4 --overlay-opacity 0.5", "name one with --overlay"),
        ("transcode x.mp4 --skip-existing --overwrite", "drop one of the two"),
        ("hls x.m3u8 --keyframe-interval 3", "--keyframe-interval 3 does not divide --segment-seconds 4"),
        ("hls x.m3u8 --copy --sizes 80", "--sizes would change the video, so leave out --copy"),
    ],
)
def test_a_message_names_options_and_those_that_were_typed(run, clip, command, message):
    name, *rest = command.split()
    error = run(name, clip, *rest, status=1).err
    assert message in error and "None" not in error
