from mediaio_ext.demux.bitstream import OrderParser
from mediaio_ext.demux.packets import Packets

def picture_types(parser: OrderParser, batch: Packets) -> bytes: ...
