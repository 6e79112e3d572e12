"""Damaged copies of the test files."""

import json
import subprocess
from pathlib import Path

from tests import media

# The file, the frame whose packet is overwritten, and the fraction of that packet which is left whole.
DAMAGED = {
    "lost_keyframe": ("plain", 18, 0),
    "lost_reference": ("plain", 22, 0),
    "lost_b_frame": ("plain", 21, 0),
    "lost_last_frame": ("plain", 74, 0),
    "concealed_keyframe": ("plain", 18, 0.5),
    "concealed_reference": ("plain", 22, 0.5),
    "concealed_b_frame": ("plain", 23, 0.5),
    "concealed_before_open_gop": ("h264_open_gop", 16, 0.5),
    "concealed_leading_picture": ("edit_trim_open_gop", 38, 0.5),
    "concealed_mpeg4": ("mpeg4_bframes", 21, 0.5),
    "concealed_jpeg": ("bt601_full", 20, 0.6),
    "lost_hevc_reference": ("hevc_open_gop", 22, 0),
    "lost_vp9_frame": ("flags_all_key_vp9", 30, 0),
}


def packets(path: Path) -> list[tuple[int, int, float]]:
    """(position, size, time) in decode order, from ffprobe."""
    command = ["ffprobe", "-v", "quiet", "-select_streams", "v", "-show_packets", "-of", "json", path]
    listed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["packets"]
    return [(int(p["pos"]), int(p["size"]), float(p["pts_time"])) for p in listed]


def spoiled(name: str, frame: int, start: float) -> bytes:
    """The file with one frame's packet zeroed from a fraction of its length on."""
    path = media.get(name).path
    position, size, _ = sorted(packets(path), key=lambda packet: packet[2])[frame]
    data, skip = bytearray(path.read_bytes()), int(size * start)
    data[position + skip : position + size] = bytes(size - skip)
    return bytes(data)
