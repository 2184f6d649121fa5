"""What a shell line is read into."""

from dataclasses import dataclass, field

# Stands for an expansion in a word's text. No line may hold it, so it equals nothing that a rule lists.
UNKNOWN = "\0"


class Unclear(Exception):
    """The text does not say what bash would do."""


@dataclass(slots=True)
class Command:
    # As the program gets them: no quotes, no redirections, and none of the assignments before them.
    words: list[str] = field(default_factory=list)
    # Its here-documents and here-strings.
    input: list[str] = field(default_factory=list)
    # Whether a pipe or another command's output is its input.
    is_piped: bool = False
    # How many shells and substitutions it is in.
    depth: int = 0


def base_name(path: str) -> str:
    return path.rpartition("/")[2]
