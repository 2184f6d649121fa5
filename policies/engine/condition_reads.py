"""Which parts of `calls` a condition can read, so that the rest need not be loaded.

It knows the usual ways of writing one. Of any other it says that everything may be read.
"""

import re
from dataclasses import dataclass

FIELDS = frozenset({"tool", "status", "args", "result"})

_TOKEN = re.compile(
    r"""//[^\n]*|(?i:br|rb|r)(?:'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*")"""
    r"""|[bB]?(?:'''(?:\\.|.)*?'''|\"\"\"(?:\\.|.)*?\"\"\"|'(?:\\.|[^'])*'|"(?:\\.|[^"])*")"""
    r"|\w+|&&|\|\||[=!<>]=|\.\?|\[\?|\S",
    re.DOTALL,
)
_A_NAME = r"""(?:"[\w.:/-]+"|'[\w.:/-]+')"""
_MACROS = ("exists", "exists_one", "all", "filter", "map")


@dataclass(frozen=True)
class Reads:
    fields: frozenset[str] = FIELDS
    # Only calls of these tools have their arguments or results looked at. None for any tool.
    tools: frozenset[str] | None = None


class _Unusual(Exception):
    pass


def of(source: str) -> Reads:
    """`source` is valid CEL."""
    tokens = [token for token in _TOKEN.findall(source) if not token.startswith("//")]
    # Readers of CEL differ on whether a backslash keeps a raw string from ending.
    if any(re.match(r"""(?is)b?rb?['"].*\\['"]""", token) for token in tokens):
        return Reads()
    try:
        return _Scan(tokens).reads()
    except _Unusual:
        return Reads()


class _Scan:
    def __init__(self, tokens: list[str]) -> None:
        # Padded, so that looking round a token never leaves the list.
        self._tokens = ["", *tokens, "", "", "", ""]
        self._fields: set[str] = set()
        self._tools: set[str] | None = set()

    def reads(self) -> Reads:
        self._follow_lists("calls", 0, len(self._tokens), narrowed=False)
        return Reads(frozenset(self._fields), None if self._tools is None else frozenset(self._tools))

    def _follow_lists(self, name: str, start: int, end: int, *, narrowed: bool) -> None:
        for at in range(start, end):
            if self._tokens[at] == name:
                self._follow_list(at, narrowed)

    def _follow_list(self, start: int, narrowed: bool) -> None:
        """From a list of calls, along its chain of macros, to something that holds no call."""
        tokens, at = self._tokens, start + 1
        while tokens[at] == "." and tokens[at + 1] in _MACROS and tokens[at + 2] == "(":
            macro, item, end = tokens[at + 1], tokens[at + 3], self._closing(at + 2)
            tools = self._guard(item, at + 5, end) if macro in ("exists", "exists_one", "filter") else None
            narrowed |= tools is not None
            if tools and self._tools is not None:
                self._tools |= tools
            for place in range(at + 4, end):
                if tokens[place] == item:
                    self._select(place + 1, narrowed)
            if macro != "filter":
                return
            at = end + 1
        if tokens[at] == "[":
            self._select(self._closing(at) + 1, narrowed)
        elif tokens[max(start - 6, 0) : start - 2] == ["cel", ".", "bind", "("] and tokens[at] == ",":
            self._follow_lists(tokens[start - 2], at, self._closing(start - 3), narrowed=narrowed)
        elif tokens[at : at + 3] != [".", "size", "("] and [*tokens[start - 2 : start], tokens[at]] != [
            "size",
            "(",
            ")",
        ]:
            raise _Unusual

    def _select(self, at: int, narrowed: bool) -> None:
        """What follows a call must take one field from it."""
        dot, field = self._tokens[at : at + 2]
        if dot not in (".", ".?") or field not in FIELDS:
            raise _Unusual
        self._fields.add(field)
        if field in ("args", "result") and not narrowed:
            self._tools = None

    def _guard(self, item: str, start: int, end: int) -> set[str] | None:
        """The tools in a test like `c.tool == "x" && ...`, which is false for others whatever the rest is."""
        parts: list[list[str]] = [[]]
        at = start
        while at < end:
            if self._tokens[at] in ("||", "?", ","):
                return None
            after = self._closing(at) + 1 if self._tokens[at] in ("(", "[", "[?", "{") else at + 1
            if self._tokens[at] == "&&":
                parts.append([])
            else:
                parts[-1] += self._tokens[at:after]
            at = after
        shape = rf"{re.escape(item)} \. tool (?:== {_A_NAME}|in \[ {_A_NAME}(?: , {_A_NAME})* \])"
        guard = next((text for text in map(" ".join, parts) if re.fullmatch(shape, text)), None)
        return None if guard is None else {name[1:-1] for name in re.findall(_A_NAME, guard)}

    def _closing(self, opening: int) -> int:
        depth = 0
        for at in range(opening, len(self._tokens)):
            depth += (self._tokens[at] in ("(", "[", "[?", "{")) - (self._tokens[at] in (")", "]", "}"))
            if depth == 0:
                return at
        raise _Unusual
