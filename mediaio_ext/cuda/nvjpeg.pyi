from mediaio_ext.convert.sink import Sink
from mediaio_ext.cuda.driver import Context
from mediaio_ext.decode.decoder import Decoder

class JpegEngines:
    def __init__(self, context: Context, library_path: bytes) -> None: ...

class NvjpegDecoder(Decoder):
    def __init__(self, sink: Sink, engines: JpegEngines) -> None: ...
