"""Times written as text or as packed digits."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array

FIRST_YEAR, LAST_YEAR = 1600, 2200

_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d{1,2}([-/.]\d{1,2}([ T].*)?)?")
_PERIOD = re.compile(r"(?P<year>\d{4})(?:[-: ]?(?P<unit>[QMW])|:)(?P<part>\d{1,2})", re.IGNORECASE)
_QUARTER_FIRST = re.compile(r"Q([1-4])[-/ ]?(\d{4})", re.IGNORECASE)
_YEAR_LAST = re.compile(r"\d{1,2}[-/.](\d{1,2}[-/.]\d{2}|\d{4})(\d{2})?([ T].*)?")
_MONTH_NAME = re.compile(
    r"[\d\W]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\d\W]*\d", re.IGNORECASE
)
_NAMED_MONTH_FORMATS = [
    layout.replace("m", month)
    for month in "bB"
    for layout in ("%m %Y", "%Y %m", "%d %m %Y", "%m %d %Y")
]


def looks_like_date(label: Any) -> bool:
    patterns = (_YEAR_FIRST, _PERIOD, _QUARTER_FIRST, _YEAR_LAST)
    if not isinstance(label, str):
        return False
    return any(each.fullmatch(label.strip()) for each in patterns) or bool(_MONTH_NAME.match(label))


def parse_times(labels: pd.Index, name: str) -> pd.Index:
    """Distinct labels as numbers, dates or periods."""
    labels = pd.Index(labels.tolist()) if labels.dtype == object else labels
    if labels.inferred_type in ("date", "datetime"):
        return pd.DatetimeIndex(pd.to_datetime(labels))
    if labels.dtype.kind in "fiuMm" or isinstance(labels, pd.PeriodIndex):
        return labels
    text = [_QUARTER_FIRST.sub(r"\2Q\1", str(label).strip()) for label in labels]
    if all(re.fullmatch(r"-?\d+", label) for label in text):
        return pd.Index([int(label) for label in text])
    if all(re.fullmatch(r"\d{4}[-/.:][1-4]", label) for label in text):
        text = [f"{label[:4]}Q{label[-1]}" for label in text]
    if (periods := _periods(text)) is not None:
        return periods
    unclear = [label for label in text if not _YEAR_FIRST.fullmatch(label)]
    if not unclear:
        zoned = any(re.search(r":\d\d.*(Z|[-+]\d\d:?\d\d)$", label) for label in text)
        return pd.DatetimeIndex(pd.to_datetime(text, format="ISO8601", utc=zoned))
    words = [" ".join(re.findall(r"\d+|[^\W\d]+", label)) for label in text]
    for layout in _NAMED_MONTH_FORMATS:
        with suppress(ValueError):
            return pd.DatetimeIndex(pd.to_datetime(words, format=layout))
    raise ValueError(
        f"The time column {name!r} holds {unclear[0]!r}, which is ambiguous or not a date. Convert "
        "it, as with pd.to_datetime(column, format='%d/%m/%Y'), or use ISO text such as 2001-03-31."
    )


def _periods(text: list[str]) -> pd.Index | None:
    """Text such as 1959Q1, 1959m1, 1959-W01 or 1959:01."""
    found = [match for label in text if (match := _PERIOD.fullmatch(label))]
    units = {(match["unit"] or "").upper() for match in found}
    if len(found) < len(text) or len(units) > 1:
        return None
    year, part = (np.array([int(match[name]) for match in found]) for name in ("year", "part"))
    unit = units.pop() or ("Q" if part.max() <= 4 else "M" if part.max() <= 12 else "W")
    if unit == "W":
        return pd.Index(100 * year + part)
    joint = "Q" if unit == "Q" else "-"
    return pd.PeriodIndex([f"{y}{joint}{p}" for y, p in zip(year, part, strict=True)], freq=unit)


def refuse_short_dates(values: Array) -> None:
    """Dates packed as 700131 would pass for a counter with a gap after each month."""
    if values[0] < 101 or values[-1] > 991231 or np.diff(values).max() < 70:
        return
    text = np.strings.zfill(values.astype(str), 6)
    if not pd.to_datetime(text, format="%y%m%d", errors="coerce").hasnans:
        raise ValueError(
            f"Times such as {values[0]} look like dates with years of two digits. Convert them "
            "with pd.to_datetime(column.astype(str).str.zfill(6), format='%y%m%d')."
        )


def last_moment(date: Any) -> pd.Timestamp:
    """The end of a year, quarter or month that is named as a whole."""
    if isinstance(date, int | np.integer):
        date = str(date)
    return pd.Period(date).end_time if isinstance(date, str | pd.Period) else pd.Timestamp(date)


def last_period(date: Any, periods: pd.PeriodIndex) -> pd.Period:
    """The period in which a date ends. Quarters and years are counted as `periods` count them."""
    unit, _, year_end = periods.freqstr.partition("-")
    text = str(date).strip() if isinstance(date, str | int | np.integer) else ""
    if named := _PERIOD.fullmatch(text):
        quarter = (named["unit"] or unit).upper() == "Q"
        date = text = f"{named['year']}{'Q' if quarter else '-'}{named['part']}"
    if unit in ("Q", "Y") and re.fullmatch(r"\d{4}(Q\d+)?", text):
        date = pd.Period(text, f"{'Q' if 'Q' in text else 'Y'}-{year_end}")
    return pd.Period(last_moment(date), periods.freq)
