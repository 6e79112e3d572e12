from mediaio_ext.convert.planes import PlaneLayout
from mediaio_ext.cuda.cuda_sink import CudaSink

class CudaPlaneSink(CudaSink):
    layout: PlaneLayout
