"""A table for booktabs, which fits the text width of a 12 point article."""

import math
import re
import textwrap

from cvecon.report import escaping
from cvecon.report.layout import Grid, Printed, as_text
from cvecon.report.text import wrapped

TEXT_WIDTH = 385  # points, a little under the 390 of a 12 point article
TEXT_LINES = 35  # in small type on its page, below a caption
HEAD_LINES = 4
GAP = 8  # points between two columns
# The length of an em in each size. Small type is cut wider, so it is a little over the size.
SIZES = {r"\small": 11.0, r"\footnotesize": 10.0, r"\scriptsize": 8.5}
NARROWEST_LABELS = 6  # ems
LONGEST_WORD = 24  # characters in a note, past which a word may break

# Widths in ems of Computer Modern, rounded up. Any other sign counts as one em.
_EMS = {
    character: width
    for characters, width in {
        "iljf.,:;'![]| ": 0.31,
        "rstI()-": 0.40,
        '0123456789abcdeghknopquvxyzJS$*/?{}_^\N{DAGGER}\\"`': 0.53,
        "wABCDEFGHKLNOPQRTUVXYZ+=<>&": 0.79,
        "m%#": 0.84,
    }.items()
    for character in characters
}


def as_latex(grid: Grid, caption: str, label: str | None, notes: list[str]) -> str:
    heads = [
        wrapped(head, max(9, *(len(row[column]) for row in grid.text)) if column else 30)
        for column, head in enumerate(grid.header)
    ]
    widths = [
        max(*map(_ems, head), *(_cell_ems(line[column]) for line in grid.lines))
        for column, head in enumerate(heads)
    ]
    size, panels, room = _arrangement(widths)
    pages = _pages(grid.lines, room, (TEXT_LINES - len(" ".join(notes)) // 80) // len(panels))
    lines, wrap_at = [], None if room >= widths[0] else room
    for number, page in enumerate(pages):
        title = _breakable(caption + " (continued)" * bool(number), LONGEST_WORD)
        lines += [r"\end{table}"] if number else []
        lines += [r"\begin{table}[htbp]", r"\centering"]
        lines.append(r"\addtocounter{table}{-1}" * bool(number) + rf"\caption{{{title}}}")
        if label is not None and not number:
            lines.append(rf"\label{{{escaping.latex_label(label)}}}")
        lines.append(rf"\smallskip{size}\setlength{{\tabcolsep}}{{{GAP // 2}pt}}")
        for columns in panels:
            lines += [
                *_tabular(Grid(grid.header, page), heads, columns, wrap_at),
                r"\par\smallskip",
            ]
    if notes:
        lines.append(
            r"\begin{minipage}{0.95\linewidth}"
            + (size if size == r"\scriptsize" else r"\footnotesize")
            + r"\sloppy"
        )
        lines += [r"\emph{Notes.} " + _breakable(" ".join(notes), LONGEST_WORD), r"\end{minipage}"]
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _pages(lines: list[list[Printed]], room: float, height: int) -> list[list[list[Printed]]]:
    """A float cannot break, so a long table goes on in further ones. `height` is in lines."""
    pages: list[list[list[Printed]]] = [[]]
    used = HEAD_LINES
    for line in lines:
        own = max(math.ceil(_ems(as_text(line[0])) / room), 1)
        if line[0] and used + own >= height and len(pages[-1]) > 1:  # never above a standard error
            pages.append([])
            used = HEAD_LINES
        pages[-1].append(line)
        used += own
    return pages


def _arrangement(widths: list[float]) -> tuple[str, list[range], float]:
    """The largest size that fits, the columns of each panel, and the ems left for the labels.

    Labels wrap before the type gets small. Columns that still do not fit go on in a second panel.
    """
    count = len(widths) - 1
    for parts in range(1, count + 1):
        step = -(-count // parts)
        panels = [range(start, min(start + step, count + 1)) for start in range(1, count + 1, step)]
        for size, em in SIZES.items():
            used = max(sum(widths[column] + GAP / em for column in panel) for panel in panels)
            room = TEXT_WIDTH / em - used
            wanted = NARROWEST_LABELS if size == r"\scriptsize" else max(widths[0] / 3, 9)
            if room >= min(widths[0], wanted):
                return size, panels, room
    return size, panels, NARROWEST_LABELS


def _tabular(grid: Grid, heads: list[list[str]], columns: range, room: float | None) -> list[str]:
    """`room` is the width in ems at which the labels wrap, if they must."""

    def label(text: str) -> str:
        if room is None or _ems(text) <= room:
            return escaping.latex(text)
        # A broken word fits even if all of its letters are wide.
        words = (
            _breakable(word, int(room) if _ems(word) > room else len(word)) for word in text.split()
        )
        # Its last line stands beside the estimate, so that the standard error stays just beneath.
        return rf"\parbox[b]{{{room - 0.2:.1f}em}}{{\raggedright\strut {' '.join(words)}}}"

    def head(lines: list[str]) -> str:
        text = r"\\".join(rf"\strut {escaping.latex(line)}" for line in lines)
        return (
            escaping.latex(lines[0])
            if len(lines) == 1
            else rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{text}\end{{tabular}}"
        )

    rows = [[label(grid.header[0]), *(head(heads[column]) for column in columns)]]
    rows += [
        [label(as_text(line[0])), *(_cell(line[column]) for column in columns)]
        for line in grid.lines
    ]
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{@{{}}l{'c' * len(columns)}@{{}}}}"
    return [opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]


def _breakable(text: str, longest: int) -> str:
    def word(letters: str) -> str:
        terms = re.split(r"(?<=[+~:|])", letters)  # a formula breaks best between its terms
        pieces = (piece for term in terms for piece in textwrap.wrap(term, max(longest // 2, 2)))
        return r"\allowbreak{}".join(map(escaping.latex, pieces))

    return " ".join(
        word(each) if len(each) > longest else escaping.latex(each) for each in text.split()
    )


def _cell(cell: Printed) -> str:
    if isinstance(cell, str):
        return escaping.latex(cell)
    text = re.sub(r"e([-+]\d+)", lambda power: rf"{{\times}}10^{{{int(power[1])}}}", as_text(cell))
    text = re.sub("[*\N{DAGGER}]+", r"{}^{\g<0>}" if "^" in text else r"^{\g<0>}", text)
    text = re.sub(r"(?<=\d),(?=\d)", "{,}", text).replace("<", "{<}")
    return "$" + text.replace("inf", r"\infty").replace("\N{DAGGER}", r"\dagger") + "$"


def _ems(text: str) -> float:
    return sum(_EMS.get(character, 1.05) for character in text)


def _cell_ems(cell: Printed) -> float:
    """In mathematics a minus is as wide as a plus, and an exponent has a times sign and a ten."""
    if isinstance(cell, str):
        return _ems(cell)
    return _ems(as_text(cell).replace("-", "+").replace("e+", "+00"))
