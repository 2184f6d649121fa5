"""Generated lines, run in real bash. Its PATH has only stubs, which write down how they were called.

SHELL_LINES=60000 pytest -s tests/policies/clauses/test_shell_in_bash.py is the long form.
SHELL_SEED varies it.
"""

import fcntl
import os
import random
import select
import shlex
import shutil
import subprocess
from collections import Counter

import pytest

from policies.engine.shell import may_run, runs_only

BASH = shutil.which("bash")
pytestmark = pytest.mark.skipif(not BASH, reason="bash is absent")
LINES, SEED = int(os.environ.get("SHELL_LINES", "500")), int(os.environ.get("SHELL_SEED", "1"))
LISTED, WATCHED = ["ok", "tool look", "sh -c", "sh -ec", "sh -o pipefail -c"], ["bad", "tool send"]

# One write for each call, so that those of a pipeline do not mix.
NOTE = 'IFS="\x1f"; set -- "${0##*/}" "$@"; printf "%s\\036" "$*" >> "$CALLS"\n'
STUBS = {"ok": NOTE, "tool": NOTE, "bad": NOTE, "wrap": NOTE + 'shift; exec "$@"\n'}
# No word is a real program. With no slash among them, none can name one, or a file outside the folder.
FINE = ["ok", "ok", "ok a", "tool look", "'ok'", "o\\k", 'tool "look"']
OTHER = ["bad", "tool send", "tool -f a send", "wrap bad", "b'a'd", "tool", "tool looks", "wrap tool se\\nd"]
WORDS = ["a", "-f", "'a b'", '"a;b"', "'$(bad)'", '"\\$(bad)"', "a\\ b", "a#b", "{}", "a=b", "ñ", "done", "}"]
ODD_WORDS = [
    *["$v", '"$v"', "${v:-send}", "$'send'", '$"send"', "{send,a}", "se*", "sen?", "sen[d]", "~", "$((1))"],
    *[">f", ">>f", ">&f", "&>f", "<>f", ">|f", "<send", "2>&1", ">&2", ">&-", "{v}>f", "<<<a", "\\\n", "# a"],
]
NOISE = [
    *"'\"`\\$#(){}[]<>&|;!=*~-, \t\n\r\f\v\xa0\u2028",
    *[
        "\\\n",
        "$(",
        "${",
        "$((",
        "))",
        "<<E",
        "\nE\n",
        "<<'E'",
        "$'",
        "[[ ",
        " ]]",
        " bad ",
        "\nbad\n",
        ";bad;",
    ],
]
JOINS = ["; ", " && ", " || ", " | ", "\n", " & ", " |& ", ";", "&&\n", " \\\n; ", " # a\n"]
GROUPS = ["(@)", "{ @; }", "if @; then @; else @; fi", "! @", "@ <<E\na\nE\n@", "@ <<'E'\n$(bad)\nE\n@"]
ODD_GROUPS = [
    *["ok $(@)", 'ok "$(@)"', "ok `@`", "ok ${v:-`@`}", 'ok "${u:-$(@)}"', "ok <(@)", "ok > >(@)", "v=$(@)"],
    *["ok <<E\n $(@)\nE", "ok <<-E\n\t`@`\n\tE", "ok <<E\nE\\\n\n@\nE", "ok $(ok <<E\nE)\n@\nE\n)", "time @"],
    *["for v in send; do @; done", "case a in b) @;; a) @;; esac", "f() { @; }; f", "v=bad; $v", "v=a @"],
    *["[[ $(@) ]]", "(( $(@) ))", "ok $(( $(@) ))", "v=(a $(@))", "coproc @", "ok ${u:-'$(@)'}", "exec @"],
    *["ok \"${u:-'$(@)'}\"", "v='a[$(bad)]'; ((v))", "command @", "ok ${u:-<(@)}", "[[ a =~ (a|$(@)) ]]"],
]
AS_TEXT = ["sh -c %", "sh -ec %", "sh -o pipefail -c %", "sh -c -- %"]
ODD_AS_TEXT = [
    "eval %",
    "trap % EXIT",
    "sh <<< %",
    "echo % | sh",
    "wrap sh -c %",
    "source <(echo %)",
    "v=%; $v",
]


def generate(chance, oddness, depth=0):
    def one_of(usual, odd):
        return chance.choice(odd if chance.random() < oddness else usual)

    def inner():
        return generate(chance, oddness, depth + 1)

    kind = chance.random() if depth < 3 else 1
    if kind < 0.25:
        return inner() + chance.choice(JOINS) + inner()
    if kind < 0.5:
        first, *rest = one_of(GROUPS, ODD_GROUPS).split("@")
        return first + "".join(inner() + part for part in rest)
    if kind < 0.6:
        return one_of(AS_TEXT, ODD_AS_TEXT).replace("%", shlex.quote(inner()))
    return " ".join([one_of(FINE, OTHER), *(one_of(WORDS, ODD_WORDS) for _ in range(chance.randrange(3)))])


def damaged(chance, line):
    for _ in range(chance.choice([0, 0, 1, 1, 2, 3])):
        at = chance.randrange(len(line) + 1)
        line = line[:at] + chance.choice([*NOISE, ""]) + line[at + (chance.random() < 0.3) :]
    return line


class Bash:
    def __init__(self, root):
        self.stubs, self.folder, self.calls = root / "stubs", root / "folder", root / "calls"
        self.stubs.mkdir()
        self.folder.mkdir()
        for name, body in STUBS.items():
            (self.stubs / name).write_text(f"#!/bin/sh\n{body}")
            (self.stubs / name).chmod(0o755)
        (self.stubs / "sh").symlink_to(BASH)
        # A program that is not found is an attempt all the same.
        self.start = root / "start"
        self.start.write_text("command_not_found_handle() { printf 'missing\\036' >> \"$CALLS\"; }\n")

    def run(self, line):
        """The calls that the line made, and whether it wrote a file."""
        self.calls.write_text("")
        (self.folder / "send").write_text("\n")
        environment = {"PATH": self.stubs, "CALLS": self.calls, "BASH_ENV": self.start, "HOME": "send"}
        # Every process inherits this pipe, under a number that no line closes, so it ends with the last one.
        ended, opened = os.pipe()
        held = fcntl.fcntl(opened, fcntl.F_DUPFD, 200)
        os.close(opened)
        subprocess.run(
            [BASH, "--norc", "-c", "--", line],
            cwd=self.folder,
            # A damaged line can make a function call itself.
            env={**environment, "LC_ALL": "C.UTF-8", "FUNCNEST": "4"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            pass_fds=[held],
            timeout=20,
        )
        os.close(held)
        assert select.select([ended], [], [], 20)[0], line
        os.close(ended)
        files = {path.name: path.read_bytes() for path in self.folder.iterdir()}
        for name in files:
            (self.folder / name).unlink()
        calls = self.calls.read_bytes().decode(errors="replace").split("\x1e")[:-1]
        return [call.split("\x1f") for call in calls], files != {"send": b"\n"}


def is_listed(call):
    return call[0] == "ok" or call[:2] == ["tool", "look"]


def is_watched(call):
    return call[0] == "bad" or (call[0] == "tool" and "send" in call)


@pytest.fixture
def bash(tmp_path):
    return Bash(tmp_path)


def test_harness_sees_calls_and_files(bash):
    assert bash.run("tool look 'a b'; sh -c 'wrap bad'") == (
        [["tool", "look", "a b"], ["wrap", "bad"], ["bad"]],
        False,
    )
    assert bash.run("absent > f") == ([["missing"]], True)
    assert bash.run("{ wrap wrap wrap bad & } >&- 2>&-")[0][-1:] == [["bad"]]
    assert bash.run("ok > send") == ([["ok"]], True)


def test_no_line_that_passes_does_more_than_was_read(bash):
    chance, counts, wrong = random.Random(SEED), Counter(), []
    for _ in range(LINES):
        line = damaged(chance, generate(chance, oddness=chance.choice([0, 0.1, 0.4])))
        passes, fires = runs_only(line, LISTED), may_run(line, WATCHED)
        calls, wrote = bash.run(line)
        did_more, ran_it = wrote or not all(map(is_listed, calls)), any(map(is_watched, calls))
        if (passes and did_more) or (ran_it and not fires):
            wrong.append((line, passes, fires, calls, wrote))
        counts.update(
            {
                "other_than passed": passes,
                "other_than passed, and a stub ran": passes and bool(calls),
                "ran something else or wrote": did_more,
                "ran a watched command": ran_it,
                "runs passed": not fires,
            }
        )
    print(f"{LINES} lines: {dict(counts)}", *wrong[:40], sep="\n")
    assert wrong == []
    assert min(counts.values()) > LINES / 20
    assert counts["other_than passed, and a stub ran"] > LINES / 5
