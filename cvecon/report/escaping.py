"""Keeps users' text as text in LaTeX, HTML and Markdown."""

import html
import re
import unicodedata
from functools import partial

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
    **dict.fromkeys("\r\t", " "),
}
# pdflatex reads none of these as they are.
_MATHEMATICS = """
    ≤leq ≥geq ≠neq ≈approx ≡equiv ∼sim ≃simeq ∝propto ≪ll ≫gg ±pm ∓mp ×times ÷div ·cdot ⋅cdot √surd
    ∞infty ∑Sigma ∏Pi ∫int ∂partial ∆Delta ∇nabla ∈in ∉notin ⊂subset ⊆subseteq ∩cap ∪cup ∅emptyset
    ∀forall ∃exists ¬neg ∧wedge ∨vee ⊥perp ⊗otimes ⊕oplus →to ←gets ↔leftrightarrow ⇒Rightarrow
    ⇔Leftrightarrow ↑uparrow ↓downarrow †dagger ‡ddagger •bullet ∗ast ★star ✓surd µmu ℓell ϵepsilon
    ϕphi ςvarsigma
"""  # noqa: RUF001
_LATEX |= {word[0]: f"$\\{word[1:]}$" for word in _MATHEMATICS.split()}
_LATEX |= {
    "\N{MINUS SIGN}": "$-$",
    "°": r"$^\circ$",
    "\N{PRIME}": "$'$",
    "«": r"$\ll$",
    "»": r"$\gg$",
}
# Currencies that the standard fonts have no sign for go by their ISO codes.
_CODES = (
    "₹INR ₽RUB ₺TRY ₪ILS ₴UAH ₸KZT ₱PHP ₫VND ₩KRW ₦NGN ₵GHS ₡CRC ₲PYG ₭LAK ₮MNT ₼AZN ₾GEL ฿THB ₿BTC"
)
_LATEX |= {word[0]: word[1:] for word in _CODES.split()}
_SCRIPTS = {"^": "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿⁱ", "_": "₀₁₂₃₄₅₆₇₈₉₊₋ₜᵢⱼₖₙ"}
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0305": "bar", "\u0307": "dot"}
_MARKDOWN = {
    **{character: "\\" + character for character in "\\`*_|"},
    # Not every reader takes a backslash before these, and some read \[ as mathematics.
    **{character: f"&#{ord(character)};" for character in "&<>[]$~^@"},
    **dict.fromkeys("\n\r", " "),
}
_CAPITALS_WITH_COMMANDS = "GAMMA DELTA THETA LAMDA XI PI SIGMA UPSILON PHI PSI OMEGA"


def latex(text: str) -> str:
    letters = re.findall(f".[{''.join(_ACCENTS)}]?", unicodedata.normalize("NFC", text), re.DOTALL)
    escaped = "".join(map(_letter, letters))
    for sign, characters in _SCRIPTS.items():
        escaped = re.sub(f"[{characters}]+", partial(_script, sign), escaped)
    return re.sub("-(?=-)", "-{}", escaped)


def markdown(text: str) -> str:
    return "".join(_MARKDOWN.get(character, character) for character in text)


def _letter(letter: str) -> str:
    """One character, with any accent that Unicode has no single character for, as in a mean."""
    code = _LATEX.get(letter[0]) or _greek(letter[0])
    if len(letter) == 1 or not letter[0].isalpha():
        return code
    return f"$\\{_ACCENTS[letter[1]]}{{{code.strip('$')}}}$"


def _script(sign: str, found: re.Match[str]) -> str:
    plain = unicodedata.normalize("NFKC", found[0]).replace("\N{MINUS SIGN}", "-")
    return f"${sign}{{{plain}}}$"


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
