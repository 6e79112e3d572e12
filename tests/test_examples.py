import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mediaio
from tests import media
from tests.servers import WebServer, s3_server

ROOT = Path(__file__).resolve().parents[1]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.fixture
def run(tmp_path):
    def run(example, *arguments, status=0):
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, ROOT / "examples" / example, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def test_the_demo_needs_no_arguments(run, tmp_path):
    assert "(12, 180, 320, 3)" in run("demo.py")
    assert (tmp_path / "build" / "demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("device", DEVICES)
def test_the_demos_picture_holds_the_sampled_frames(run, tmp_path, device):
    run("demo.py", media.get("name_unicode").path, "--device", device, "--out", "sheet.png")
    with mediaio.VideoReader(tmp_path / "sheet.png") as picture:
        tiles = [tile for row in np.vsplit(picture[0], 3) for tile in np.hsplit(row, 4)]
    assert [media.read_barcode(tile) for tile in tiles] == [k * 74 // 11 for k in range(12)]


def test_the_demo_explains_a_missing_file(run):
    message = run("demo.py", "absent.mp4", status=1)
    assert "absent.mp4" in message
    assert "Traceback" not in message


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("name", ["a b.mp4", '-it\'s "$HOME" $(nothing) `x` #1; 100% \\ *.mp4', "vidéo=1:2.mp4"])
def test_make_passes_any_path_to_the_demo(tmp_path, name):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    python.chmod(0o755)
    command = ["make", "--silent", "--old-file=build", "demo", f"BIN={tmp_path}", f"VIDEO={name}"]
    done = subprocess.run(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, capture_output=True, check=True)
    assert done.stdout.decode().splitlines() == ["examples/demo.py", "--", name]


@pytest.mark.parametrize("device", DEVICES)
def test_torch_and_jax_share_the_frames_memory(run, device):
    output = run("to_torch_and_jax.py", "--device", device)
    if "not installed" in output:
        pytest.skip("needs torch and JAX")
    ours, torch, jax = re.findall(r" at (0x[0-9a-f]+)", output)
    assert ours == torch == jax


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.heavy
def test_transforming_while_decoding_gives_the_same_frames_in_less_memory(run, device):
    output = run("transforms_while_decoding.py", "--device", device)
    if "pip install" in output:
        pytest.skip("needs torchvision")
    during, afterwards = map(int, re.findall(r"(\d+) MB", output))
    assert during < afterwards
    assert float(re.search(r"([\d.]+)% of the values", output)[1]) >= 99.8


@pytest.mark.cuda
def test_a_warm_cache_creates_no_decoders(run):
    output = run("decoder_cache.py")
    cleared, warm = map(int, re.findall(r"(\d+) decoders created", output))
    assert cleared >= 10
    assert warm == 0


def test_the_cache_example_says_what_it_needs(run, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "needs an NVIDIA GPU" in run("decoder_cache.py")


@pytest.mark.parametrize("device", DEVICES)
def test_the_encoding_table_has_a_rate_or_a_reason_in_every_row(run, monkeypatch, device):
    if device == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    has_nvenc = device == "cuda" and bool(mediaio.cuda.capabilities().encoders)
    rows = [line.split(maxsplit=3) for line in run("encode_speed.py", "--frames", "2").splitlines()[1:]]
    assert [row[0] for row in rows] == ["360p"] * 3 + ["720p"] * 3 + ["1080p"] * 3
    for _, encoder, _, result in rows:
        runs = encoder == "libx264" or has_nvenc
        assert re.match(r"[\d.]+ +\d+$" if runs else "can't run: .*(NVENC|CUDA|cuda|nvenc)", result)


def test_streaming_is_timed_for_every_source_or_says_why_not(run, tmp_path, monkeypatch, device):
    (tmp_path / "boto3.py").write_text("raise ImportError('boto3 is hidden')")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])))
    if device == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    output = run("stream_from_anywhere.py", media.get("plain").path)
    assert re.findall(r"^(\w+).* 75 .*frames/s$", output, re.MULTILINE) == ["Local", "HTTP", "Resized"]
    assert output.count("frames/s") == (6 if device == "cuda" else 3)
    assert "skipped: boto3 is hidden" in output


@pytest.mark.heavy
def test_streaming_serves_s3_itself_or_takes_urls(run):
    pytest.importorskip("moto")
    path = media.get("ts_plain").path
    with s3_server() as s3, WebServer({"a.ts": path.read_bytes()}) as web:
        for urls in ([], ["--http", web.url("a.ts"), "--s3", s3.put("a.ts", path.read_bytes())]):
            output = run("stream_from_anywhere.py", path, *urls)
            assert len(re.findall(r" 75 .*frames/s$", output, re.MULTILINE)) == 4 and bool(web.requests) == bool(urls)


@pytest.mark.parametrize("device", DEVICES)
def test_drawing_keeps_the_frames_and_the_audio(run, tmp_path, device):
    source = media.get("audio_first")
    assert ": copy" in run("draw_on_video.py", source.path, "--device", device, "--out", "drawn.mp4")
    frames = mediaio.read_video(tmp_path / "drawn.mp4").data
    assert len(frames) == source.frames
    assert (frames[-1, -1, :100].astype(int) @ [-1, 1, -1]).min() > 100  # the green bar
    np.testing.assert_array_equal(mediaio.read_audio(tmp_path / "drawn.mp4").data, mediaio.read_audio(source.path).data)
