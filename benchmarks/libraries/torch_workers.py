"""torch's DataLoader, as a pool of worker processes that serves every repeat."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch


class _Calls:
    """A dataset whose keys say what to read."""

    def __getitem__(self, key: tuple[Callable[..., Any], tuple[Any, ...]]) -> Any:
        function, arguments = key
        return function(*arguments)


class WorkerPool:
    """Persistent DataLoader workers. `options` are the DataLoader's."""

    def __init__(self, count: int, start_method: str, **options: Any) -> None:
        self.count = count
        self._loader = torch.utils.data.DataLoader(
            _Calls(),
            batch_size=None,
            sampler=[],
            num_workers=count,
            persistent_workers=True,
            in_order=False,
            multiprocessing_context=start_method,
            **options,
        )

    def starmap(self, function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """The results of the calls, in the order in which they finish."""
        self._loader.sampler[:] = [(function, each) for each in arguments]
        results: Iterator[Any] = iter(self._loader)
        return results


def batched(items: Iterator[Any], size: int | None) -> Iterator[list[Any]]:
    """Lists of so many items."""
    return iter(lambda: list(itertools.islice(items, size)), [])
