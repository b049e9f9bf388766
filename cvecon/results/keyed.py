"""A read-only mapping of results that also has a table of its own."""

from collections.abc import Iterator, Mapping

from cvecon.report.summary import Displayed


class Keyed[Key, Result](Displayed, Mapping[Key, Result]):
    def __init__(self, results: Mapping[Key, Result]) -> None:
        self._results: dict[Key, Result] = dict(results)

    def __getitem__(self, key: Key) -> Result:
        return self._results[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self)})"
