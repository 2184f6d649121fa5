"""The programs that start other programs, or run text as code.

Text for `trap`, `ssh`, `su`, `watch`, `tmux`, `parallel`, `flock -c` and `npx -c` is read as a line. Text for
an interpreter, `awk`, `git submodule foreach`, `git rebase -x` or a git alias is searched for the words.
A path that starts with `~/` counts as literal there, as does the `"$(cat <<'EOF' ... )"` of a commit message.
What `eval`, `env -S`, `coproc`, a shell of another grammar or one that reads a pipe would run is unknown.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from policies.engine.shell.reading import Script
from policies.engine.shell.words import UNKNOWN, Command, Unclear, base_name


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MOST_STARTERS = 32
_SHELLS = _names("sh bash rbash dash ash ksh mksh zsh")
# Their lines are not in bash's grammar.
_OTHER_SHELLS = _names("fish csh tcsh nu pwsh powershell")
# A listed command is found behind any wrapper. These are known so that `sudo $PROGRAM` is unclear, too.
# With each, the letters of its options that take a value.
_WRAPPERS = dict.fromkeys(
    _names("! builtin busybox chroot chrt command jobs nohup setsid taskset unshare"), ""
) | {
    "caffeinate": "tw",
    "doas": "Cu",
    "env": "CPu",
    "exec": "a",
    "flock": "Ew",
    "ionice": "cn",
    "nice": "n",
    "npx": "p",
    "stdbuf": "eio",
    "strace": "eEopsu",
    "sudo": "CDghprRtTuU",
    "time": "fo",
    "timeout": "ks",
    "uvx": "p",
    "watch": "n",
    "xargs": "adEIJLnPs",
}
_TAKE_AN_OPERAND = _names("chroot chrt flock taskset timeout")
_FIND_ACTIONS = _names("-exec -execdir -ok -okdir")
# They hand an argument to a shell.
_TAKE_LINES = _names("parallel runuser screen script sg ssh su tmux trap watch")
_TAKE_LINES_WITH_C = _names("flock npx")
_GIT_TAKES_A_LINE = re.compile(r"foreach$|-x$|--exec|alias\.")
_RUN_TEXT = _names("eval fc compgen complete bind enable at batch")
_RUN_TEXT_WITH = {
    "alias": ".*=",
    "env": r"-\w*S|--s",
    "hash": r"-\w*p",
    "mapfile": r"-\w*C",
    "readarray": r"-\w*C",
}
# They take a shell's name as text to look for.
_SEARCHERS = _names("grep egrep fgrep rg ag")
_INTERPRETER = re.compile(r"(?:python|pypy|node|perl|ruby|php)[\d.]*|bun|deno|[gm]?awk")
_INLINE_CODE = re.compile(r"-[A-Za-z]{0,3}[ceEpr]|--eval|--print|eval")
# After any other option of an interpreter, a word may be the option's value and not the script.
_TAKES_NO_VALUE = re.compile(r"-[bBOqsSuvw]+|-[IWX].+|--(?:inspect|watch|no-.+|.+=.*)?")
_STREAM = re.compile(r"(?:^|/)(?:stdin|fd/\d+)$")
_ASSIGNMENT = re.compile(r"\w+=")
_DEFINE = _names(
    "alias coproc declare export getopts hash let local mapfile read readarray readonly shopt time trap "
    "typeset unalias unset"
)
_HARMLESS_OPTION = re.compile(r"[-+][celuxo]+|--|pipefail|errexit|nounset|xtrace")
_DEFINE_WITH = {
    "printf": r"-v|.*%[^%a-km-zA-KM-Z]{0,20}n",
    "set": r"(?!(?:[-+][euxo]+|pipefail|errexit|nounset|xtrace)\Z)",
    "test": "-v",
    "wait": r"-\w*p",
}


def started_by(script: Script) -> Iterator[Command]:
    """Yield each command of a line, and of the lines inside it. Raises Unclear for an unknown program."""
    waiting = script.read(script.line)
    while waiting:
        command = waiting.pop()
        _mark_what_is_filled_in(command)
        yield command
        names, programs = [*map(base_name, command.words)], set(_programs(command.words))
        starters = [at for at, name in enumerate(names) if at in programs or _takes_code(name)]
        # Each is looked at with all the words after it.
        if len(starters) > _MOST_STARTERS or any(UNKNOWN in command.words[at] for at in programs):
            raise Unclear
        is_fed = bool(command.is_piped or command.input) and names[0] not in _SEARCHERS
        for at in starters:
            script.time.spend(len(names))
            name, arguments = names[at], command.words[at + 1 :]
            if _runs_text(name, arguments, command):
                raise Unclear
            waiting += given_to_shell(command, at, script, is_run=at in programs or is_fed)
            if name in _TAKE_LINES or (name in _TAKE_LINES_WITH_C and _has_option_c(arguments)):
                waiting += _lines_among(arguments, command, script)
            yield _named_in(_code(name, arguments, command, is_run=at in programs), script)


def given_to_shell(command: Command, at: int, script: Script, *, is_run: bool = True) -> list[Command]:
    """Return the commands of `sh -c LINE`, if the word at `at` is a shell.

    Unless it surely `is_run`, the word may be a mere name, as in `which bash`.
    """
    words, name = command.words, base_name(command.words[at])
    if name not in _SHELLS and name not in _OTHER_SHELLS:
        return []
    flags, first, at = "", at, at + 1
    while at < len(words) and words[at].startswith(("-", "+")):
        option, at = words[at], at + 1
        if option in ("--version", "--help"):
            return []
        if option in ("-", "--"):
            break
        if option.startswith("--"):
            at += option in ("--rcfile", "--init-file")
            flags += "c" * option.startswith("--command")
        else:
            at += option.count("o") + option.count("O")
            flags += option.lower() if name in _OTHER_SHELLS else option
    operand = words[at] if at < len(words) else None
    if (is_run or "c" in flags) and any(UNKNOWN in word for word in words[first : at + 1]):
        raise Unclear
    if "c" in flags and operand is not None:
        if name in _OTHER_SHELLS:
            raise Unclear
        # Options such as -k and -i change what the same words do.
        script.is_plain &= all(map(_HARMLESS_OPTION.fullmatch, words[first + 1 : at]))
        return script.read(operand, command.depth)
    if is_run and (operand is None or "s" in flags or _STREAM.search(operand)):
        raise Unclear
    return []


def changes_the_shell(words: Sequence[str]) -> bool:
    """Say whether it is one of bash's own commands that define, assign or run text."""
    name, arguments = words[0], words[1:]
    if name in _DEFINE_WITH:
        return any(re.match(_DEFINE_WITH[name], argument, re.DOTALL) for argument in arguments)
    return name in _DEFINE or name in _RUN_TEXT or _sources_text(name, arguments)


def _programs(words: list[str]) -> Iterator[int]:
    """Find the places of the words that are, or behind a known wrapper may be, a program."""
    is_due, operands, with_values, may_be_value = True, 0, "", False
    places = enumerate(words)
    for at, word in places:
        if word in _FIND_ACTIONS and at:
            is_due, operands, may_be_value = True, 0, False
        elif not is_due or (at and _ASSIGNMENT.match(word)):
            may_be_value = False
        elif at and word.startswith("-") and UNKNOWN not in word:
            # `command -v` only looks a name up.
            is_due = not (words[at - 1] == "command" and word in ("-v", "-V"))
            may_be_value = word.startswith("--") and word != "--" and "=" not in word
            if (
                not word.startswith("--")
                and word[-1] in with_values
                and not set(word[:-1]) & set(with_values)
            ):
                next(places, None)
        else:
            yield at
            if (name := base_name(word)) in _WRAPPERS:
                operands, with_values = int(name in _TAKE_AN_OPERAND), _WRAPPERS[name]
            elif not may_be_value:
                is_due, operands = operands > 0, 0
            may_be_value = False


def _takes_code(name: str) -> bool:
    return name in _SHELLS or name in _OTHER_SHELLS or bool(_INTERPRETER.fullmatch(name))


def _has_option_c(arguments: list[str]) -> bool:
    return not {"-c", "--call", "--command"}.isdisjoint(arguments)


def _mark_what_is_filled_in(command: Command) -> None:
    """find and xargs put words of their own into the command that they start."""
    words, placeholder, is_appended = command.words, "", False
    places = enumerate(words)
    for at, word in places:
        if is_appended and (option := re.fullmatch(r"-[0rtpx]*[IJi](.*)|--replace=?(.*)", word)):
            placeholder, is_appended = option[1] or option[2] or "{}", False
            # A bare -I or -J takes the next word.
            if option[1] == "" and not word.endswith("i"):
                _, placeholder = next(places, (at, placeholder))
        elif word in _FIND_ACTIONS:
            placeholder = "{}"
        elif base_name(word) == "xargs":
            is_appended = True
        elif placeholder:
            words[at] = word.replace(placeholder, UNKNOWN)
    if is_appended and base_name(words[-1]) != "xargs":
        words.append(UNKNOWN)


def _runs_text(name: str, arguments: list[str], command: Command) -> bool:
    if name in _RUN_TEXT_WITH:
        return any(re.match(_RUN_TEXT_WITH[name], argument) for argument in arguments)
    if name in ("sudo", "doas"):
        return bool(arguments) and arguments[-1] in ("-s", "-i")
    return name in _RUN_TEXT or _sources_text(name, arguments) or (name in _TAKE_LINES and command.is_piped)


def _sources_text(name: str, arguments: Sequence[str]) -> bool:
    return name in ("source", ".") and any(UNKNOWN in word or _STREAM.search(word) for word in arguments[:2])


def _lines_among(arguments: list[str], command: Command, script: Script) -> Iterator[Command]:
    for text in [*arguments, *command.input]:
        yield from script.read(text, command.depth)


def _code(name: str, arguments: list[str], command: Command, *, is_run: bool) -> list[str]:
    """Find the arguments and input that a program runs in some language of its own."""
    if name in _TAKE_LINES or (name == "git" and any(map(_GIT_TAKES_A_LINE.match, arguments))):
        return [name, *arguments]
    if not _INTERPRETER.fullmatch(name):
        return []
    if name.endswith("awk"):
        return [argument for argument in arguments if "system" in argument or "|" in argument]
    return _interpreted(name, arguments, [UNKNOWN] if command.is_piped and is_run else command.input)


def _interpreted(name: str, arguments: list[str], its_input: list[str]) -> list[str]:
    """Find an interpreter's inline code. With neither that nor a script, it runs its input."""
    code: list[str] = []
    is_code_due = False
    for before, argument in pairwise([name, *arguments]):
        is_operand = not argument.startswith("-")
        may_be_a_value = before.startswith("-") and not _TAKES_NO_VALUE.fullmatch(before)
        if _INLINE_CODE.fullmatch(argument):
            is_code_due = True
        elif is_code_due and is_operand:
            code.append(argument)
            is_code_due = False
        elif argument == "-":
            break
        elif (is_operand and not may_be_a_value) or (name.startswith("py") and argument[:2] == "-m"):
            # It names a script or a module, and the rest is for that.
            return code
    return code or its_input


def _named_in(code: list[str], script: Script) -> Command:
    """Code that is not parsed is searched for a command's words, as if they were all one command."""
    text = " ".join(code)
    if UNKNOWN in text:
        raise Unclear
    script.time.spend(len(text))
    return Command(re.findall(r"[\w./@%+-]+", text))
