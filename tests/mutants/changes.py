"""The small changes that mutmut's operators make to a function, and how one takes effect in this process."""

import __future__

import ast
import gc
import inspect
import re
from dataclasses import dataclass
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from types import FunctionType

import libcst as cst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

ROOT = Path(__file__).parents[2]
# A string is also changed by wrapping it, which is enough.
OPERATORS = [each for each in mutation_operators if each[1] not in ("string.lower", "string.upper")]
# These only put things into words for people.
WORDING = {"gettext_noop", "Phrase", "logger.debug", "logger.info", "logger.warning", "logger.exception"}
WORDING_METHODS = {"describe", "__str__", "__repr__"}


@dataclass
class Mutant:
    # Like `if found [and -> or] found`, which survives a change of line numbers.
    change: str
    # A test reaches the change if it runs one of these.
    lines: range
    source: str


@dataclass
class Function:
    path: Path
    qualname: str
    owner: cst.ClassDef | None
    node: cst.FunctionDef
    positions: dict
    # The function itself, under whatever decorators it has.
    live: FunctionType

    @property
    def name(self):
        return f"{_module(self.path)}.{self.qualname}"

    def source(self, node=None):
        """The function alone. A method stays in a class, which `super()` needs."""
        node = (node or self.node).with_changes(decorators=[])
        if self.owner:
            node = cst.ClassDef(self.owner.name, cst.IndentedBlock([node]))
        return cst.Module([node]).code

    def mutants(self):
        before = _words(self.source())
        for node, statement in _nodes(self.node.body, self.node):
            for changed in _variants(node):
                source = self.source(self.node.deep_replace(node, changed))
                lines = range(self.positions[statement].start.line, self.positions[node].end.line + 1)
                yield Mutant(_difference(before, _words(source)), lines, source)

    def become(self, mutant):
        code = compile(mutant.source, ROOT / self.path, "exec", __future__.annotations.compiler_flag)
        for name in self.qualname.split("."):
            code = next(each for each in code.co_consts if inspect.iscode(each) and each.co_name == name)
        self.live.__code__ = code


def functions_of(paths):
    for path in paths:
        import_module(_module(path))
    # Frozen objects are not listed.
    gc.unfreeze()
    live = {
        (each.__code__.co_filename, each.__code__.co_qualname): each
        for each in gc.get_objects()
        if type(each) is FunctionType
    }
    for path in paths:
        wrapper = MetadataWrapper(cst.parse_module((ROOT / path).read_text()))
        positions = wrapper.resolve(PositionProvider)
        for top in wrapper.module.body:
            owner = top if isinstance(top, cst.ClassDef) else None
            for node in filter(_is_mutated, owner.body.body if owner else [top]):
                qualname = ".".join(each.name.value for each in (owner, node) if each)
                yield Function(path, qualname, owner, node, positions, live[str(ROOT / path), qualname])


def _module(path):
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


def _is_mutated(node):
    # The fast path's writes are asynchronous. They need PostgreSQL, which these tests do not use.
    return (
        isinstance(node, cst.FunctionDef) and not node.asynchronous and node.name.value not in WORDING_METHODS
    )


def _nodes(node, statement):
    """Each node that may be changed, with the statement that it is in."""
    if isinstance(node, cst.Annotation) or _is_wording(node):
        return
    if isinstance(node, cst.BaseStatement | cst.MatchCase | cst.ExceptHandler):
        statement = node
    yield node, statement
    for child in node.children:
        yield from _nodes(child, statement)


def _is_wording(node):
    if isinstance(node, cst.SimpleString):
        return " " in node.raw_value.strip()
    return isinstance(node, cst.Call) and get_full_name_for_node(node.func) in WORDING


def _variants(node):
    for kind, _, operator in OPERATORS:
        if isinstance(node, kind):
            yield from (each for each in operator(node) if not _only_shifts(node, each))


def _only_shifts(node, changed):
    """Dropping an argument that others follow says no more than passing None, which is tried too."""
    if not isinstance(node, cst.Call) or len(changed.args) == len(node.args):
        return False
    positional = [each for each in node.args if not each.keyword and not each.star]
    return any(each not in changed.args for each in positional[:-1])


def _words(source):
    return re.findall(r"\w+\s*|\W\s*", re.sub(r"\s+", " ", ast.unparse(ast.parse(source))))


def _in_common(old, new):
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))


def _difference(old, new):
    start = _in_common(old, new)
    kept = _in_common(old[start:][::-1], new[start:][::-1])
    end = len(old) - kept
    before = "".join(old[start:end])[:40].strip()
    after = "".join(new[start : len(new) - kept])[:40].strip()
    return f"{''.join(old[max(start - 6, 0) : start])}[{before} -> {after}] {''.join(old[end : end + 2])}".strip()
