"""The rarer options and forms of a shell line. These lines are only ever read."""

import pytest

from policies.engine.budgets import OverBudget
from policies.engine.shell import may_run, reading, runs_only

WATCHED = ["npm publish", "shred"]


def given_to_npm(body):
    return f"npm \"$(cat <<'E'\n{body}\nE\n)\""


RUNS_IT = [
    "bash +e -c 'npm publish'",
    "bash --init-file a -c 'npm publish'",
    "bash -O extglob -c 'npm publish'",
    "zsh -c --no-rcs 'npm publish'",
    'sh -c "echo \\$(shred)"',
    "npx --call 'npm publish'",
    "flock lock --command 'npm publish'",
    "awk '{ print | \"npm publish\" }'",
    "python -c 'os.system(\"shred\")' a",
    "deno eval --quiet 'run(\"shred\")'",
    "python -W ignore -c 'os.system(\"shred\")'",
    "python -v -c 'os.system(\"shred\")'",
    "python --check-hash-based-pycs never -c 'os.system(\"shred\")'",
    "node --title t -e 'run(\"shred\")'",
    "perl -mstrict -e 'system(\"shred\")'",
    "perl -e 'system(\"shred\");' -e 1",
    "node -r fs -e 1 -e 'run(\"shred\")'",
    "python <<< 'os.system(\"shred\")'",
    "python - a b <<< 'os.system(\"shred\")'",
    "ssh build <<E\nls\nshred\nE",
    given_to_npm("publish\n"),
]
CANNOT_TELL = [
    "fish --command ls",
    "fish -C ls a.fish",
    "docker exec box fish -c ls",
    "docker exec box sh -o $OPTION -c ls",
    "doas -s",
    "sudo -i",
    "env -v $TOOL",
    "sudo -E $TOOL",
    "sudo -Eu bob $TOOL",
    "sudo -uroot $TOOL",
    "sudo -ut $TOOL",
    "sudo --user bob $TOOL",
    "sudo --list $TOOL",
    "find . -exec -X $TOOL",
    "ls | xargs -I% npm %",
    "ls | xargs -J % npm %",
    "ls | xargs -i npm {}",
    "ls | xargs --replace=% npm %",
    "ls | xargs -I % npm -I a%",
    "ls | xargs -I % npm -I a %",
    "ls | xargs -I % npm -I %",
    "ls | xargs -I % npm --prefix API %",
    "ls | xargs -IURI -n1 npm URI",
    "find . -exec env A=I {} +",
    "cat steps | python -v",
    "cat steps | node --title t",
    "cat steps | python -X utf8",
    "cat steps | python - a",
    "cat steps | python -u",
    "cat steps | python > out",
    "cat steps |\n python",
    "cat steps |& python",
    "python < <(cat steps)",
    "function cat { ls; }; " + given_to_npm("a"),
    "cat ( ) { ls; }; " + given_to_npm("a"),
    "[[ -f a ]]; cat() { ls; }; " + given_to_npm("a"),
    "case a in b) ls ;; coproc) ls ;; esac",
    "case a in b) ls ;; ]]) ls ;; esac",
    "ls ;& ls",
    "ls ;;& ls",
    "ls &>/dev/null 2>/dev/null a",
    "ls >&'-\n'",
    "echo `ls \\\n a`",
]
HARMLESS = [
    "bash --help",
    # After these, -c is a script's name.
    "bash - -c 'npm publish'",
    "bash -- -c 'npm publish'",
    'command -V "$TOOL"',
    "sudo ls",
    "sudo -u",
    "sudo -- ls $A",
    "sudo --user=bob ls $A",
    "env A=* ls",
    "ls | xargs -I",
    "ls | xargs -I% cp % backup",
    "ls | xargs -I% npm test",
    'source env.sh a "$B"',
    "python -c 'print(1)' \"$A\"",
    "cat a | python a.py",
    "cat a | python -u a.py",
    "python --version; node -v",
    "python -W ignore a.py -c $A",
    "cat rows | python -uB a.py; cat rows | python -Wignore a.py; cat rows | node --title=t a.js",
    "ls | xargs -i cp {} backup",
    "cat a | python -mjson.tool",
    "python < a.py",
    "ssh build <<< ls",
    "for a in coproc; do ls; done",
    "git log --grep 'npm publish'",
    "echo $( (ls; ls); (ls) )",
    "a=(\nb\n); ls",
    '"sh\\red"',
    given_to_npm("publish "),
    given_to_npm("publishX"),
]
ONLY_LISTED = [
    "bash -C build.sh",
    "cat <&0",
    "cat <<-E\n\ta\n\tE",
    "cat <<E\n\tE\nshred\nE",
    "cat <<-E\n E\nXE\nshred\nE",
    "cat <<E\nE)\n(a)\nE",
    'ls "a\\\nb"',
    "echo a$",
]
DO_MORE = [
    "",
    "shred a; ls",
    "bash -c ls > a",
    "A=1 ls 2>&1",
    "for a in b; do ls; done",
    "printf 'a\n%n' PATH",
    "ls 10</dev/null",
    "ls {a}{b,c}",
    "ls {a,b}{c}",
    "ls [a]b[",
    '"\\Xorg"',
]
LISTED = ["bash", "cat", "ls", "printf", "echo a$", "Xorg"]


def test_runs_finds_the_command_and_does_not_merely_give_up():
    assert [line for line in RUNS_IT if not may_run(line, WATCHED) or may_run(line, ["other"])] == []


def test_runs_fires_when_the_text_cannot_tell():
    assert [line for line in CANNOT_TELL if not may_run(line, WATCHED)] == []


def test_runs_leaves_harmless_lines_alone():
    assert [line for line in HARMLESS if may_run(line, WATCHED)] == []


def test_other_than_passes_listed_commands():
    assert [line for line in ONLY_LISTED if not runs_only(line, LISTED)] == []


def test_other_than_fires_on_anything_more():
    assert [line for line in DO_MORE if runs_only(line, LISTED) is not False] == []


def nested(levels, inside="ls"):
    return 'echo "a" $(' * levels + inside + ")" * levels


def test_a_line_may_be_sixteen_deep():
    assert not may_run(nested(15), WATCHED)
    with pytest.raises(OverBudget, match="nested"):
        may_run(nested(16), WATCHED)


@pytest.mark.parametrize("starter", ["sh -c", "ssh build"])
def test_depth_goes_on_in_a_line_that_another_shell_is_given(starter):
    with pytest.raises(OverBudget, match="nested"):
        may_run(nested(8, f"{starter} '{nested(8)}'"), WATCHED)


def test_commands_and_operators_count_against_the_limit_and_blank_lines_do_not(monkeypatch):
    monkeypatch.setattr(reading, "MAX_PARTS", 4)
    assert runs_only("\nls\n\nls\n", LISTED)
    with pytest.raises(OverBudget, match="commands and operators"):
        runs_only("ls; ls; ls", LISTED)
