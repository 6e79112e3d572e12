import pytest

from tests.io.support import ffmpeg

SOUND = "-f lavfi -i aevalsrc=0.5*sin(2*PI*(200+90*t)*t)|0.3*sin(2*PI*330*t):s=16000:d=8"


@pytest.fixture(scope="session")
def movies(tmp_path_factory):
    """A folder with 8 s of video and sound in several containers, and of the sound alone."""
    folder = tmp_path_factory.mktemp("movies")
    video = "-f lavfi -i testsrc2=s=160x120:r=25:d=8"
    codecs = "-c:v libx264 -preset ultrafast -bf 2 -g 25 -sc_threshold 0 -c:a aac -aac_pns 0"
    first = ffmpeg(f"{video} {SOUND} {codecs} -metadata title=Café -movflags +faststart", folder / "a.mp4")
    for name in ("a.mkv", "a.ts"):
        ffmpeg(f"-i {first} -c copy", folder / name)
    for name in ("a.wav", "a.flac", "a.mp3", "a.opus"):
        ffmpeg(SOUND, folder / name)
    return folder
