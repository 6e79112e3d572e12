"""Text files that list sources."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import mediaio
from mediaio import ClipLoader, samplers
from tests.loader.support import check_barcodes

TWO = samplers.Uniform(2)


@pytest.fixture
def listed(tmp_path):
    """The sources of a list with this text, which has these files beside it."""

    def listed(text, files=(), **options):
        for name in files:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).touch()
        (tmp_path / "list.txt").write_text(text, "utf-8")
        return [name.removeprefix(f"{tmp_path}/") for name in ClipLoader(tmp_path / "list.txt", TWO, **options).sources]

    return listed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_list_as_people_save_it(clips, tmp_path, encoding):
    for i, name in enumerate(["my vidéo #1.mp4", "beside.mp4", " spaced "]):
        (tmp_path / name).symlink_to(clips[i])
    text = f'{tmp_path}/my vidéo #1.mp4\r\n\r\n  \r\nbeside.mp4 \r\n spaced \n"{clips[3]}"\r{clips[4]}'
    (tmp_path / "list.txt").write_bytes(text.encode(encoding))
    (batch,) = ClipLoader(tmp_path / "list.txt", TWO, batch_size=8, on_failure="raise")
    assert len(batch) == 5
    check_barcodes(batch)


def test_a_prefix_is_a_directory_or_any_text(clips, tmp_path):
    (tmp_path / "list.txt").write_text("0.mp4\n\n1.mp4\n")
    assert list(ClipLoader(tmp_path / "list.txt", TWO, prefix=clips[0].parent).sources) == list(map(str, clips[:2]))
    assert ClipLoader(tmp_path / "list.txt", TWO, prefix="s3://bucket/part-").sources[1] == "s3://bucket/part-1.mp4"


def test_one_video_is_not_taken_for_a_list(clips):
    with pytest.raises(mediaio.ArgumentError, match="in a list"):
        ClipLoader(clips[0], TWO)


def test_names_written_on_windows_or_macos(listed):
    files = ["clips/a.mp4", "vid\xe9o.mp4", "cafe\u0301.mp4", "back\\slash.mp4"]
    assert listed("clips\\a.mp4\nvide\u0301o.mp4\ncaf\xe9.mp4\nback\\slash.mp4", files) == files


@pytest.mark.heavy
def test_the_locale_does_not_matter(listed, tmp_path):
    listed("vid\xe9o.mp4", ["vid\xe9o.mp4"])
    code = "import sys, mediaio as m; open(m.ClipLoader(sys.argv[1], m.samplers.All()).sources[0]).close()"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", code, tmp_path / "list.txt"], env=os.environ | ascii_only, check=True)


@pytest.mark.parametrize("heading", ["path", '"File name"', "Clips\n", "# Exported 2025-06-12", "sep=,", "```"])
@pytest.mark.parametrize("source", ["a.mp4", "absent.mp4", "s3://bucket/a"])
def test_a_heading_is_not_counted_as_a_source(listed, heading, source):
    with pytest.raises(mediaio.ArgumentError, match=rf"list\.txt.*first line, '{heading.strip()}'.*heading"):
        listed(f"{heading}\n{source}\n" + "```" * (heading == "```"), ["a.mp4"])


@pytest.mark.parametrize(
    "row",
    [
        "a.mp4,3", "a.mp4,", "a.mp4;dancing", "a.mp4\t3", "a.mp4 3", "a.mp4 tap dancing", "0,a.mp4", '"b c.mp4","3"',
        "absent.mp4 17 2", "s3://me:secret@bucket/a.mp4,dancing",
    ],
)  # fmt: skip
@pytest.mark.parametrize("heading", ["", "path,label\n"])
def test_a_table_is_refused(listed, heading, row):
    with pytest.raises(mediaio.ArgumentError, match="several columns") as caught:
        listed(heading + row, ["a.mp4"])
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "line",
    [
        "plain", "a.mp4, again", "a.mp4 2", "absent, with a comma.mp4", "absent a.mp4", "s3://bucket/plain",
        "s3://bucket/a.mp4?parts=1,2", "s3://bucket/a.mp4;id=1", "s3://bucket/a.mp4,b.mp4",
    ],
)  # fmt: skip
def test_odd_names_are_neither_headings_nor_tables(listed, line):
    files = ["a.mp4", "plain", "a.mp4, again", "a.mp4 2"]
    assert listed(f"{line}\na.mp4", files) == [line, "a.mp4"]


def test_names_need_no_extensions(listed):
    assert listed("x1\nx2", prefix="s3://bucket/") == ["s3://bucket/x1", "s3://bucket/x2"]


@pytest.mark.parametrize("line", ["a.mjpeg", "a.264", "x1", "a.mp4;1", "Dr.Who 2005", "v?id=1&mirrors=a.com,b"])
def test_odd_names_behind_a_url(listed, line):
    for lines in ([line, "b.mp4"], ["a.mp4", line]):
        assert listed("\n".join(lines), prefix="s3://bucket/") == [f"s3://bucket/{name}" for name in lines]


def test_a_missing_first_source_is_no_heading(listed):
    assert listed("gone.264\nb.mp4", ["b.mp4"]) == ["gone.264", "b.mp4"]


def test_a_long_list_takes_little_more_memory_than_its_file(tmp_path):
    names = [f"é{number}.mp4" for number in range(400_000)]
    size = (tmp_path / "list.txt").write_bytes("\r\n".join(names).encode())
    ClipLoader(["a.mp4"], TWO)
    tracemalloc.start()
    sources = ClipLoader(tmp_path / "list.txt", TWO, prefix="s3://b/", shuffle=True).sources
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * size and len(sources) == len(names)
    assert list(sources[::-997]) == [f"s3://b/{name}" for name in names[::-997]]


@pytest.mark.parametrize("item", [None, 3, np.float32("nan"), ("a.mp4", 3), {"video": "a.mp4"}])
@pytest.mark.parametrize("kind", [list, iter, lambda items: np.fromiter(items, object)])
def test_what_is_no_source_is_refused_at_once(item, kind):
    with pytest.raises(mediaio.ArgumentTypeError, match=r"sources\[2\] is no source"):
        ClipLoader(kind(["a.mp4", {"path": "a.mp4"}, item]), TWO)
    with pytest.raises(mediaio.ArgumentTypeError, match="A source is"):
        mediaio.Segment(item)


def test_hugging_faces_dicts_are_loaded(clips):
    rows = [{"bytes": clips[0].read_bytes(), "path": "0.mp4"}, {"bytes": None, "path": str(clips[1])}]
    (batch,) = ClipLoader(rows, TWO, batch_size=2, on_failure="raise")
    check_barcodes(batch)
