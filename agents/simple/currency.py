"""Currencies: their names in a query, and conversion at fixed, illustrative rates."""

import re
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

from agents.simple.numbers import NUMBER, read_number
from agents.tools import ToolError

RATES_DATE = "2025-01-02"
# Units for one euro, and names in folded text. A qualified name comes before the bare one.
_CURRENCIES = {
    "EUR": ("1", r"euros?"),
    "CAD": ("1.49", r"dolar(?:es)? canadienses?|canadian dollars?"),
    "AUD": ("1.66", r"dolar(?:es)? australianos?|australian dollars?"),
    "USD": ("1.03", r"(?:us )?dollars?|dolar(?:es)?"),
    "GBP": ("0.83", r"libras?|pounds?"),
    "CHF": ("0.94", r"francos?|(?:swiss )?francs?"),
    "JPY": ("162", r"yen(?:es)?"),
    "CNY": ("7.53", r"yuan(?:es)?"),
    "MXN": ("21.3", r"pesos? mexicanos?|mexican pesos?"),
    "COP": ("4540", r"pesos? colombianos?|colombian pesos?"),
    "ARS": ("1065", r"pesos? argentinos?|argentin(?:e|ian) pesos?"),
}
PER_EURO = {code: Decimal(rate) for code, (rate, _) in _CURRENCIES.items()}
_NAMES = {code: f"{names}|{code.lower()}" for code, (_, names) in _CURRENCIES.items()}
_SYMBOLS = {"€": "EUR", "$": "USD", "£": "GBP", "¥": "JPY"}

_WORD = rf"(?<![a-z])(?:{'|'.join(_NAMES.values())})(?![a-z])"
CURRENCY = re.compile(rf"{_WORD}|[€$£¥]")
# The look-arounds keep "-5 €", "1 500 €" and "$5 million" from being read as 5, 500 and 5.
_MONEY = re.compile(
    rf"(?<![\w-])(?<!\d )(?:[$¥]? ?(?P<number>{NUMBER}) ?(?P<unit>{CURRENCY.pattern})"
    rf"|(?P<sign>{CURRENCY.pattern}) ?(?P<figure>{NUMBER})(?!\w| (?:\d|k\b|m\b|mil\b|[mb]ill|thous|hundr)))"
)


@dataclass(frozen=True)
class Money:
    amount: str
    currency: str | None


def currency_code(name: str) -> str:
    return _SYMBOLS.get(name) or next(code for code, names in _NAMES.items() if re.fullmatch(names, name))


def take_money(folded: str) -> tuple[list[Money], str]:
    """The sums of money in a text, and the text with each of them struck out by bars."""
    sums = [
        # Money never has three decimals, so 1.500 and 1,500 are both fifteen hundred.
        Money(
            read_number(found["number"] or found["figure"], thousands=".,"),
            currency_code(found["unit"] or found["sign"]),
        )
        for found in _MONEY.finditer(folded)
    ]
    return sums, _MONEY.sub(lambda found: "|" * len(found[0]), folded)


def convert_currency(amount: float, from_currency: str, to_currency: str) -> dict[str, str]:
    if unknown := {from_currency, to_currency} - PER_EURO.keys():
        raise ToolError(f"There is no rate for {min(unknown)}. Use one of {', '.join(PER_EURO)}.")
    converted = Decimal(str(amount)) * PER_EURO[to_currency] / PER_EURO[from_currency]
    # A fraction of a cent keeps two digits, so that it does not read as nothing.
    places = max(2, 1 - converted.adjusted()) if 0 < converted < Decimal("0.01") else 2
    rounded = converted.quantize(Decimal(10) ** -places, ROUND_HALF_UP)
    return {"amount": f"{rounded:f}", "currency": to_currency, "rates_date": RATES_DATE}
