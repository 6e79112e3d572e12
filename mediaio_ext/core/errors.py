"""What native calls raise. mediaio turns these into its public errors, adding the source and the way out."""


class FFmpegError(Exception):
    """An FFmpeg call failed. `code` is its negative return value."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class DriverError(Exception):
    """A CUDA or NVDEC call failed, or NVIDIA's libraries could not be loaded."""


class StaleIndex(Exception):
    """The packets contradict the container's tables. Scanning them mends that."""
