"""A table in an Excel workbook or a Word document. Their libraries are the `office` extra."""

import math
import os
import re
from typing import Any

lazy import docx
lazy import openpyxl
lazy from docx import oxml, shared
lazy from docx.enum.section import WD_ORIENT
lazy from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT
lazy from docx.enum.text import WD_ALIGN_PARAGRAPH
lazy from openpyxl import styles

from cvecon.report.layout import Grid, Number, Printed, as_text

UPRIGHT, SIDEWAYS = 468, 648  # points of text on a page with margins of an inch
CHARACTER, PADDING = 0.55, 12  # ems of a digit in Times, with some to spare; points around a cell
_CONTROL = re.compile(r"[\x00-\x1f\ufffe\uffff]")  # which XML cannot hold


def to_excel(grid: Grid, caption: str, notes: list[str], file: Any) -> None:
    """Numbers keep all their digits, and an interval takes two cells."""
    book = openpyxl.Workbook()
    sheet, rule = book.active, styles.Side("thin")
    spans = [
        max(1 if isinstance(line[column], str) else len(line[column]) for line in grid.lines)
        for column in range(len(grid.header))
    ]
    _write(sheet.cell(1, 1), caption).font = styles.Font(bold=True)
    lines: list[list[Printed]] = [list(grid.header), *grid.lines]
    for row, line in enumerate(lines, 2):
        start = 1
        for printed, span in zip(line, spans, strict=True):
            parts = [printed] if isinstance(printed, str) else printed
            for offset in range(span):
                cell = _write(
                    sheet.cell(row, start + offset), parts[offset] if offset < len(parts) else ""
                )
                side = (
                    "left"
                    if start == 1
                    else "center"
                    if len(parts) == 1
                    else ("right", "left")[offset]
                )
                cell.alignment = styles.Alignment(side, "bottom", wrap_text=row == 2)
                last = row in (2, len(lines) + 1)
                cell.border = styles.Border(
                    top=rule if row == 2 else None, bottom=rule if last else None
                )
            if len(parts) < span:
                sheet.merge_cells(None, row, start, row, start + span - 1)
            start += span
    for column in range(1, sum(spans) + 1):
        width = max(len(line[0]) for line in grid.text) + 2 if column == 1 else 0
        sheet.column_dimensions[openpyxl.utils.get_column_letter(column)].width = min(
            max(width, 14), 60
        )
    for row, note in enumerate(notes, len(lines) + 3):
        _write(sheet.cell(row, 1), note)
    book.save(file)


def _write(cell: Any, content: str | Number) -> Any:
    if isinstance(content, Number) and math.isfinite(content.value):
        before, after = (f'"{each}"' if each else "" for each in (content.before, content.after))
        cell.value, cell.number_format = content.value, before + content.pattern + after
        if before:  # the minus sign goes inside the bracket
            cell.number_format += f";{before}-{content.pattern}{after}"
    elif content:
        cell.value = _CONTROL.sub(" ", str(content))
        # Otherwise a name such as =1+1 is a formula, either now or once someone edits the cell.
        cell.data_type, cell.quotePrefix = "s", True
    return cell


def to_docx(grid: Grid, caption: str, notes: list[str], file: Any) -> None:
    document = docx.Document()
    document.styles["Normal"].font.name = "Times New Roman"
    document.add_paragraph().add_run(_CONTROL.sub(" ", caption)).bold = True
    table = document.add_table(len(grid.lines) + 1, len(grid.header))
    lines = [grid.header, *([as_text(cell) for cell in line] for line in grid.lines)]
    page = document.sections[0]
    page.left_margin = page.right_margin = shared.Inches(1)
    size, widths = _column_widths(lines, UPRIGHT)
    if sum(widths) > UPRIGHT:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
        size, widths = _column_widths(lines, SIDEWAYS)
    for column, width in zip(table.columns, widths, strict=True):
        column.width = shared.Pt(width)
    for index, (row, line) in enumerate(zip(table.rows, lines, strict=True)):
        for place, (cell, text) in enumerate(zip(row.cells, line, strict=True)):
            paragraph, cell.width = cell.paragraphs[0], shared.Pt(widths[place])
            paragraph.add_run(_CONTROL.sub(" ", text)).font.size = shared.Pt(size)
            paragraph.paragraph_format.space_after = shared.Pt(1)
            cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.BOTTOM
            paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if place else WD_ALIGN_PARAGRAPH.LEFT
            _rule(
                cell,
                ["top", "bottom"] if index == 0 else ["bottom"] if index == len(grid.lines) else [],
            )
    if notes:
        document.add_paragraph().add_run(
            _CONTROL.sub(" ", f"Notes. {' '.join(notes)}")
        ).font.size = shared.Pt(9)
    document.save(os.fspath(file) if isinstance(file, os.PathLike) else file)


def _column_widths(lines: list[list[str]], room: int) -> tuple[int, list[int]]:
    """The largest type at which no number breaks, and the widths. All are in points."""
    labels, *lengths = (
        max(4, *map(len, head.replace("-", "- ").split()), *map(len, column))
        for head, *column in zip(*lines, strict=True)
    )
    for size in (10, 9, 8):
        widths = [math.ceil(CHARACTER * size * length) + PADDING for length in lengths]
        wanted = math.ceil(CHARACTER * size * labels) + PADDING
        first = max(min(wanted, room - sum(widths)), min(wanted, 80))  # long labels wrap
        if first + sum(widths) <= room:
            break
    return size, [first, *widths]


def _rule(cell: Any, edges: list[str]) -> None:
    """python-docx has no interface for a cell's borders."""
    if edges:
        lines = "".join(f'<w:{edge} w:val="single" w:sz="6"/>' for edge in edges)
        borders = f"<w:tcBorders {oxml.ns.nsdecls('w')}>{lines}</w:tcBorders>"
        cell._tc.get_or_add_tcPr().append(oxml.parse_xml(borders))
