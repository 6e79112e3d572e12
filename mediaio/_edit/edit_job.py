"""Carries out an edit, from opened sources to finished files."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from mediaio._edit.edit_output import EditOutput, Transcoded
from mediaio._edit.pieces import Input, Piece
from mediaio._edit.progress import Progress, ProgressMeter, reporter
from mediaio._edit.source_pass import SourcePass
from mediaio._edit.stages import StagePipeline


def run_edit(outputs: Sequence[EditOutput], progress: bool | Callable[[Progress], object]) -> list[Transcoded]:
    """Outputs that are each one piece of the same input share one pass over it."""
    with contextlib.ExitStack() as stack:
        for piece in (piece for output in outputs for piece in output.beside):
            stack.callback(piece.input.close)
        report = stack.enter_context(reporter(progress, outputs[0].file.name))
        return EditJob(outputs).run(report)


def _interrupt(inputs: Iterable[Input]) -> None:
    for input in inputs:
        input.interrupt()


class EditJob:
    def __init__(self, outputs: Sequence[EditOutput]) -> None:
        self._outputs = outputs
        inputs = {piece.input for output in outputs for piece in (*output.pieces, *output.beside)}
        self._pipeline = StagePipeline(partial(_interrupt, inputs))
        shared: dict[Input, list[tuple[Piece, EditOutput]]] = {}
        for output in outputs:
            if not output.is_join:
                shared.setdefault(output.pieces[0].input, []).append((output.pieces[0], output))
        joined = [[(piece, output)] for output in outputs if output.is_join for piece in output.pieces]
        self._passes = [SourcePass(parts, self._pipeline) for parts in (*shared.values(), *joined)]
        # Several sizes of one span count once.
        spans = [(one.pieces[0].input, one.pieces[0].request.start, one.pieces[0].request.stop) for one in outputs]
        counts = Counter(spans)
        self._weights = [1 / counts[span] for span in spans]

    def run(self, report: Callable[[Progress], object] | None) -> list[Transcoded]:
        duration = self._weighted(lambda output: sum(piece.length for piece in output.pieces))
        meter = report and ProgressMeter(report, duration if 0 < duration < math.inf else None)
        try:
            self._passes[0].start()
            self._pipeline.run(self._read, lambda: meter.update(*self._progress()) if meter else None)
        except BaseException as error:
            self._abandon(error)
            raise
        if meter is not None:
            meter.update(*self._progress(), final=True)
        return [output.result for output in self._outputs if output.result is not None]

    def _read(self) -> None:
        for current, following in zip(self._passes, [*self._passes[1:], None], strict=True):
            current.keep_up(math.inf)
            if following is not None and following.input is not current.input:
                current.input.rest()

    def _abandon(self, error: BaseException) -> None:
        idle = not self._pipeline.is_running
        with contextlib.ExitStack() as stack:
            for output in self._outputs:
                stack.callback(output.abandon, error, idle=idle)
            for one in self._passes if idle else ():
                one.close()

    def _weighted(self, measure: Callable[[EditOutput], float]) -> float:
        return sum(weight * measure(output) for weight, output in zip(self._weights, self._outputs, strict=True))

    def _progress(self) -> tuple[float, int]:
        return self._weighted(lambda output: output.elapsed), sum(output.frames for output in self._outputs)
