import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Bools = NDArray[np.bool_]

def arrange(
    pictures: _Ints, shown: _Bools, is_entry: _Bools, second_fields: _Ints
) -> tuple[_Ints, _Ints, _Ints, _Bools, _Ints, bool]: ...
def can_enter(pictures: _Ints, packets: int) -> _Bools: ...
