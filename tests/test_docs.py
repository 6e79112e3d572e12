"""The manual runs as it is written, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import mediaio
from tests.media.makers import ffmpeg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


# Libraries that only `make test-all` installs.
EXTRAS = ("grain", "transformers")


def extras_of(block):
    return set(re.findall(r"^(?:from|import) (\w+)", block, re.MULTILINE)).intersection(EXTRAS)


def blocks(page, extras=()):
    """Ray's are run with its other tests."""
    found = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    return [block for block in found if "integrations.ray" not in block and extras_of(block) <= {*extras}]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("docs") / "clip.mp4"
    sources = "-f lavfi -i testsrc2=s=320x240:r=15:d=4 -f lavfi -i sine=r=44100:d=4"
    ffmpeg(*sources.split(), "-ac", "2", "-g", "15", "-preset", "veryfast", "-pix_fmt", "yuv420p", str(path))
    return path


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_a_pages_code_runs(page, device, clip, tmp_path, monkeypatch):
    code = blocks(page)
    if device == "cuda" and not any("cuda.is_available" in block for block in code):
        pytest.skip("it has nothing more for a GPU")
    run(code, clip, tmp_path, monkeypatch)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("page", "library"),
    [(page, library) for page in PAGES for library in EXTRAS if blocks(page, [library]) != blocks(page)],
    ids=lambda each: getattr(each, "stem", each),
)
def test_a_pages_code_for_another_library_runs(page, library, clip, tmp_path, monkeypatch):
    pytest.importorskip(library)
    run(blocks(page, [library]), clip, tmp_path, monkeypatch)


def run(code, clip, tmp_path, monkeypatch):
    if any("torch" in block for block in code):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    Path("videos").mkdir()
    for name in ("clip.mp4", "in.mp4", "videos/a.mp4", "videos/b.mp4", "videos/c.mp4"):
        shutil.copy(clip, name)
    Path("in.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    mediaio.write_image("logo.png", np.full((24, 24, 4), 200, np.uint8))
    names = {}
    try:
        for block in code:
            exec(block, names)
    except mediaio.FilterError as error:
        if "no filter named 'drawtext'" not in str(error):
            raise
        pytest.skip("this FFmpeg has no drawtext")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
