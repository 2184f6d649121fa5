"""The day that a query names, in Spanish or English."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

from agents.simple.language import Unclear

_WEEKDAYS = (
    "lunes|monday",
    "martes|tuesday",
    "miercoles|wednesday",
    "jueves|thursday",
    "viernes|friday",
    "sabado|saturday",
    "domingo|sunday",
)
_MONTHS = {
    name: number
    for names in (
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "january february march april may june july august september october november december",
    )
    for number, name in enumerate(names.split(), start=1)
}
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})"
_YEAR = r"(?:,?(?: del?)? (?P<year>\d{4}))?"
_WRITTEN = (
    r"(?P<year>\d{4})-(?P<month>\d{1,2})-(?P<day>\d{1,2})",
    r"(?P<day>\d{1,2})[/-](?P<month>\d{1,2})(?:[/-](?P<year>\d{4}|\d{2}))?(?![/-])",
    rf"{_DAY} (?:de |of )?{_MONTH}{_YEAR}",
    rf"{_MONTH} {_DAY}{_YEAR}",
)
# Longer phrases first: each is struck out once read, and "mañana" is also the morning.
_RELATIVE = (
    ("pasado manana|day after tomorrow", 2),
    ("hoy|today|tonight|esta (?:manana|tarde|noche)|this (?:morning|afternoon|evening)", 0),
    ("(?<!la )manana|tomorrow", 1),
    ("ayer|yesterday", -1),
)
_SOONEST = "lo antes posible|cuanto antes|urgente(?:mente)?|as soon as possible|asap|urgent(?:ly)?"


def is_urgent(folded: str) -> bool:
    return re.search(rf"\b(?:{_SOONEST}|hoy|today)\b", folded) is not None


def read_day(folded: str, today: date) -> date:
    try:
        days = set(_days(folded, today))
    except ValueError:
        raise Unclear("That date does not exist.", "Esa fecha no existe.") from None
    weekdays = {number for number, names in enumerate(_WEEKDAYS) if re.search(rf"\b(?:{names})\b", folded)}
    if not days and not re.search(r"\b(?:semanas?|weeks?|pasado|last)\b", folded):
        days = {today + timedelta((weekday - today.weekday() - 1) % 7 + 1) for weekday in weekdays}
    if not days and not weekdays and re.search(rf"\b(?:{_SOONEST})\b", folded):
        days = {today}
    if len(days) != 1 or weekdays - {min(days).weekday()}:
        raise Unclear(
            "For which day? Give me one: today, tomorrow, a weekday or a date.",
            "¿Para qué día? Dime uno solo: hoy, mañana, un día de la semana o una fecha.",
        )
    day = days.pop()
    if day < today:
        raise Unclear(f"{day} has already passed.", f"El {day} ya ha pasado.")
    return day


def _days(text: str, today: date) -> Iterator[date]:
    for form in _WRITTEN:
        pattern = re.compile(rf"(?<![\w/-]){form}\b")
        yield from (_written(found, today) for found in pattern.finditer(text))
        text = pattern.sub("|", text)
    for phrases, offset in _RELATIVE:
        text, count = re.subn(rf"\b(?:{phrases})\b", "|", text)
        if count:
            yield today + timedelta(offset)


def _written(found: re.Match[str], today: date) -> date:
    month, day = _MONTHS.get(found["month"]) or int(found["month"]), int(found["day"])
    if year := found["year"]:
        return date(int(year if len(year) == 4 else f"20{year}"), month, day)
    return date(today.year + ((month, day) < (today.month, today.day)), month, day)
