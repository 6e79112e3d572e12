import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import mediaio
import mediaio._write.encoders
from mediaio._cli.main import main
from mediaio._views.contact_sheet import label
from tests import media
from tests.edit.support import codes, ffprobe, kinds, stream_of
from tests.helpers import barcodes
from tests.write.support import decoded

ROOT = Path(__file__).resolve().parents[2]
FAST = "--preset", "ultrafast"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        found, output = main([str(argument) for argument in arguments]), capsys.readouterr()
        assert found == status, output.err
        return output

    return run


def spawn(*arguments, **options):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "mediaio", *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, stderr=subprocess.PIPE, **options)


def picture(path):
    return mediaio.read_video(path).data[0]


def test_probe(run, film):
    text = run("probe", film, media.get("rotate_90").path).out
    for fact in (
        "00:03.000",
        "title: A film",
        "h264, 192x160, 25 fps",
        "44100 Hz, stereo",
        "subrip, deu",
        "rotated by",
    ):
        assert fact in text
    assert json.loads(run("probe", "--json", film).out) == mediaio.probe(film).to_dict()


def test_probe_goes_on_after_a_bad_file(run, clip, film):
    output = run("probe", clip, "absent.mp4", "--json", film, status=1)
    assert [json.loads(line)["source"] for line in output.out.splitlines()] == [str(clip), str(film)]
    assert output.err == "mediaio: error: absent.mp4: no such file. Check the name.\n"


@pytest.mark.parametrize(
    ("which", "expected"),
    [
        ("", [k * 74 // 7 for k in range(8)]),
        ("-n 3 --start 1 --stop 0:02", [25, 37, 49]),
        ("--fps 2", [0, 12, 25, 37, 50, 62]),
        ("--keyframes", [0, 25, 50]),
        ("--all --stop 0.2", [0, 1, 2, 3, 4]),
        ("--at 2.5 0.05", [62, 1]),
        ("--index 7 -1 7", [7, 74, 7]),
    ],
)
def test_frames_to_an_array(run, clip, device, which, expected):
    output = run("frames", clip, "out.npy", "--resize", "96x80", "--device", device, *which.split())
    array = np.load("out.npy")
    assert (array.shape[1:], barcodes(array)) == ((80, 96, 3), expected)
    assert output.out.splitlines() == [f"{n}\t{n / 25:.3f}" for n in expected]
    assert os.listdir() == ["out.npy"]


def test_frames_to_images(run, clip):
    run("frames", clip, "new/folder", "--keyframes")
    run("frames", "-n", 2, clip, "-o", "100%%_%03d.jpg")
    run("frames", clip, "middle.png")
    names = [*(f"new/folder/{n:06}.png" for n in (0, 25, 50)), "100%_000.jpg", "100%_074.jpg", "middle.png"]
    assert barcodes([picture(name) for name in names]) == [0, 25, 50, 0, 74, 37]
    np.testing.assert_array_equal(picture("middle.png"), mediaio.VideoReader(clip)[37])


def test_a_sheet_has_each_frame_above_its_time(run, clip, device):
    run("sheet", clip, "sheet.png", "-n", 5, "--columns", 3, "--width", 192, "--device", device)
    sheet = decoded(Path("sheet.png"), (2 * 179 + 4, 3 * 196 + 4, 3))[0]
    for place, (frame, text) in enumerate({0: "0.000", 18: "0.720", 37: "1.480", 55: "2.200", 74: "2.960"}.items()):
        cell = sheet[4 + place // 3 * 179 :, 4 + place % 3 * 196 :]
        assert media.read_barcode(cell[:160, :192]) == frame
        np.testing.assert_array_equal(cell[164:171, 69:123, 0] > 128, label(f"00:0{text}", 1))


def test_transcode_takes_its_options(run, film):
    options = "--start 1 --stop 2 --resize 96 --crf 20 --audio-stream 2 --sample-rate 16000 --no-subtitles"
    output = run("transcode", film, *options.split(), *FAST, "out.mp4", "--metadata", "title=New", "--progress")
    out = Path("out.mp4")
    assert (codes(out), stream_of(out)["width"]) == (list(range(25, 50)), 116)
    assert [kind for kind, _ in kinds(out) if kind != "data"] == ["video", "audio"]
    assert stream_of(out, "audio")["sample_rate"] == "16000"
    assert ffprobe(out)["format"]["tags"]["title"] == "New"
    assert "100%" in output.err


def test_many_files_go_on_after_a_bad_one(run, clip, film):
    Path("bad.mp4").write_text("not a video")
    output = run("transcode", clip, "bad.mp4", film, "done/", "--ext", "mkv", "--copy", status=1)
    assert sorted(os.listdir("done")) == ["clip.mkv", "film.mkv"]
    assert kinds(Path("done/film.mkv")) == kinds(film)
    assert "bad.mp4" in output.err.splitlines()[0]
    assert output.err.splitlines()[1:] == ["mediaio: 1 of 3 files failed"]


def test_clashes_among_many_files_are_found_first(run, clip):
    shutil.copy(clip, "a.mp4")
    shutil.copy(clip, "a.mov")
    assert "same name" in run("transcode", "a.mp4", "a.mov", "-o", "out", "--ext", "mkv", status=1).err
    assert "replace the source" in run("transcode", clip, "a.mp4", ".", "--overwrite", status=1).err
    assert "need a directory" in run("transcode", clip, "a.mp4", "a.mov", "--overwrite", status=1).err
    assert sorted(os.listdir()) == ["a.mov", "a.mp4"]


@pytest.mark.parametrize("command", ["frames x.npy", "frames x.png", "sheet x.jpg", "transcode x.mkv --copy"])
def test_nothing_is_overwritten_without_the_option_and_never_the_source(run, clip, command):
    name, out, *more = command.split()
    Path(out).write_text("mine")
    assert "--overwrite" in run(name, clip, out, *more, status=1).err
    assert Path(out).read_text() == "mine"
    run(name, clip, out, *more, "--overwrite")
    assert Path(out).read_bytes() != b"mine"
    shutil.copy(clip, out)
    assert "the source itself" in run(name, out, out, *more, "--overwrite", status=1).err
    assert Path(out).read_bytes() == clip.read_bytes()


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "required"),
        ("play", 2, "invalid choice"),
        ("frames CLIP x.npy --at soon", 2, "not a time"),
        ("frames CLIP x.npy --all --fps 2", 2, "not allowed with"),
        ("transcode CLIP x.mp4 --resize big", 2, "WIDTHxHEIGHT"),
        ("frames CLIP", 1, "one destination"),
        ("frames CLIP x.npy --fps 0", 1, "fps"),
        ("frames CLIP x.npy --index 75", 1, "75"),
        ("frames CLIP x.npy --start 9", 1, "no such frames"),
        ("frames CLIP x.png -n 2", 1, "holds one picture"),
        ("frames CLIP x.txt", 1, "not an image"),
        ("frames CLIP absent/x.npy", 1, "directory does not exist"),
        ("sheet CLIP x.png --width 9999", 1, "lower --count or --width"),
        ("sheet CLIP x.png --device tpu", 1, "--device tpu"),
        ("transcode CLIP", 1, "give a destination"),
        ("transcode CLIP x.webm --copy", 1, "leave out --copy"),
        ("transcode CLIP x.mp4 --filter scale=oops,\nhflip", 1, "oops"),
        ("probe crf=23.mp4", 1, " crf=23.mp4: no such file"),
        ("probe .", 1, "is a directory"),
        ("frames CLIP -", 1, "standard output"),
    ],
)
def test_an_error_is_one_line(run, clip, command, status, message):
    output = run(*(clip if word == "CLIP" else word for word in command.split(" ") if word), status=status)
    assert (output.out, output.err.count("\n"), os.listdir()) == ("", 1, [])
    assert output.err.startswith("mediaio: error: ") and message in output.err


def test_a_remote_directory_leaves_no_local_one(run, clip, request):
    store = pytest.importorskip("fsspec").filesystem("memory")
    request.addfinalizer(lambda: store.rm("/remote", recursive=True))
    run("transcode", clip, "memory://remote/", "--copy")
    run("frames", clip, "memory://remote/", "--index", 3)
    assert (store.find("/remote"), os.listdir()) == (["/remote/000003.png", "/remote/clip.mp4"], [])


def test_a_warning_is_one_line(run, clip):
    (line,) = run("transcode", clip, "out.mkv", "--copy", "--start", 1.3).err.splitlines()
    assert line.startswith("mediaio: warning: out.mkv runs from 1.000 s")


def test_doctor_says_what_is_missing_and_how_to_get_it(run, monkeypatch):
    def no_gpu(device):
        raise mediaio.HardwareError("install a driver")

    real = mediaio._write.encoders.software_encoders
    monkeypatch.setattr("mediaio._cli.doctor.software_encoders", lambda codec: [] if codec == "hevc" else real(codec))
    monkeypatch.setattr("mediaio.cuda.capabilities", no_gpu)
    have, missing = run("doctor").out.split("Missing")
    assert "libavcodec {}.{}.{}".format(*mediaio.ffmpeg_utils.get_versions()["libavcodec"]) in have
    assert "libx264" in have
    assert "--enable-libx265" in missing and "install a driver" in missing


@pytest.mark.cuda
def test_doctor_describes_the_gpu(run):
    gpu, text = mediaio.cuda.capabilities(), " ".join(run("doctor").out.split())
    assert f"{gpu.name}, with {gpu.engines} NVDEC engines" in text
    assert "h264 4:2:0 (8" in text
    assert gpu.no_encoders_reason in text


def test_the_module_runs_between_pipes(film, tmp_path):
    process = spawn("transcode", "-", "-", "--stop", 0.4, *FAST, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    data, errors = process.communicate(film.read_bytes())
    assert (process.returncode, errors) == (0, b"")
    assert barcodes(mediaio.read_video(data)) == list(range(10))


@pytest.mark.heavy
def test_a_kill_leaves_no_temporary_file(film, tmp_path):
    with spawn("transcode", film, tmp_path / "out.mkv", "--filter", "loop=-1:1,realtime", *FAST) as process:
        while not os.listdir(tmp_path) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 128 + signal.SIGTERM
        assert process.stderr.read().count(b"\n") == 1
    assert os.listdir(tmp_path) in ([], ["out.partial.mkv"])


@pytest.mark.parametrize(("command", "name"), [("frames", "a.png"), ("shots", "a.png"), ("transcode", "a.mp4")])
def test_the_decoder_can_be_named(run, clip, command, name):
    assert "macOS" in run(command, clip, name, "--decoder", "videotoolbox", status=1).err
