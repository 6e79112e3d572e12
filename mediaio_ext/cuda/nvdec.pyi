from mediaio_ext.convert.sink import Sink
from mediaio_ext.cuda.driver import Context
from mediaio_ext.decode.decoder import Decoder, Setup

class NvdecSetup(Setup):
    def __init__(
        self,
        kind: tuple[str, str, int],
        header: bytes,
        length_size: int,
        height: int,
        width: int,
        room: tuple[int, int],
    ) -> None: ...

class NvdecDecoder(Decoder):
    def __init__(self, sink: Sink | None, context: Context) -> None: ...
