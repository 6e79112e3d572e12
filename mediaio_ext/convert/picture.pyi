from typing import Literal

def layout(pixel_format: str) -> tuple[Literal["yuv", "rgb", "gray"], int, int, int, bool]: ...

class FrameView: ...

class RawPicture:
    def __init__(
        self,
        pixel_format: str,
        height: int,
        width: int,
        address: int,
        size: int,
        *,
        matrix: int = 2,
        full_range: bool | None = None,
        transfer: int = 2,
        primaries: int = 2,
        bottom_up: bool = False,
        on_device: bool = False,
    ) -> None: ...
