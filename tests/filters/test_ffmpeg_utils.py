import logging

import numpy as np
import pytest

import mediaio
from mediaio import ffmpeg_utils as utils


def test_each_list_has_its_own_kind():
    assert "wav" in utils.get_demuxers() and "lavfi" not in utils.get_demuxers()
    assert "lavfi" in utils.get_input_devices() and "wav" not in utils.get_input_devices()
    assert "MP4" in utils.get_muxers()["mp4"] and "mp4" not in utils.get_output_devices()
    assert "aac" in utils.get_audio_decoders() and "aac" not in utils.get_video_decoders()
    assert "flac" in utils.get_audio_encoders() and "mp3float" not in utils.get_audio_encoders()
    assert "H.264" in utils.get_video_decoders()["h264"] and "mpeg4" in utils.get_video_encoders()
    assert "md5" in set(utils.get_output_protocols()) - set(utils.get_input_protocols())
    assert "file" in utils.get_input_protocols() and "--" in utils.get_build_config()
    assert utils.get_versions()["libavcodec"] >= (59, 37, 0)


def test_the_log_level_chooses_what_reaches_logging(caplog):
    caplog.set_level(logging.DEBUG, "mediaio.ffmpeg")
    before = utils.get_log_level()
    try:
        for level, heard in ((24, False), (32, True)):
            utils.set_log_level(level)
            mediaio.FilterGraph("showinfo")(np.zeros((2, 2, 3), np.uint8))
            assert utils.get_log_level() == level and ("showinfo" in caplog.text) == heard
    finally:
        utils.set_log_level(before)
    with pytest.raises(TypeError):
        utils.set_log_level("info")
