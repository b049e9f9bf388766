"""The cells of a table. Numbers stay numbers until the table is laid out."""

from dataclasses import dataclass, field

STAR_LEVELS = (0.1, 0.05, 0.01)
SMALLEST_P = 0.0005  # below it, three decimals would show a zero


@dataclass(frozen=True)
class Estimate:
    """A number with its standard error, or else its interval, beneath it."""

    value: float
    spread: float | tuple[float, float]
    pvalue: float | None = None


@dataclass(frozen=True)
class Marked:
    """A number alone, with stars for its p-value and a mark of its own."""

    value: float
    pvalue: float | None
    mark: str


@dataclass(frozen=True)
class PValue:
    value: float

    def __str__(self) -> str:
        return "<0.001" if self.value < SMALLEST_P else f"{self.value:.3f}"


type Cell = str | int | float | tuple[float, float] | Estimate | Marked | PValue | None


@dataclass(frozen=True)
class Table:
    """The first column holds labels.

    `units` gives some columns, by their place, the name of what they are measured in. Columns with
    the same unit share their scale and their decimals.
    """

    header: list[str]
    rows: list[list[Cell]]
    units: dict[int, str] = field(default_factory=dict)


def interval_head(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}% interval"


def stars_for(pvalue: float | None) -> str:
    return "" if pvalue is None else "*" * sum(pvalue < cut for cut in STAR_LEVELS)
