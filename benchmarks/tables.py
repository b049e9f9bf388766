"""Prints a benchmark's table, and can put it in its place in the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown(rows):
    """Rows are dicts. A key that a row lacks gives an empty cell."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    lines = [header, ["---"] * len(header), *([row.get(key, "") for key in header] for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(name, rows, write):
    """With `write`, replace what stands between the docs' two `<!-- name -->` comments."""
    table = markdown(rows)
    print(f"\n{name}\n\n{table}", flush=True)
    if not write:
        return
    marker = f"<!-- {name} -->"
    pattern = re.compile(f"{re.escape(marker)}.*{re.escape(marker)}", re.DOTALL)
    pages = [
        page
        for page in (DOCS.parent / "README.md", *DOCS.glob("*.md"))
        if marker in page.read_text("utf-8")
    ]
    assert pages, f"No page has {marker}."
    for page in pages:
        text = pattern.sub(lambda _: f"{marker}\n\n{table}\n\n{marker}", page.read_text("utf-8"))
        page.write_text(text, "utf-8")
