"""What the reading tests share."""

import io
import multiprocessing
import sysconfig
import warnings

import numpy as np

import mediaio
from tests import media

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def host(array):
    return array.get() if hasattr(array, "get") else array


def barcodes(frames):
    frames = frames.data if isinstance(frames, mediaio.Frames) else frames
    return [media.read_barcode(frame) for frame in host(frames)]


def open_case(name, **options):
    options = {"tone_map": False} | options  # The truth is a plain decode, of HDR too.
    with warnings.catch_warnings():
        if name.startswith("truncated"):
            warnings.simplefilter("ignore", mediaio.MediaWarning)
        return mediaio.VideoReader(media.get(name).path, **options)


def in_order(video):
    return np.stack([host(frame) for frame in video])


def in_child(function):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(False)
    child = context.Process(target=lambda: sender.send(function()))
    child.start()
    sender.close()
    try:
        assert receiver.poll(30), "the child hung or failed"
        return receiver.recv()
    finally:
        child.kill()


class Pipe:
    """An object that can only read, and gives less than it is asked for."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, size):
        return self._file.read(min(size, 1000))
