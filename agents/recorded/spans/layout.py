"""Finding the spans in a file, wherever its envelope keeps them, in one pass."""

from collections.abc import Collection, Iterator
from typing import Any

from agents.recorded.source import Source, build


def first(source: Source, path: str) -> dict[str, Any]:
    """Return the first object at a path, by which to recognise a file."""
    value = next(source.values(path), None)
    return value if isinstance(value, dict) else {}


def find(source: Source, paths: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Yield the values at any of the paths, each with its place.

    A list round the whole file is looked through. Every record must lead to one of the paths, so that one of
    another format is not skipped in silence.
    """
    wanted = {tuple(path.split(".")) for path in paths}
    ways = {path[:length] for path in wanted for length in range(len(path))}
    events = source.events()

    def walk(event: str, value: Any, path: tuple[str, ...]) -> Iterator[Any]:
        if path in wanted:
            yield build(event, value, events, len(path))
        elif event == "start_array":
            if (*path, "item") not in ways and (*path, "item") not in wanted:
                raise ValueError(f"it has a list at {'.'.join(path) or 'its top'}")
            for event, value in events:
                if event == "end_array":
                    break
                yield from walk(event, value, (*path, "item"))
        elif event == "start_map":
            if (*path, "item") in ways or (*path, "item") in wanted:
                raise ValueError(f"its {path[-1]} is not a list")
            keys, is_known = [], False
            for event, key in events:
                if event == "end_map":
                    break
                if (*path, key) in ways or (*path, key) in wanted:
                    is_known = True
                    yield from walk(*next(events), (*path, key))
                elif build(*next(events), events, len(path)):
                    keys.append(key)
            # Deeper in, a trace or a resource may have no spans, but not spans under an unknown name.
            keys = [key for key in keys if not path or "span" in key.lower()]
            if keys and not is_known:
                raise ValueError(f"it has {keys[0]!r:.40} and no spans, unlike the rest of the file")
        elif value is not None:
            raise ValueError(f"it has {value!r:.40} where spans belong")

    record = 1
    with source.parsing(lambda: f"record {record}"):
        for event, value in events:
            if event not in ("start_array", "end_array"):
                for number, found in enumerate(walk(event, value, ()), 1):
                    yield f"record {record}, span {number}", found
                record += 1
