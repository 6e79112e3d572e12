"""The manual's code runs as written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from mediaio._cli.main import main

DOCS = Path(__file__).resolve().parents[2] / "docs"
pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")]


@pytest.fixture
def blocks(clip, tmp_path, monkeypatch):
    shutil.copy(clip, tmp_path / "in.mp4")
    monkeypatch.chdir(tmp_path)
    return lambda page, language: re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_transcoding(blocks):
    exec("\n".join(blocks("transcoding.md", "python")), {})
    assert Path("edited.mp4").exists()


def test_the_command_line(blocks):
    lines = "".join(blocks("command-line.md", "sh")).splitlines()
    assert [main(shlex.split(line)[1:]) for line in lines] == [0] * len(lines)
    assert Path("converted/small.mkv").exists()
