"""Turns arithmetic in words into an expression. Unknown words stay, for the calculator to refuse."""

import re
from collections.abc import Callable

from agents.simple import catalogue
from agents.simple.currency import CURRENCY
from agents.simple.language import Unclear
from agents.simple.numbers import NUMBER, read_number

STANDARD_VAT = "21"
VAT = re.compile(
    rf"(?P<how>\b(?:con|mas|with|plus|including|sin|without|excluding|before) (?:el |the )?|\+ ?)?"
    rf"(?:(?P<before>{NUMBER}) ?% (?:de |of )?)?\b(?:iva|vat)\b"
    rf"(?: (?:del|al|de|at|of) (?P<after>{NUMBER}) ?%)?(?P<included> incluido| included)?"
)
# Stands for the figure that the step before found.
_EARLIER = "§"
_N = r"(?<![\d.])(\d++(?:\.\d++)?+)"
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\b(?:por favor|please|gracias|thanks)\b|[¿¡?\"]", " "),
        (rf"(?:\b(?:en|in|a|to) )?(?:{CURRENCY.pattern})", " "),
        (catalogue.MENTION.pattern, _EARLIER),
        (r"\b(?:resultado|result|precio|price|total|eso|it|that)\b", _EARLIER),
        (rf"\b(?:raiz(?: cuadrada)? de|square root of) {_N}", r"(\1 ** 0.5)"),
        (r"\b(?:al cuadrado|squared)\b|²", " ** 2"),
        (r"\b(?:al cubo|cubed)\b|³", " ** 3"),
        (r"\b(?:elevado al?|to the power of)\b|\^", " ** "),
        (r"\b(?:por ?ciento|per ?cent)\b", "%"),
        (rf"{_N} ?% (?:del?|of)\b", r"(\1 / 100) * "),
        (r"\b(?:dividido (?:por|entre)|divided by|entre|over)\b|÷", " / "),
        (r"\b(?:multiplicado por|multiplied by|por|times)\b|(?<![a-z])x(?![a-z])|[×·]", " * "),
        (r"\b(?:mas|plus)\b", " + "),
        (r"\b(?:menos|minus)\b|[−–]", " - "),
        (
            r"\b(?:cuanto|es|son|da|cuestan?|valen?|el|la|los|las|su|del?|sobre|esto|unidades|y(?= *$)"
            r"|is|are|does|do|costs?|the|its|of|on|for|this|units|and(?= *$))\b",
            " ",
        ),
    )
)
_VERB_OPERATORS = {
    "sum": "+",
    "add": "+",
    "ana": "+",
    "agr": "+",
    "res": "-",
    "sub": "-",
    "mul": "*",
    "div": "/",
}
_TERM = rf"(-?[\d.]+|{_EARLIER})"
_OPERATION = re.compile(
    r"[\d)²³] ?(?:[-+*/^%×÷·−x²³]|mas|menos|por|entre|dividido|multiplicado|elevado|al cu|plus|minus|times"
    r"|over|divided|multiplied|to the power|squared|cubed|per ?cent)(?![a-z]{6})|\b(?:raiz|square root)\b"
)


def looks_like_arithmetic(folded: str) -> bool:
    return bool(_OPERATION.search(folded) or VAT.search(folded))


def expression(verb: str, folded: str, earlier: Callable[[], str], *, spanish: bool) -> str:
    """`earlier` gives the figure of the step before, and is called only if the words lean on it."""
    thousands = "." if spanish else ","
    text = re.sub(NUMBER, lambda found: read_number(found[0], thousands=thousands), folded)
    vat = VAT.search(text)
    if vat:
        text = f"{text[: vat.start()]} {text[vat.end() :]}"
    operator = _VERB_OPERATORS.get(verb[:3])
    if operator and not vat:
        text = _spell_out(operator, text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, " ".join(text.split()))
    text = _place_earlier(" ".join(text.split()).lstrip(":, ").rstrip(".,= "))
    if vat:
        text = _with_vat(vat, text or _EARLIER, adding=operator == "+")
    elif not text:
        raise Unclear("What should I calculate?", "¿Qué quieres que calcule?")
    text = _percentages(text)
    return text.replace(_EARLIER, _bracket(earlier())) if _EARLIER in text else text


def _spell_out(operator: str, text: str) -> str:
    """The operator is in the verb: "suma 2 y 3", "resta 3 de 10", "multiplícalo por 2"."""
    text = re.sub(r"^ ?(?:it|that|eso|el resultado|the result)\b", "", text).strip(" .")
    if taken := re.fullmatch(rf"{_TERM} (?:de|a|from) {_TERM}", text):
        return f"{taken[2]} {operator} {taken[1]}"
    joiner = {"+": r"\b(?:y|and|to)\b|,", "-": r"\b(?:y|and)\b"}.get(operator, r"\b(?:por|entre|by|y|and)\b")
    if re.fullmatch(r"[\d.]+ ?%?", text):
        return f"{_EARLIER} {operator} {text}"
    text = re.sub(rf"(?:{joiner})(?! favor)", operator, text)
    return _EARLIER + " " + text if text.startswith(operator + " ") else text


def _place_earlier(text: str) -> str:
    text = re.sub(rf"{_EARLIER}(?: {_EARLIER})+", _EARLIER, text)
    # In "el resultado de 2 + 2" the noun only introduces what follows.
    text = re.sub(rf"^{_EARLIER}:? (?=[\d(]|-\d)", "", text)
    return re.sub(rf"(?<=\d) {_EARLIER}", f" * {_EARLIER}", text)


def _with_vat(vat: re.Match[str], base: str, *, adding: bool) -> str:
    rate = vat["before"] or vat["after"] or STANDARD_VAT
    how = (vat["how"] or "").partition(" ")[0]
    if how in ("sin", "without", "excluding", "before"):
        # Catalogue prices are already before VAT.
        return base if _EARLIER in base else f"{_bracket(base)} / (1 + {rate} / 100)"
    if how or adding or vat["included"]:
        return f"{_bracket(base)} * (1 + {rate} / 100)"
    return f"{_bracket(base)} * {rate} / 100"


def _percentages(text: str) -> str:
    """As on a pocket calculator: 200 + 15% is 230. Between two numbers, % is the remainder."""
    if alone := re.fullmatch(rf"{_N} ?%", text):
        return f"{_EARLIER} * {alone[1]} / 100"
    if (change := re.search(rf"([-+]) ?{_N} ?%$", text)) and change.start():
        return f"{_bracket(text[: change.start()].strip())} * (1 {change[1]} {change[2]} / 100)"
    return re.sub(rf"{_N} ?%(?= ?(?:[*/)]|$))", r"(\1 / 100)", text)


def _bracket(text: str) -> str:
    return text if re.fullmatch(rf"[\d.]+|{_EARLIER}", text) else f"({text})"
