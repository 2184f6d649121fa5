"""Which values of a tool's result are secrets, to be masked wherever they recur."""

from collections.abc import Collection, Iterator
from typing import Any

from policies.engine.redaction import Redactor


class ResultSecrets(Redactor):
    """Takes `card.number` only in a card: any other `number` is often a flight's or an order's."""

    def __init__(self, names: Collection[str]) -> None:
        self._paths = [name.lower() for name in names]
        super().__init__(names)

    def _is_named(self, key: object) -> bool:
        return any(f".{path}." in f".{str(key).lower()}." for path in self._paths)

    def _secrets(self, value: Any, inside: bool = False) -> Iterator[Any]:
        if isinstance(value, dict) and not inside:
            for path in self._paths:
                if "." in path:
                    yield from super()._secrets(_at(value, path), inside=True)
        yield from super()._secrets(value, inside)


def _at(start: dict[str, Any], path: str) -> list[Any]:
    found: list[Any] = [start]
    for step in path.split("."):
        holders = [each for value in found for each in (value if isinstance(value, list) else [value])]
        found = [
            item
            for holder in holders
            if isinstance(holder, dict)
            for key, item in holder.items()
            if str(key).lower() == step
        ]
    return found
