"""`decord.logging`. Its levels are FFmpeg's."""

from mediaio import ffmpeg_utils

QUIET, PANIC, FATAL, ERROR, WARNING, INFO, VERBOSE, DEBUG, TRACE = range(-8, 57, 8)
CRITICAL = FATAL


def set_level(lvl: int = ERROR) -> None:
    """As `mediaio.ffmpeg_utils.set_log_level`."""
    ffmpeg_utils.set_log_level(lvl)
