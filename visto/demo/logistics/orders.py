"""Reads a logistics query. What is missing is asked for, never made up."""

import re
from dataclasses import dataclass

from agents.simple.language import ADDRESS, NEGATION, Unclear, fold, tidy
from visto.demo.logistics.network import CITIES, CITY_NAMES

_CANCEL = re.compile(r"\b(?:(?:cancel|anul)(?:ar?|es?)(?:me)?|cancel)\b")
_BOOK = re.compile(
    r"(?<!\bla )(?<!\bmi )\b(?:(?:reserv|contrat|envi|mand)(?:ar?|es?)(?:me|nos|l[oa])?|book|hire|send"
    r"|(?:necesito|quiero|need|want) (?:una?|an?))\b"
)
_QUESTION = re.compile(
    r"\b(?:cuanto|coste|precio|presupuesto|cotiza|como|how|cost|price|quote|ruta|route|distancia|distance)\b"
)
_ORDER_FOLLOWS = re.compile(r"(?:\by|\band|\bthen|\bluego|[,.;?]) $")
_CONDITION = re.compile(r"\b(?:si|if|unless)\b(?!,| puedes| you can| possible| es posible)")
_VEHICLES = {
    "furgoneta": "furgonetas?|furgon(?:es)?|vans?",
    "camion": "camion(?:es)?|trucks?|lorry|lorries",
    "trailer": "trailer(?:e?s)?",
}
_SEVERAL = re.compile(
    r"\b(?:furgonetas|furgones|vans|camiones|trucks|lorries|trailere?s|vehiculos|vehicles)\b"
)
_CITY = re.compile(
    rf"\b(?:(?P<origin>de|desde|from) |(?P<destination>a|hasta|hacia|para|to) )?"
    rf"(?P<name>{'|'.join(CITY_NAMES)})\b"
)


@dataclass(frozen=True)
class Cancellation:
    reservation: int


@dataclass(frozen=True)
class Trip:
    origin: str
    destination: str
    vehicle: str
    # False when the query only asks for the route or its price.
    book: bool
    confirm_to: str | None
    # Folded, for reading the day when it is needed.
    wording: str


def read(query: str) -> Trip | Cancellation:
    query = tidy(query)
    text = ADDRESS.sub("@", fold(query))
    cancel, book = _CANCEL.search(text), _BOOK.search(text)
    if (cancel or book) and (NEGATION.search(text) or _CONDITION.search(text)):
        raise Unclear(
            "I do not act on a request with a negation or a condition in it, so I did nothing.",
            "No actúo si la petición lleva una negación o una condición, así que no he hecho nada.",
        )
    if cancel:
        numbers = re.findall(r"\d+", text)
        named = re.search(
            r"\b(?:reserva|reservation|booking) (?:(?:numero|number|id|nº) )?#?[1-9]\d{0,17}\b", text
        )
        if not named or len(numbers) != 1 or _CITY.search(text) or not _is_order(text, cancel):
            raise Unclear(
                'To cancel, give me one reservation and nothing else: "Cancel reservation 12".',
                "Para cancelar, dime una reserva y nada más: «Cancela la reserva 12».",
            )
        return Cancellation(int(numbers[0]))
    origin, destination = _cities(text)
    vehicles = [name for name, words in _VEHICLES.items() if re.search(rf"\b(?:{words})\b", text)]
    addresses = set(ADDRESS.findall(query))
    if len(vehicles) > 1 or _SEVERAL.search(text) or len(addresses) > 1:
        raise Unclear(
            "I handle one vehicle, and one address for its confirmation, at a time.",
            "Gestiono un solo vehículo, y una sola dirección para su confirmación, cada vez.",
        )
    ordered = book is not None and _is_order(text, book)
    return Trip(
        origin, destination, min(vehicles, default="camion"), ordered, min(addresses, default=None), text
    )


def _is_order(text: str, verb: re.Match[str]) -> bool:
    """Neither "¿cuánto cuesta reservar…?" nor "quiero un presupuesto" is an order."""
    before = text[: verb.start()]
    if _QUESTION.match(text, verb.end() + 1):
        return False
    return not _QUESTION.search(before) or bool(_ORDER_FOLLOWS.search(before))


def _cities(text: str) -> tuple[str, str]:
    found = list(_CITY.finditer(text))
    if len(found) == 2 and (found[0]["destination"] or found[1]["origin"]):
        found.reverse()
    cities = [CITIES[CITY_NAMES[city["name"]]] for city in found]
    if len(cities) != 2 or cities[0] == cities[1] or found[0]["destination"] or found[1]["origin"]:
        served = ", ".join(CITIES.values())
        raise Unclear(
            f"From where to where? I need two different cities, and I only serve {served}.",
            f"¿De dónde a dónde? Necesito dos ciudades distintas, y solo cubro {served}.",
        )
    return cities[0], cities[1]
