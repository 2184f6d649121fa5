"""What a shell line would run. Nothing here runs it.

`reading` cuts the line into words as bash does, `grammar` finds the commands among them, and `programs`
knows the programs that start others.
"""

from collections.abc import Collection

from policies.engine.shell import programs
from policies.engine.shell.reading import Script
from policies.engine.shell.words import UNKNOWN, Command, Unclear, base_name


def may_run(line: str, commands: Collection[str]) -> bool:
    """Say whether the line runs one of `commands`, or its text cannot tell."""
    wanted = [(base_name(program), rest) for program, *rest in map(str.split, commands)]
    script = Script(line)
    try:
        for command in programs.started_by(script):
            script.time.spend(len(wanted) * len(command.words))
            if any(_may_be(command, program, rest) for program, rest in wanted):
                return True
    except Unclear:
        return True
    return False


def runs_only(line: str, commands: Collection[str]) -> bool:
    """Say whether the line surely starts only `commands`, and neither assigns nor redirects to a file."""
    allowed = {tuple(command.split()) for command in commands}
    lengths = {len(words) for words in allowed}
    script = Script(line)
    try:
        found = script.read(line)
        while found:
            command = found.pop()
            words = tuple(command.words)
            if not any(words[:length] in allowed for length in lengths) or programs.changes_the_shell(words):
                return False
            found += programs.given_to_shell(command, 0, script)
    except Unclear:
        return False
    return script.is_plain


def _may_be(command: Command, program: str, rest: list[str]) -> bool:
    # Each search goes on where the last one stopped.
    words = iter(command.words)
    if program not in map(base_name, words):
        return False
    later = list(words)
    in_order = iter(later)
    return any(UNKNOWN in word for word in later) or all(word in in_order for word in rest)
