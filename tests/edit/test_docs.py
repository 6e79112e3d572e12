"""The manual's code runs as written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from mediaio._cli.main import main
from tests.edit.support import SUBTITLES, ffmpeg

DOCS = Path(__file__).resolve().parents[2] / "docs"
pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")]


@pytest.fixture
def blocks(clip, tmp_path, monkeypatch):
    shutil.copy(clip, tmp_path / "in.mp4")
    (tmp_path / "in.srt").write_text(SUBTITLES)
    ffmpeg("-f lavfi -i color=orange:s=16x16 -frames 1", tmp_path / "logo.png")
    monkeypatch.chdir(tmp_path)
    return lambda page, language: re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_transcoding(blocks):
    exec("\n".join(blocks("transcoding.md", "python")), {})
    assert Path("edited.mp4").exists()


def test_editing(blocks):
    exec("\n".join(blocks("editing.md", "python")), {})
    assert Path("clip_01.mp4").exists()


def test_hls(blocks):
    exec("\n".join(blocks("hls.md", "python")), {})
    assert Path("out/master_360p_00000.ts").exists()


def test_the_command_line(blocks):
    lines = "".join(blocks("command-line.md", "sh")).splitlines()
    assert [main(shlex.split(line)[1:]) for line in lines] == [0] * len(lines)
    assert Path("converted/small.mkv").exists()
