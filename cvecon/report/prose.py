"""How a paper words what a terminal summary lists."""

import re
from typing import Self

_ADVICE = re.compile(
    r"(?<=[.] )(Use|Try|Pass|Check|See|On this sample, loss|For fixed effects, see)\b.*"
)


class Fact(str):
    """A value in a summary's heading, with the sentence that says it in a paper's notes."""

    sentence: str

    def __new__(cls, value: str, sentence: str = "") -> Self:
        fact = super().__new__(cls, value)
        fact.sentence = sentence
        return fact


def readable(code: str) -> str:
    """A formula or a term without Python's wrappers: log(wage) for np.log(wage)."""
    code = re.sub(r"""\bQ\((['"])(.*?)\1\)""", r"\2", re.sub(r"\b(np|numpy|math)\.", "", code))
    code = re.sub(r"\b[CI]\(([\w.]+(?: ?\*\* ?\d+)?)\)", r"\1", code)
    return re.sub(r" ?\*\* ?(?=\d)", "^", re.sub(r"\bI\(", "(", code))


def for_paper(facts: list[tuple[str, str]], notes: list[str]) -> list[str]:
    """Each thing once, and without the advice that is meant for the author."""
    setting = [getattr(value, "sentence", f"{name}: {value}.") for name, value in facts]
    findings = [readable(_ADVICE.sub("", note)).strip() for note in notes]
    return list(dict.fromkeys(filter(None, setting + findings)))
