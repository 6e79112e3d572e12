"""A loader beside a training loop that is bound by kernel launches, and so feels every hold on the GIL."""

import time
from collections.abc import Iterable, Iterator
from statistics import median
from typing import Any

from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError

_STEPS_ALONE = 3  # before the loader runs, and as many after


def time_training_loop(adapter: Adapter, job: Job) -> tuple[float, float]:
    """The seconds from the first batch's arrival to the last step's end, and those of as many steps with no loader."""
    import torch

    weights = torch.zeros(256, device=job.device)

    def step() -> tuple[float, float]:
        start = time.perf_counter()
        for _ in range(job.workload.kernels):
            weights.add_(1)
        weights[0].item()  # waits for the kernels, as logging a loss does
        return start, time.perf_counter()

    def train(batches: Iterable[Any]) -> Iterator[Any]:
        for batch in batches:
            fed.append(step())
            yield batch

    fed: list[tuple[float, float]] = []
    alone = [step() for _ in range(_STEPS_ALONE)]
    if (batches := adapter.load(job)) is None:
        raise UnsupportedError("no loader")
    job.consume_batches(train(batches))
    alone += [step() for _ in range(_STEPS_ALONE)]
    return fed[-1][1] - fed[0][0], len(fed) * median(end - start for start, end in alone)
