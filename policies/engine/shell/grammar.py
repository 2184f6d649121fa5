"""Bash's grammar, from tree-sitter.

It is given only a line's outline, such as `for w in w ; do w | w ; done`. On real text it differs from bash
in where words, quotes and here-documents end, and some text makes it take very long.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING

from policies.engine.shell.words import Unclear

if TYPE_CHECKING:
    from tree_sitter import Language

# In an outline, any run of words.
WORDS = "w"
# Where words are not a command.
_HOLD_NAMES = frozenset({"for_statement", "case_statement", "case_item", "function_definition"})


@cache
def language() -> "Language":
    # Loaded only by a policy that has a `command` rule.
    import tree_sitter_bash  # noqa: PLC0415
    from tree_sitter import Language  # noqa: PLC0415

    return Language(tree_sitter_bash.language())


def commands(outline: Sequence[str]) -> set[int]:
    """Find which of its parts are commands. Its other words are names, patterns and a loop's values."""
    from tree_sitter import Parser  # noqa: PLC0415

    # A parser belongs to one thread, and costs next to nothing.
    root = Parser(language()).parse(" ".join(outline).encode() + b"\n").root_node
    if root.has_error:
        raise Unclear
    starts = accumulate((len(part) + 1 for part in outline), initial=0)
    unplaced = {
        start: index
        for index, (part, start) in enumerate(zip(outline, starts, strict=False))
        if part == WORDS
    }
    found, nodes = set(), [root]
    while nodes:
        parent = nodes.pop()
        for node in parent.named_children:
            is_words = node.start_byte in unplaced and node.end_byte == node.start_byte + len(WORDS)
            if node.type == "command":
                # It takes a keyword that is out of place for a program, and can run two lines together.
                if not is_words:
                    raise Unclear
                found.add(unplaced.pop(node.start_byte))
            elif is_words and parent.type in _HOLD_NAMES:
                del unplaced[node.start_byte]
            else:
                nodes.append(node)
    if unplaced:
        raise Unclear
    return found
