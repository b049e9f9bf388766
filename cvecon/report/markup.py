"""A table as HTML or Markdown."""

from cvecon.report import escaping
from cvecon.report.layout import Grid, Printed, as_text


def as_html(grid: Grid, caption: str, facts: list[tuple[str, str]], notes: list[str]) -> str:
    text = escaping.html_text

    def row(cells: list[str], tag: str = "td") -> str:
        rest = "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in cells[1:])
        return f"<tr><th>{text(cells[0])}</th>{rest}</tr>"

    opening = '<table class="simpletable">'
    lines = [opening, f"<caption>{text(caption)}</caption>"]
    lines += [*(row([f"{name}:", value]) for name, value in facts), "</table>"]
    lines += [opening, row(grid.header, "th"), *map(row, grid.text), "</table>"]
    return "\n".join([*lines, *(f"<p>{text(note)}</p>" for note in notes)])


def as_markdown(grid: Grid, caption: str, notes: list[str]) -> str:
    def cell(printed: Printed) -> str:
        if isinstance(printed, str):
            return escaping.markdown(printed)
        return as_text(printed).replace("*", r"\*")

    rows = [list(map(cell, grid.header)), [":--", *["--:"] * (len(grid.header) - 1)]]
    rows += [list(map(cell, line)) for line in grid.lines]
    parts = [f"**{escaping.markdown(caption.strip())}**"] if caption.strip() else []
    parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    parts += [f"*Notes.* {escaping.markdown(' '.join(notes))}"] if notes else []
    return "\n\n".join(parts) + "\n"
