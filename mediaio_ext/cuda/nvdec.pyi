from mediaio_ext.cuda.session import Session
from mediaio_ext.decode.decoder import Decoder

class NvdecDecoder(Decoder):
    def __init__(self, session: Session, header: bytes, length_size: int, height: int, width: int) -> None: ...
