import numpy as np

import mediaio
from tests.helpers import host


def collect(reader, output=0):
    """An output's frames joined together, and the time of each chunk."""
    chunks = [chunks[output] for chunks in reader.stream() if chunks[output] is not None]
    return np.concatenate([host(chunk) for chunk in chunks]), np.array([chunk.pts for chunk in chunks])


def video_of(source, frames_per_chunk=1, **options):
    reader = mediaio.StreamReader(source)
    basic = not options.keys() & {"filter_desc"}
    (reader.add_basic_video_stream if basic else reader.add_video_stream)(frames_per_chunk, **options)
    return reader


def planes(source, **options):
    """What VideoReader gives."""
    return mediaio.read_video(source, layout="NCHW", **options)
