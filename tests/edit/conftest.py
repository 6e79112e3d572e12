import pytest

from tests.edit.support import CHAPTERS, SUBTITLES, X264, barcoded, sweep


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """3 s of H.264 with B-frames and a keyframe each second, and AAC."""
    return barcoded(tmp_path_factory.mktemp("clip") / "clip.mp4", sweep(), X264, "-c:a aac")


@pytest.fixture(scope="session")
def film(tmp_path_factory):
    """The same in Matroska, with two FLAC tracks, subtitles, chapters, tags and a font."""
    folder = tmp_path_factory.mktemp("film")
    for name, text in (("text.srt", SUBTITLES), ("tags.txt", CHAPTERS), ("font.ttf", "not really")):
        (folder / name).write_text(text)
    return barcoded(
        folder / "film.mkv",
        *(sweep(44100), "-f lavfi -i sine=300:d=3 -i", folder / "text.srt", "-i", folder / "tags.txt"),
        "-map 0 -map 1 -map 2 -map 3 -map_metadata 4 -c:a flac -sample_fmt s16 -c:s srt",
        "-metadata:s:a:0 language=eng -metadata:s:a:1 language=fra -metadata:s:s language=deu",
        *("-attach", folder / "font.ttf", "-metadata:s:t mimetype=font/ttf", X264),
    )
