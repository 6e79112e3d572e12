"""StreamWriter, for programs written for torchaudio.io."""

from __future__ import annotations

import mediaio
from mediaio.integrations._errors import with_runtime_errors


@with_runtime_errors
class StreamWriter(mediaio.StreamWriter):
    """`mediaio.StreamWriter`, which takes tensors as they are. Its errors are also RuntimeErrors, as torchaudio's."""
