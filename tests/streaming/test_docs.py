"""The pages about audio, filters and streams run as they are written."""

import re
import shutil
from pathlib import Path

import pytest

import mediaio


@pytest.mark.parametrize("page", ["audio", "filters", "streaming", "migrating"])
def test_a_pages_code_runs(page, movies, tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text()
    if "import torch" in text:
        pytest.importorskip("torch")
    shutil.copy(movies / "a.mp4", tmp_path / "clip.mp4")
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"```python\n(.*?)```", text, re.DOTALL), {}
    assert blocks
    try:
        for block in blocks:
            exec(block, names)
    except mediaio.FilterError as error:
        if "no filter named 'drawtext'" not in str(error):
            raise
        pytest.skip("this FFmpeg has no drawtext")
