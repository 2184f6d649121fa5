"""The kinds of value in a policy, each read as people write it."""

import re
from collections.abc import Collection, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from policies.engine import schemas
from policies.engine.money import Amount, format_usd, usd
from policies.engine.patterns import check_pattern
from policies.format.spelling import suggest

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_WORDS = {
    **dict.fromkeys(["d", "day", "days", "día", "días", "dia", "dias"], "d"),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours", "hora", "horas"], "h"),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes", "minuto", "minutos"], "m"),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds", "segundo", "segundos"], "s"),
}
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,3})?) *([a-zí]+) *")
_LONGEST = timedelta(days=3650)
_NEVER = timedelta(0)


def duration(value: object) -> timedelta:
    if not isinstance(value, timedelta):
        if re.search(r"\d *M(?![A-Za-z])", str(value)):
            raise ValueError(f"{value!r:.40} could be minutes or months. Write it like 15m or 30d.")
        text = str(value).strip().lower()[:60]
        parts = _PART.findall(text)
        if not parts or _PART.sub("", text) or any(word not in _WORDS for _, word in parts):
            raise ValueError(f"{value!r:.40} is not a length of time. Write it like 90s, 15m, 2h or 7d.")
        seconds = sum(Decimal(count) * _UNITS[_WORDS[word]] for count, word in parts)
        value = timedelta(seconds=min(int(seconds), 2 * _LONGEST.total_seconds()))
    if not timedelta(seconds=1) <= value <= _LONGEST:
        raise ValueError(f"A length of time must be between 1s and {_LONGEST.days}d.")
    return value


def format_duration(value: timedelta) -> str:
    seconds = int(value.total_seconds())
    # People say 24h rather than 1d.
    units = [unit for unit, size in _UNITS.items() if seconds % size == 0 and (unit != "d" or seconds > size)]
    return f"{seconds // _UNITS[units[0]]}{units[0]}"


def duration_or_never(value: object) -> timedelta:
    is_never = value == _NEVER or str(value).strip().lower() in ("never", "none", "no", "false", "nunca", "0")
    return _NEVER if is_never else duration(value)


def number(value: object) -> Decimal:
    text = str(value).strip()
    if isinstance(value, float | Decimal):
        text = f"{Decimal(text):f}"
    if not re.fullmatch(r"[0-9]{1,30}(\.[0-9]{1,30})?", text):
        raise ValueError(f"{value!r:.40} is not a number of 0 or more. Write it like 1000 or 99.95.")
    return Decimal(text.rstrip("0").rstrip(".") if "." in text else text)


def format_number(value: Decimal) -> int | str:
    """Write it as an integer or a text, since a float could round it."""
    if value == int(value):
        return int(value)
    return f"{value:f}"


def count(value: object) -> int:
    whole = re.fullmatch(r"([0-9]{1,12})(\.0+)?", str(value).strip())
    if not whole:
        raise ValueError(f"{value!r:.40} is not a whole number of 0 or more.")
    return int(whole[1])


def name(value: object) -> str:
    if isinstance(value, str):
        value = value.strip()
    if not isinstance(value, str) or not re.fullmatch(r"\w[\w .-]{0,63}", value):
        raise ValueError(f"{value!r:.80} is not a name: use 1 to 64 letters, digits, spaces and . _ -")
    return value


def one_or_many(value: object) -> list[Any]:
    if isinstance(value, str):
        return [value]
    if not isinstance(value, list | tuple | set | frozenset):
        raise ValueError("Write a list, like [search, calculate]. For none, write [].")
    return list(value)


def kind_names(value: object) -> list[str]:
    names = [name(each) for each in some(value, "kind")]
    if len(set(names)) < len(names):
        raise ValueError("Name each kind once.")
    return names


def tools(value: object) -> frozenset[str]:
    return frozenset(map(check_pattern, one_or_many(value)))


def some_tools(value: object) -> frozenset[str]:
    return tools(some(value, "tool"))


def argument_names(value: object) -> frozenset[str]:
    names = one_or_many(value)
    for found in names:
        if not isinstance(found, str) or not re.fullmatch(r"[^\s,;*]([^,;*]{0,126}[^\s,;*])?", found):
            raise ValueError(f"{found!r:.80} is not an argument's name. Write a list, like [one, other].")
    return frozenset(names)


def argument_name(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("Name one argument, with no brackets.")
    argument_names(value)
    return value


def argument_patterns(value: object) -> frozenset[str]:
    patterns = some(value, "argument")
    for found in patterns:
        if not isinstance(found, str) or not re.fullmatch(r"[^\s,;]([^,;]{0,126}[^\s,;])?", found):
            raise ValueError(f'{found!r:.80} is not a name or a pattern. Write a list, like [to, "*_id"].')
    return frozenset(patterns)


def some(value: object, what: str) -> list[Any]:
    found = one_or_many(value)
    if not found:
        raise ValueError(f"Name at least one {what}.")
    return found


def pairs(value: object) -> dict[str, str]:
    """Read a list of names, or a mapping from this call's names to the earlier call's."""
    found = value if isinstance(value, dict) else {name: name for name in argument_names(value)}
    argument_names([*found, *found.values()])
    return dict(sorted(found.items()))


def flag(value: object) -> bool:
    words = {"true": True, "yes": True, "sí": True, "si": True, "false": False, "no": False}
    text = str(value).strip().lower()
    if text not in words:
        raise ValueError(f"{value!r:.40} is neither true nor false.")
    return words[text]


def unwritten_if(default: object) -> Any:
    """Keep a key's default out of documents, so that adding the key changes no stored policy's digest."""
    return Field(exclude_if=lambda value: value == default)


def one_of(*words: str) -> PlainValidator:
    def read(value: object) -> str:
        word = str(value).strip().lower()
        if word not in words:
            raise ValueError(f"{value!r:.40} is not {' or '.join(words)}. {suggest(word, words)}".strip())
        return word

    return PlainValidator(read, json_schema_input_type=Literal[words])


def list_schema(item: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [item, {"type": "array", "items": item}]})


Duration = Annotated[
    timedelta,
    PlainValidator(duration),
    PlainSerializer(format_duration),
    WithJsonSchema({"type": "string", "pattern": r"^\s*\d.*[A-Za-z]\s*$", "examples": ["15m", "24h", "7d"]}),
]
DurationOrNever = Annotated[
    timedelta,
    PlainValidator(duration_or_never),
    PlainSerializer(lambda length: format_duration(length) if length else "never"),
    WithJsonSchema({"type": "string", "examples": ["8h", "never"]}),
]
Number = Annotated[
    Decimal,
    PlainValidator(number),
    PlainSerializer(format_number),
    WithJsonSchema({"type": ["number", "string"], "minimum": 0, "pattern": r"^\d+(\.\d+)?$"}),
]
Count = Annotated[int, PlainValidator(count), WithJsonSchema({"type": "integer", "minimum": 0})]
Name = Annotated[
    str, PlainValidator(name), WithJsonSchema({"type": "string", "minLength": 1, "maxLength": 64})
]
Money = Annotated[
    Amount,
    PlainValidator(usd),
    PlainSerializer(format_usd),
    WithJsonSchema({"type": ["number", "string"], "minimum": 0, "pattern": r"^\d+(\.\d+)?$"}),
]
Tools = Annotated[
    Collection[str],
    PlainValidator(tools),
    PlainSerializer(sorted, return_type=list[str]),
    list_schema({"type": "string", "pattern": "^[A-Za-z0-9_.:/*-]{1,128}$"}),
]
SomeTools = Annotated[Tools, PlainValidator(some_tools), PlainSerializer(sorted, return_type=list[str])]
ToolPattern = Annotated[str, AfterValidator(check_pattern)]
Group = Annotated[Name, AfterValidator(str.lower)]
Quorum = Annotated[
    Count, Field(ge=1, le=20), WithJsonSchema({"type": "integer", "minimum": 1, "maximum": 20})
]
Flag = Annotated[bool, PlainValidator(flag), WithJsonSchema({"type": "boolean"})]
Sentence = Annotated[str, Field(min_length=1, max_length=1000)]
JsonSchema = Annotated[dict[str, Any], PlainValidator(schemas.checked), WithJsonSchema({"type": "object"})]
ArgumentName = Annotated[str, PlainValidator(argument_name), WithJsonSchema({"type": "string"})]
AS_A_LIST = PlainSerializer(sorted, return_type=list[str])
TEXTS = list_schema({"type": "string"})
ArgumentNames = Annotated[Collection[str], PlainValidator(argument_names), AS_A_LIST, TEXTS]
ArgumentPatterns = Annotated[Collection[str], PlainValidator(argument_patterns), AS_A_LIST, TEXTS]
Pairs = Annotated[
    Mapping[str, str],
    PlainValidator(pairs),
    PlainSerializer(lambda found: list(found) if list(found) == list(found.values()) else dict(found)),
    WithJsonSchema(
        {
            "type": ["string", "array", "object"],
            "items": {"type": "string"},
            "additionalProperties": {"type": "string"},
        }
    ),
]
