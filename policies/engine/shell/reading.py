"""Cuts a line into words and operators as bash does. Whatever is not surely read rightly is `Unclear`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from policies.engine.budgets import OverBudget, SchemaTime
from policies.engine.shell import grammar
from policies.engine.shell.grammar import WORDS
from policies.engine.shell.words import UNKNOWN, Command, Unclear

MAX_CHARACTERS = 200_000
MAX_DEPTH = 16
# Commands, operators and keywords. On some mistakes, tree-sitter's time grows with the square of these.
MAX_PARTS = 1000

# Bash marks quoted characters with two of these, and has mistaken the real ones for its marks.
_NEVER_READ = re.compile(r"[\0\x01\x7f]")
# A continued line joins what is on both sides, so it is a gap only beside a blank.
_GAP = re.compile(r"(?:[ \t]+|(?<=[ \t\n])\\\n|\\\n(?=[ \t]))*+")
_COMMENT = re.compile(r"#[^\n]*")
_OPERATOR = re.compile(r"\n|&&|\|\||\|&|;;&|;;|;&|\([ \t]*\)|[;&|()]")
_REDIRECTION = re.compile(r"[0-9]?(<<<|<<-|<<|<&|>&|<>|>>|>\||[<>](?!\())|(&>>?)")
_WORD_END = re.compile(r"[ \t\n;&|)]|[<>](?!\()|(?<!=)\(\)|\\\n[ \t]|\Z")
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|while|until|do|done|for|select|in|case|esac|function|coproc|[{}!]|\[\[|\]\])"
    rf"(?={_WORD_END.pattern})"
)
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+(?:\[[\w$@*+-]*+\])?\+?=")
_UNQUOTED = re.compile(r"""[^\s\x00-\x1f;&|()<>'"\\$`]+""")
_SINGLE_QUOTED = re.compile(r"'([^']*+)'")
_ANSI_QUOTED = re.compile(r"\$'(?:[^'\\]|\\.)*+'", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_PARAMETER = re.compile(r"\$(?:[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-])")
_LONE_DOLLAR = re.compile(r"""\$(?=[ \t\n|)/.,:;&"']|\\[^\n]|\Z)""")
_INERT = re.compile(r"""[^\\$`"'(){}]+""")
_DELIMITER = re.compile(r"""'([\w .-]+)'|"([\w .-]+)"|\\(\w[\w.-]*)|(\w[\w.-]*)""", re.ASCII)
_LINE = re.compile(r"([^\n]*)\n?")
_ESCAPED = re.compile(r"\\([^\n])")
_MARK = re.compile(r"""["'(){}]""")
_BEFORE_QUOTE = re.compile(r'\$(?=")')
_BRACED_PARAMETER = re.compile(r"\$\{(?=[\w@*#?$!-])")
_CAT = re.compile(r"""\s*cat <<-? ?['"]?\w+['"]?\n""")
_TEST_OPERATOR = re.compile(r"[()&|]|[<>](?!\()")
_TEST_WORD_END = re.compile(rf"\(|{_WORD_END.pattern}")
_TEST_END = re.compile(rf"\]\](?={_WORD_END.pattern})")
# Bash runs what is in a subscript wherever it takes a text for a number or a name, quoted or not.
_CODE_IN_SUBSCRIPT = re.compile(r"\w\[[^\[\]]*?(?:\$\(|`)")

_NAMING = ("for", "select", "case", "function")
_CLOSING = (")", "}", "fi", "done", "esac")
_QUOTED = "'"


@dataclass
class Script:
    """A line, and the lines in it that other shells are given."""

    line: str
    # False once it has an expansion, a definition, an assignment or a redirection to a file.
    is_plain: bool = True
    parts: int = 0
    time: SchemaTime = field(init=False)

    def __post_init__(self) -> None:
        if len(self.line) > MAX_CHARACTERS:
            raise OverBudget(f"the line is longer than {MAX_CHARACTERS:,} characters. Put it in a script")
        # Loading is not this line's time.
        grammar.language()
        self.time = SchemaTime({"line": self.line.encode(errors="replace").decode()})

    def read(self, text: str, depth: int = 0) -> list[Command]:
        """Return every command in the text, with those in its substitutions."""
        if _NEVER_READ.search(text):
            raise Unclear
        reader = _Reader(self, text, depth, [])
        if not reader.commands():
            self.is_plain = False
        return reader.found


@dataclass
class _HereDocument:
    command: Command
    delimiter: str
    is_quoted: bool
    strips_tabs: bool


@dataclass
class _List:
    """The commands of a line, or of one substitution."""

    outline: list[str] = field(default_factory=list)
    # By place in the outline.
    words: dict[int, Command] = field(default_factory=dict)
    # Their bodies start on the next line.
    awaited: list[_HereDocument] = field(default_factory=list)
    brackets: int = 0

    def back(self, steps: int = 1) -> str:
        return self.outline[-steps] if len(self.outline) >= steps else "\n"


class _Reader:
    def __init__(self, script: Script, text: str, depth: int, found: list[Command]) -> None:
        self._script, self._text, self._depth, self.found = script, text, depth, found
        self._at = 0
        self._lists: list[_List] = []

    def commands(self, *, until_bracket: bool = False) -> list[Command]:
        self._lists.append(here := _List())
        with self._nested():
            while not self._is_over(here, until_bracket):
                self._part(here)
        if self._lists.pop().awaited:
            raise Unclear
        places = grammar.commands(here.outline)
        own = [command for place, command in here.words.items() if place in places and command.words]
        if len(places) < len(here.words):
            self._script.is_plain = False
            # `_substitution` trusts cat.
            if "()" in here.outline or "function" in here.outline:
                _refuse(any(here.words[place].words == ["cat"] for place in here.words.keys() - places))
        self.found += own
        return own

    def _is_over(self, here: _List, until_bracket: bool) -> bool:
        self._take(_GAP)
        self._take(_COMMENT)
        if self._at == len(self._text):
            _refuse(until_bracket)
            return True
        return until_bracket and not here.brackets and self._skip(")")

    def _part(self, here: _List) -> None:
        last = here.back()
        if self._skip("(("):
            self._expanded_until(")")
            _refuse(not self._skip(")"))
            self._add_test(here)
        elif not self._sees(_REDIRECTION) and (operator := self._take(_OPERATOR)):
            self._operator(here, operator[0])
        elif last not in (*_NAMING, "in") and (keyword := self._take(_KEYWORD)):
            _refuse(keyword[0] in ("coproc", "]]"))
            if keyword[0] == "[[":
                self._test()
                self._add_test(here)
            else:
                self._add(here, keyword[0])
        elif last in _NAMING:
            self._add(here, WORDS, Command([self._word()]))
        else:
            command = self._command(here)
            # Redirections alone belong to the group before them.
            if command.words or last not in _CLOSING:
                self._add(here, WORDS, command)

    def _add(self, here: _List, part: str, words: Command | None = None) -> None:
        self._script.parts += 1
        if self._script.parts > MAX_PARTS:
            raise OverBudget(
                f"the line has more than {MAX_PARTS:,} commands and operators. Put it in a script"
            )
        if words:
            here.words[len(here.outline)] = words
        here.outline.append(part)

    def _add_test(self, here: _List) -> None:
        """`[[ ]]` and `(( ))` stand where a command does, and start no program."""
        self._script.is_plain = False
        self._add(here, WORDS, Command())

    def _operator(self, here: _List, operator: str) -> None:
        if operator == "\n":
            _refuse(any(outer.awaited for outer in self._lists[:-1]))
            for document in here.awaited:
                self._here_document(document)
            here.awaited.clear()
            if here.back() == "\n":
                return
        elif operator == "(" and here.back() == WORDS and here.words[len(here.outline) - 1].words == ["time"]:
            self._add(here, ";")
        elif operator in (";;", ";&", ";;&"):
            # tree-sitter takes these for the end of any command.
            _refuse("case" not in here.outline)
        here.brackets += (operator == "(") - (operator == ")")
        self._add(here, "()" if operator.startswith("(") and operator.endswith(")") else operator)

    def _command(self, here: _List) -> Command:
        is_piped = here.back(2 if here.back() == "\n" else 1) in ("|", "|&")
        command = Command(is_piped=is_piped, depth=self._depth)
        may_go_on = True
        while True:
            self._take(_GAP)
            if redirection := self._take(_REDIRECTION):
                self._redirection(redirection[1] or redirection[2], command, here)
                # To sh, `a &>b c` is two commands.
                may_go_on &= not redirection[2]
            elif self._at == len(self._text) or self._sees(_OPERATOR) or self._sees(_COMMENT):
                return command
            elif not command.words and self._sees(_ASSIGNMENT):
                self._script.is_plain = False
                self._word()
            else:
                _refuse(not may_go_on)
                command.words.append(self._word(is_program=not command.words))

    def _redirection(self, operator: str, command: Command, here: _List) -> None:
        self._take(_GAP)
        if operator in ("<<", "<<-"):
            name = self._need(_DELIMITER)
            _refuse(not self._sees(_WORD_END))
            here.awaited.append(
                _HereDocument(command, name[name.lastindex or 0], not name[4], "-" in operator)
            )
            return
        start = self._at
        target = self._word()
        if operator == "<<<":
            command.input.append(target)
        elif operator in ("<&", ">&"):
            # Bash expands a file's name twice here, and ends the word at a dash.
            _refuse(bool(re.search(r"^-.|[$`(\0]", target, re.DOTALL)))
            self._script.is_plain &= bool(re.fullmatch(r"[0-9-]", self._text[start : self._at]))
        elif target != "/dev/null":
            self._script.is_plain = False
            command.is_piped |= operator == "<" and self._text.startswith("<(", start)

    def _here_document(self, document: _HereDocument) -> None:
        lines = []
        while True:
            _refuse(self._at == len(self._text))
            line = self._need(_LINE)[1]
            line = line.lstrip("\t") if document.strips_tabs else line
            if line == document.delimiter:
                break
            # In a substitution, bash also ends it at a line such as `EOF)`.
            _refuse(len(self._lists) > 1 and line.startswith(document.delimiter) and ")" in line)
            _refuse(line.endswith("\\") and not document.is_quoted)
            lines.append(line)
        body = "\n".join(lines)
        if not document.is_quoted:
            body = _Reader(self._script, body, self._depth, self.found)._expanded_until("")
        document.command.input.append(body)

    def _test(self) -> None:
        while True:
            self._take(_GAP)
            if self._take(_TEST_END):
                return
            if not self._take(_TEST_OPERATOR):
                self._word(ends=_TEST_WORD_END)

    def _word(self, *, is_program: bool = False, ends: re.Pattern[str] = _WORD_END) -> str:
        _refuse(bool(self._sees(ends) or self._sees(_COMMENT)))
        assignment = self._sees(_ASSIGNMENT)
        # The second has only what is not quoted, since only that can be a pattern.
        pieces, bare = [], []
        while not self._sees(ends):
            if unquoted := self._take(_UNQUOTED):
                pieces.append(unquoted[0])
            elif assignment and self._at == assignment.end() and self._skip("("):
                pieces.append(self._array())
            else:
                pieces.append(self._special())
            bare.append(unquoted[0] if unquoted else _QUOTED)
        text, shape = "".join(pieces), "".join(bare)
        _refuse(bool(_CODE_IN_SUBSCRIPT.search(text)))
        # `{name}>` assigns, and shells differ on whether `10>` is a word.
        _refuse(self._text.startswith(("<", ">"), self._at) and (shape.isdigit() or shape.endswith("}")))
        # Where an assignment could be, bash reads on to the `]`, over blanks and operators.
        _refuse(is_program and "[" in shape[1:])
        # A home folder changes no base name.
        is_home = shape.startswith("~") or bool(assignment and re.search("[=:]~", shape))
        if _is_pattern(shape) or (is_home and "/" not in shape):
            text += UNKNOWN
        self._script.is_plain &= not is_home and UNKNOWN not in text
        return text

    def _special(self) -> str:
        if quoted := self._take(_SINGLE_QUOTED):
            return quoted[1]
        if self._skip('"'):
            return self._expanded_until('"')
        if self._skip("<(") or self._skip(">("):
            self.commands(until_bracket=True)
            return UNKNOWN
        # The second is a text that bash would translate.
        if self._take(_ANSI_QUOTED) or self._take(_BEFORE_QUOTE):
            return UNKNOWN
        if escaped := self._take(_ESCAPED):
            return escaped[1]
        _refuse(self._text.startswith("$'", self._at))
        return self._expansion(in_quotes=False)

    def _array(self) -> str:
        with self._nested():
            while self._take(_GAP) and not self._skip(")"):
                if self._skip("\n") or self._take(_COMMENT):
                    _refuse(any(each.awaited for each in self._lists))
                else:
                    self._word()
        return UNKNOWN

    def _expanded_until(self, end: str) -> str:
        """Read the inside of double quotes, `${ }` or `(( ))` or, with no `end`, a here-document."""
        pieces, is_text = [], end in ('"', "")
        with self._nested():
            while not (self._skip(end) if end else self._at == len(self._text)):
                if inert := self._take(_INERT):
                    pieces.append(inert[0])
                elif self._skip("\\\n"):
                    continue
                elif escaped := self._take(_ESCAPED):
                    pieces.append(escaped[1] if escaped[1] in "$`\\" + end else escaped[0])
                elif is_text and (mark := self._take(_MARK)):
                    pieces.append(mark[0])
                elif self._skip('"'):
                    pieces.append(self._expanded_until('"'))
                elif end == ")" and self._skip("("):
                    pieces.append(self._expanded_until(")"))
                else:
                    pieces.append(self._expansion(in_quotes=end == '"'))
        return "".join(pieces)

    def _expansion(self, *, in_quotes: bool) -> str:
        if self._take(_LONE_DOLLAR):
            return "$"
        self._script.is_plain = False
        if self._skip("$(("):
            self._expanded_until(")")
            _refuse(not self._skip(")"))
        elif self._skip("$("):
            return self._substitution(in_quotes)
        elif self._take(_BRACED_PARAMETER):
            # @P expands the value as a prompt, with its substitutions.
            _refuse(self._expanded_until("}").endswith("@P"))
        elif not self._take(_PARAMETER):
            inside = self._need(_BACKTICKS)[1]
            # What this means depends on the quotes around the backticks.
            _refuse('\\"' in inside or "\\\n" in inside)
            _Reader(self._script, re.sub(r"\\([$`\\])", r"\1", inside), self._depth, self.found).commands()
        return UNKNOWN

    def _substitution(self, in_quotes: bool) -> str:
        # `"$(cat <<'EOF' ... )"` is how coding agents write a long argument, and its value is in the line.
        is_only_text = in_quotes and self._sees(_CAT)
        match self.commands(until_bracket=True):
            case [Command(words=["cat"], input=[text])] if is_only_text:
                return text.rstrip("\n")
        return UNKNOWN

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise OverBudget(f"the line is nested more than {MAX_DEPTH} deep. Put it in a script")
        yield
        self._depth -= 1

    def _sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self._text, self._at)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := self._sees(pattern):
            self._at = found.end()
            self._script.time.spend()
        return found

    def _need(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if found := self._take(pattern):
            return found
        raise Unclear

    def _skip(self, text: str) -> bool:
        if found := self._text.startswith(text, self._at):
            self._at += len(text)
        return found


def _is_pattern(shape: str) -> bool:
    """Say whether bash could expand it to names of files, or by its braces."""
    in_braces = shape.partition("{")[2].rpartition("}")[0]
    is_glob = "*" in shape or "?" in shape or "]" in shape.partition("[")[2]
    return is_glob or "," in in_braces or ".." in in_braces


def _refuse(is_unclear: bool) -> None:
    if is_unclear:
        raise Unclear
