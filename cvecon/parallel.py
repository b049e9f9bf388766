"""Workers and the progress bar."""

import io
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from types import FunctionType, LazyImportType
from typing import Any

import cloudpickle
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from patsy import stateful_transform
lazy from tqdm import tqdm

from cvecon.arrays import Array
from cvecon.errors import check_flag

BATCHES_PER_WORKER = 8
QUIET_SECONDS = 2


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if type(obj).__module__ == "patsy.contrasts":  # plain data, though patsy refuses it
            return object.__new__, (type(obj),), vars(obj)
        if isinstance(obj, LazyImportType):  # a closure may name an import that has not yet run
            return operator.getitem, ([obj.resolve()], 0)
        if isinstance(obj, FunctionType) and hasattr(obj, "__patsy_stateful_transform__"):
            # patsy copies its class's __weakref__ onto the function, which then cannot be loaded.
            return stateful_transform, (obj.__patsy_stateful_transform__,)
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

    def map[Output](
        self, function: Callable[[Any], Output], items: Sequence[Any], label: str
    ) -> Iterator[Output]:
        """Yield `function(item)` in order. The function carries the data, and is sent once."""
        count = effective_n_jobs(self.n_jobs) if len(items) > 1 else 1
        outputs = map(function, items) if count == 1 else self._spread(function, items, count)
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if not items or not (watched if self.progress is None else self.progress):
            yield from outputs
            return
        delay = 0 if self.progress else QUIET_SECONDS
        yield from tqdm(outputs, desc=label, total=len(items), delay=delay, leave=False)

    def _spread[Output](
        self, function: Callable[[Any], Output], items: Sequence[Any], count: int
    ) -> Iterator[Output]:
        # As one array, the data is memory-mapped once by loky and scattered once by Dask.
        payload = np.frombuffer(dumps(function), dtype=np.uint8)
        size = -(-len(items) // (count * BATCHES_PER_WORKER))
        tasks = (
            delayed(_run_batch)(payload, items[start : start + size])
            for start in range(0, len(items), size)
        )
        streams = get_active_backend()[0].supports_return_generator
        for batch in Parallel(self.n_jobs, return_as="generator" if streams else "list")(tasks):
            yield from batch


SERIAL = Workers(n_jobs=1, progress=False)


def _run_batch(payload: Array, items: Sequence[Any]) -> list[Any]:
    function = cloudpickle.loads(payload.data)
    return [function(item) for item in items]
