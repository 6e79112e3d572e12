"""On a real Ray, which is kept to the loopback interface."""

import os
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from tests.audio.test_clips import flash_and_beep
from tests.helpers import barcodes
from tests.loader.support import FRAMES

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore::FutureWarning")]


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, this means loopback only
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
        ray = pytest.importorskip("ray")
        # Even without a dashboard or usage reports, this server asks the clouds' metadata addresses where it is.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        ray.init(
            "local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=1 << 27, _temp_dir=scratch
        )
        try:
            from mediaio.integrations import ray as integration

            yield integration
        finally:
            ray.shutdown()


def by_index(dataset):
    return {row["source_index"]: row for row in dataset.take_all()}


def test_clips_become_rows(cluster, clips, monkeypatch):
    monkeypatch.chdir(clips[0].parent)
    sources = ["0.mp4", clips[1].read_bytes(), "absent.mp4", clips[3]]
    dataset = cluster.read_clips(sources, samplers.RandomClips(3, 2), transforms=[T.Resize((40, 48))])
    rows = by_index(dataset)
    assert sorted(rows) == [0, 1, 3]
    for index, row in rows.items():
        assert (row["video"].shape, row["error"]) == ((3, 40, 48, 3), "")
        assert barcodes(row["video"]) == (FRAMES * index + row["indices"]).tolist()
    (batch,) = dataset.sort("source_index").iter_batches(batch_size=8)
    np.testing.assert_array_equal(batch["video"], [rows[index]["video"] for index in (0, 1, 3)])


def test_failures_can_be_kept_or_raised(cluster, clips):
    sources = [flash_and_beep("aac.mp4"), b"not a video" * 9, clips[0]]
    options = {"sample_rate": 8000, "channels": 1, "audio_samples": 100}
    dataset = cluster.read_clips(sources, samplers.Uniform(2), on_failure="keep", **options)
    rows = by_index(dataset.repartition(1))
    assert [rows[i]["video"].shape for i in range(3)] == [(2, 32, 32, 3), (0, 0, 0, 0), (2, 160, 192, 3)]
    assert [rows[i]["error"].partition(":")[0] for i in range(3)] == ["", "FormatError", ""]
    assert rows[0]["audio"].shape == (100, 1) and rows[0]["audio"].any()
    with pytest.raises(Exception, match=r"absent\.mp4"):
        cluster.read_clips(["absent.mp4"], samplers.Uniform(2), on_failure="raise").take_all()


def test_segments_and_groups_become_rows(cluster, clips, monkeypatch):
    monkeypatch.chdir(clips[0].parent)
    two = samplers.Uniform(2)
    spans = [mediaio.Segment("all.mp4", start, start + 1, sampler=two, extra=start) for start in (1, 9, 2)]
    rows = by_index(cluster.read_clips(spans))
    assert [(barcodes(rows[i]["video"]), rows[i]["extra"]) for i in sorted(rows)] == [([25, 49], 1), ([50, 74], 2)]
    with pytest.raises(mediaio.ArgumentError, match="has none"):
        cluster.read_clips(mediaio.windows(["all.mp4"], 2))
    groups = [mediaio.Group({"top": span, "wrist": "1.mp4"}) for span in spans]
    rows = by_index(cluster.read_clips(groups, two, on_failure="keep").repartition(1))
    assert (barcodes(rows[2]["top.video"]), barcodes(rows[2]["wrist.video"])) == ([50, 74], [12, 23])
    assert rows[1]["error"].startswith("OutOfRangeError") and not rows[1]["wrist.video"].size


def test_what_fn_raises_is_that_rows_failure(cluster, clips):
    def picky(frames, rng):
        return {0: frames}[frames.indices[0]]

    items = [mediaio.Segment(clips[0], start) for start in (0, 0.2)]
    rows = by_index(cluster.read_clips(items=items, sampler=samplers.Uniform(2), fn=picky, on_failure="keep"))
    assert [rows[i]["error"].partition(":")[0] for i in range(2)] == ["", "KeyError"]


def test_audio_becomes_rows(cluster):
    path = flash_and_beep("flac.mkv")
    items = [mediaio.Segment(path, 0.5, 1.5), "absent.wav", path]
    rows = by_index(cluster.read_audio(items, sample_rate=8000, on_failure="keep").repartition(1))
    whole = mediaio.read_audio(path, sample_rate=8000, channels=1).data
    np.testing.assert_array_equal(rows[0]["audio"], whole[4000:12000])
    np.testing.assert_array_equal(rows[2]["audio"], whole)
    assert (rows[0]["pts"], rows[1]["audio"].size) == (0.5, 0)


def test_each_file_has_its_own_outcome(cluster, clips, tmp_path):
    def unlucky(frames):
        if barcodes(frames)[0] == 2 * FRAMES:
            raise KeyError("unlucky")
        if barcodes(frames)[0] == 3 * FRAMES:
            os._exit(1)
        return frames.data

    sources = [clips[0], tmp_path / "absent.mp4", *clips[2:5]]
    outcomes = cluster.transcode(
        sources,
        lambda source: tmp_path / f"{source.stem}.mkv",
        transforms=[T.Resize((80, 96))],
        fn=unlucky,
        ray_remote_args={"max_retries": 0},
    )
    assert [outcome.source for outcome in outcomes] == sources
    kinds = [type(outcome.error).__name__ for outcome in outcomes]
    assert kinds == ["NoneType", "SourceNotFoundError", "KeyError", "WorkerCrashedError", "NoneType"]
    assert sorted(path.name for path in tmp_path.glob("[0-9]*.mkv")) == ["0.mkv", "4.mkv"]
    frames = mediaio.read_video(outcomes[4].destination)
    assert (frames.data.shape[1:3], outcomes[4].result.frames) == ((80, 96), FRAMES)
    assert barcodes(frames) == list(range(4 * FRAMES, 5 * FRAMES))


@pytest.mark.parametrize("destinations", [["x.mp4", "./x.mp4"], ["b.mp4", "c.mp4"], ["x.mp4"], "folder"])
def test_destinations_that_would_lose_a_file_are_refused(cluster, destinations):
    with pytest.raises(mediaio.ArgumentError, match="destination"):
        cluster.transcode(["a.mp4", "b.mp4"], destinations)


def test_the_manuals_code_runs(cluster, clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("videos").mkdir()
    Path("videos/a.mp4").symlink_to(clips[0])
    text = (Path(__file__).parents[2] / "docs" / "loading.md").read_text()
    (block,) = [block for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL) if "integrations.ray" in block]
    exec(block, {})
    assert len(mediaio.read_video("small/a.mp4")) == FRAMES
