"""Cuts SQL into tokens as each database does. Where its settings could change the cut, it gives up."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from policies.engine.budgets import OverBudget

MOST_CHARACTERS = 100_000
MOST_LEVELS = 20

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Unclear(Exception):
    """The text does not tell what the database would do."""


class Kind(StrEnum):
    SPACE = "space"
    COMMENT = "comment"
    STRING = "string"
    NUMBER = "number"
    PARAMETER = "parameter"
    WORD = "word"
    QUOTED = "quoted"
    SIGN = "sign"


@dataclass(frozen=True, slots=True)
class Token:
    kind: Kind
    text: str
    # A sign, or a word that may be a keyword, in lower case. Otherwise it is empty.
    key: str = ""

    @property
    def is_name(self) -> bool:
        return self.kind in (Kind.WORD, Kind.QUOTED)


def _lexer(**patterns: str) -> re.Pattern[str]:
    patterns = {
        "space": r"[ \t\n\r\f]+",
        # A number that touches a word is cut in different places by different versions.
        "number": r"(?>(?:[0-9]+\.?[0-9]*|(?<![\w$])\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?![\w$.])",
        **patterns,
    }
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items()), re.DOTALL)


_WORD = r"[^\W0-9][\w$]*"
# Only PostgreSQL ends a comment at a lone carriage return, and a reader cannot see one.
_REST_OF_LINE = r"[^\n\r]*+(?=\r?\n|\Z)"
_SINGLE = r"'(?:[^']|'')*+'"
_DOUBLE = r'"(?:[^"]|"")*+"'
_BACKTICKS = r"`(?:[^`]|``)*+`"
_LEXERS = {
    "postgres": _lexer(
        comment=rf"--{_REST_OF_LINE}|/\*",
        string=rf"[eE]'(?:[^'\\]|''|\\.)*+'|[bBxX]'[^']*+'|[nN]?{_SINGLE}"
        r"|\$(?P<tag>(?:[^\W0-9]\w*+)?)\$.*?\$(?P=tag)\$",
        parameter=r"\$[0-9]++(?![\w$])",
        word=rf"(?![uU]&['\"]|[eE]'){_WORD}",
        quoted=_DOUBLE,
        sign=r"::|[(),;.:\[\]]|(?:(?!--|/\*)[-+*/<>=~!@#%^&|`?])+",
    ),
    # `sql_mode` says whether a backslash can escape a quote, and whether "a" is a text or a name.
    "mysql": _lexer(
        comment=rf"(?:#|--(?=[\x00-\x20\x7f]|\Z)){_REST_OF_LINE}|/\*(?![!+]|M!).*?\*/",
        string=r"[bBxX]'[0-9a-fA-F]*+'|[nN]?'(?:[^'\\]|''|\\[^'])*+'",
        parameter=r"\?(?![\w$])|@@?[A-Za-z_][\w.$]*",
        word=_WORD,
        quoted=rf'{_BACKTICKS}|"(?:[^"\\]|""|\\[^"])*+"',
        sign=r"<=>|->>|->|<<|>>|<=|>=|<>|!=|&&|\|\||/(?!\*)|(?!--[\x00-\x20\x7f])[-+*%<>=~!^&|(),;.]",
    ),
    "sqlite": _lexer(
        comment=rf"--{_REST_OF_LINE}|/\*.*?\*/",
        string=rf"[xX]'[0-9a-fA-F]*+'|{_SINGLE}",
        # In `$a(...)` the brackets are part of the name, whatever is in them.
        parameter=r"(?:\?[0-9]*+|[:@$]\w++)(?![\w$(:])",
        word=_WORD,
        quoted=rf"{_DOUBLE}|{_BACKTICKS}|\[[^\]]*+\]",
        sign=r"->>|->|<<|>>|<=|>=|<>|!=|==|\|\||/(?!\*)|-(?!-)|[+*%<>=~&|(),;.]",
    ),
}
_COMMENT_MARK = re.compile(r"/\*|\*/")
# Any other operator was made by a user or an extension, and runs a function of theirs.
_POSTGRES_SIGNS = frozenset(
    re.split(
        " ",
        ":: ( ) , ; . : [ ] + - * / % ^ < > = <= >= <> != || & | # ~ << >> ~* !~ !~* ~~ ~~* !~~ !~~* "
        "-> ->> #> #>> #- @> <@ ? ?| ?& @? @@ && -|- =>",
    )
)


def lower(text: str) -> str:
    """Lower A to Z only, as the databases do."""
    return text.translate(_LOWER)


def cut(text: str, dialect: str) -> list[Token]:
    """Return tokens that add up to the text. Raises Unclear, or OverBudget."""
    if len(text) > MOST_CHARACTERS:
        raise OverBudget(f"the SQL has more than {MOST_CHARACTERS:,} characters. Send a shorter statement")
    tokens = []
    levels = 0
    last = Token(Kind.SPACE, "")
    for kind, piece in _pieces(text, dialect):
        is_keyed = kind is Kind.SIGN or (kind is Kind.WORD and last.key != ".")
        token = Token(kind, piece, lower(piece) if is_keyed else "")
        tokens.append(token)
        if kind in (Kind.SPACE, Kind.COMMENT):
            continue
        if kind is Kind.STRING and last.kind is Kind.STRING:
            # PostgreSQL joins the two, and reads the second by the rules of the first.
            raise Unclear
        if token.key in ("(", "["):
            levels += 1
        elif token.key in (")", "]"):
            levels -= 1
        if levels > MOST_LEVELS:
            raise OverBudget(f"the SQL has more than {MOST_LEVELS} levels of brackets. Nest it less")
        if levels < 0 or (levels and token.key == ";"):
            raise Unclear
        last = token
    if levels:
        raise Unclear
    return tokens


def _pieces(text: str, dialect: str) -> Iterator[tuple[Kind, str]]:
    position = 0
    while position < len(text):
        found = _LEXERS[dialect].match(text, position)
        if not found:
            raise Unclear
        kind, end = Kind(str(found.lastgroup)), found.end()
        if dialect == "postgres" and found[0] == "/*":
            end = _end_of_nested_comment(text, position)
        if dialect == "postgres" and kind is Kind.SIGN:
            for sign in _postgres_signs(found[0]):
                yield kind, sign
        else:
            yield kind, text[position:end]
        position = end


def _end_of_nested_comment(text: str, start: int) -> int:
    levels = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        levels += 1 if mark[0] == "/*" else -1
        if not levels:
            return mark.end()
    raise Unclear


def _postgres_signs(run: str) -> list[str]:
    """Cut the signs of numbers off an operator, as in `a<-1`."""
    first = run
    if not re.search(r"[~!@#%^&|`?]", run):
        first = run.rstrip("+-") or run[0]
    if first not in _POSTGRES_SIGNS:
        raise Unclear
    return [first, *run[len(first) :]]
