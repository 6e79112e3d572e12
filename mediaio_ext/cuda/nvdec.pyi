from mediaio_ext.cuda.session import NvdecSession
from mediaio_ext.decode.decoder import Decoder

class NvdecDecoder(Decoder):
    def __init__(self, session: NvdecSession, header: bytes, length_size: int, height: int, width: int) -> None: ...
