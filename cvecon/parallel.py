"""Workers and the progress bar."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from cvecon.arrays import Array
from cvecon.errors import check_flag

Output = TypeVar("Output")

BATCHES_PER_WORKER = 8
QUIET_SECONDS = 2


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if type(obj).__module__ == "patsy.contrasts":  # plain data, though patsy refuses it
            return object.__new__, (type(obj),), vars(obj)
        return super().reducer_override(obj)


def dumps(value: Any) -> bytes:
    """Pickle a value along with any local functions that its formula or loss uses."""
    stream = io.BytesIO()
    _Pickler(stream).dump(value)
    return stream.getvalue()


@dataclass(frozen=True)
class Workers:
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or not self.n_jobs):
            raise ValueError(f"n_jobs must be a positive integer or -1, not {self.n_jobs!r}.")
        if self.progress is not None:
            check_flag("progress", self.progress)

    def map(
        self, function: Callable[[Any], Output], items: Sequence[Any], label: str
    ) -> Iterator[Output]:
        """Yield `function(item)` in order. The function carries the data, and is sent once."""
        count = effective_n_jobs(self.n_jobs) if len(items) > 1 else 1
        outputs = map(function, items) if count == 1 else self._spread(function, items, count)
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if not items or not (watched if self.progress is None else self.progress):
            yield from outputs
            return
        from tqdm import tqdm

        delay = 0 if self.progress else QUIET_SECONDS
        yield from tqdm(outputs, desc=label, total=len(items), delay=delay, leave=False)

    def _spread(
        self, function: Callable[[Any], Output], items: Sequence[Any], count: int
    ) -> Iterator[Output]:
        # As one array, the data is memory-mapped once by loky and scattered once by Dask.
        payload = np.frombuffer(dumps(function), dtype=np.uint8)
        size = -(-len(items) // (count * BATCHES_PER_WORKER))
        tasks = (
            delayed(_run_batch)(payload, items[start : start + size])
            for start in range(0, len(items), size)
        )
        for batch in Parallel(n_jobs=self.n_jobs, return_as="generator")(tasks):
            yield from batch


SERIAL = Workers(n_jobs=1, progress=False)


def _run_batch(payload: Array, items: Sequence[Any]) -> list[Any]:
    function = cloudpickle.loads(payload.data)
    return [function(item) for item in items]
