"""Keeps users' text as text in LaTeX and HTML."""

import html
import unicodedata

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"$\sim$",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # After a line break, LaTeX would read these as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
    "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
    "\N{DAGGER}": r"$\dagger$",
    "\N{MINUS SIGN}": "$-$",
}
_CAPITALS_WITH_COMMANDS = "GAMMA DELTA THETA LAMDA XI PI SIGMA UPSILON PHI PSI OMEGA"


def latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character) or _greek(character) for character in text)
    return escaped.replace("--", "-{}-")


def _greek(character: str) -> str:
    """pdflatex cannot read Greek letters, which economists put in names."""
    words = [] if character.isascii() else unicodedata.name(character, "").split()
    if len(words) != 4 or words[0] != "GREEK" or words[2] != "LETTER":
        return character
    command = words[3].replace("LAMDA", "LAMBDA").lower()
    if words[1] == "SMALL":
        return "$o$" if command == "omicron" else f"$\\{command}$"
    if words[3] in _CAPITALS_WITH_COMMANDS.split():
        return f"$\\{command.capitalize()}$"
    return {"eta": "H", "rho": "P", "chi": "X"}.get(command, command[0].upper())


def latex_label(label: str) -> str:
    if any(character in label for character in "\\{}%#~\n"):
        raise ValueError(f"A LaTeX label cannot hold \\ {{ }} % # or ~, but it is {label!r}.")
    return label


def html_text(text: str) -> str:
    # Notebooks would typeset what stands between two dollar signs in one element.
    return html.escape(text).replace("$", "<span>$</span>")
