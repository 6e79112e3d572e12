from mediaio_ext.decoder import Decoder
from mediaio_ext.session import Session

class NvdecDecoder(Decoder):
    def __init__(self, session: Session, header: bytes, length_size: int, height: int, width: int) -> None: ...
