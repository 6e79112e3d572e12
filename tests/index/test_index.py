"""Each file gets the cheapest index that is exact for it."""

import os
import shutil

import numpy as np
import pytest

import mediaio
from tests import media
from tests.helpers import barcodes, open_case

METHODS = {
    "tables": ["plain", "vfr", "edit_trim", "late_start", "negative_cts", "hevc_open_gop", "av1", "prores",
               "fragmented", "fragmented_hevc", "fragmented_sidx", "truncated_fragmented"],
    "blocks": ["vfr_mkv", "vp8_altref", "vp9_altref", "av1_webm", "hevc_open_gop_mkv", "browser_webm", "truncated_mkv"],
    "headers": [
        "edit_two_spans", "remuxed_raw_mp4", "alpha", "field_pairs_mp4", "swapped_times", "size_change_webm",
        "ts_mid_gop", "raw_h264", "raw_hevc", "avi_bframes", "dvd_ps", "ffv1", "bt601_full",
    ],
    "decode": ["xvid_packed", "mpeg4_not_coded", "gif", "wmv"],
}  # fmt: skip


@pytest.mark.parametrize(("method", "name"), [(method, name) for method in METHODS for name in METHODS[method]])
def test_method(method, name):
    with open_case(name) as video:
        assert video._access.track.index.method == method


@pytest.mark.parametrize(
    ("name", "keyframes"),
    [
        ("flags_all_key", [0, 18, 36, 54, 72]),
        ("flags_none", [0, 18, 36, 54, 72]),
        ("intra_refresh", [0]),
        ("intra_refresh_ts", [0]),
        ("h264_open_gop", [0, 18, 36, 54, 72]),
    ],
)
def test_keyframes_are_real_entry_points(name, keyframes):
    with open_case(name) as video:
        assert video.keyframes.tolist() == keyframes


@pytest.mark.parametrize("name", [name for name, case in media.CASES.items() if case.file in (".mp4", ".mov")])
@pytest.mark.one_in(2)
def test_tables_and_scan_agree(name, monkeypatch):
    with open_case(name) as quick:
        monkeypatch.setattr("mediaio._index.video_track.index_from_tables", lambda *_: None)
        with open_case(name) as scanned:
            np.testing.assert_allclose(quick.timestamps, scanned.timestamps, atol=1e-9)


def test_a_file_that_shrinks_under_a_reader_is_noticed(tmp_path):
    path = shutil.copy(media.get("plain").path, tmp_path)
    with mediaio.VideoReader(path) as video:
        os.truncate(path, 2000)
        with pytest.raises(mediaio.SourceError, match="changed"):
            video[70]


def test_a_junk_unit_before_the_first_keyframe_is_no_damage(device):
    data = bytearray(media.get("plain").path.read_bytes())
    sei = data.index(b"mdat") + 8
    assert data[sei : sei + 2] == b"\x06\x05"
    data[sei : sei + 2] = b"\x05\xff"
    with mediaio.VideoReader(data, device=device) as video:
        frames = video.frames(slice(None))
        assert video.keyframes[0] == 0
    assert barcodes(frames) == list(range(75))
    assert not frames.damaged.any()
