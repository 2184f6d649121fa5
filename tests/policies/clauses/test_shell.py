"""The `command` clause. These lines are only ever read."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from policies.engine import budgets
from policies.engine.budgets import OverBudget
from policies.engine.shell import may_run, runs_only
from policies.engine.shell.reading import MAX_CHARACTERS
from tests.policies.judging import ROOT, outcome, rule, violation

SHARED = ROOT.parent / "shared" / "commands.md"
WATCHED = ["npm publish", "shred"]
KNOWN = ["npm test", "ls", "cat", "echo"]

RUNS_IT = r"""
npm publish
npm --prefix web publish --tag next
CI=1 npm publish
/opt/node/bin/npm	publish
"n"pm pub\lish
nice -n 5 some-wrapper --flag npm publish
npm test || npm publish &
npm >/dev/null 2>&1 publish
2>log npm publish
ls | shred
(cd web; npm publish)
{ npm publish; } >log
if ls; then ls; elif ls; then ls; else npm publish; fi
until npm publish; do ls; done
case $1 in a|b) ls ;; *) npm publish ;; esac
release() { npm publish; }
function release { npm publish; }
time npm publish
time (npm publish)
! npm publish
echo `npm publish`
echo `ls` `npm publish`
echo `echo \`npm publish\``
echo ${x:-`npm publish`}
echo "${x:-$(npm publish)}"
echo $((1 + $(npm publish)))
diff <(npm publish) a
ls > >(npm publish)
ls > "$(npm publish)"
x=$(npm publish)
x=(a $(npm publish))
[[ -n $(npm publish) ]]
for ((i = $(npm publish); i < 1; i++)); do ls; done
for x in $(npm publish); do ls; done
ls a#b; npm publish
sh -c 'npm publish'
/bin/bash -lc "cd web && npm publish"
bash -euo pipefail -c 'npm publish'
bash --rcfile a -c -e -- 'npm publish'
bash -c "sh -c 'npm publish'"
docker exec box sh -c 'npm publish'
find . -name a -exec shred {} +
find . -exec sh -c 'npm publish' \;
ls | xargs -n1 shred
trap 'npm publish' EXIT
ssh build 'cd web && npm publish'
ssh build 'npm --prefix web' publish
su -c 'npm publish' bob
flock lock -c 'npm publish'
watch 'npm publish'
git submodule foreach 'npm publish'
python3 -c 'import subprocess; subprocess.run(["npm", "publish"])'
uv run python -c 'import os; os.system("npm publish")'
node -e 'require("child_process").execSync("npm publish")'
awk 'BEGIN { system("npm publish") }'
"""
CANNOT_TELL = r"""
$TOOL publish
"$HERE"/tool
$(which npm) publish
np? publish
{npm,publish}
npm {publish,}
npm pub*
npm publis[h]
npm $'publish'
npm $"publish"
npm "$@"
npm ~
wrapper "$BIN"/npm publish
sudo -u bob $TOOL
timeout -s KILL 5 "$TOOL"
env A=1 nice $TOOL
eval ls
command eval "$NEXT"
sh -c "$NEXT"
sh -c "ls $NEXT"
sh -c '"$@"' _ a b
bash "$SCRIPT"
bash $FLAGS a
cat steps | sh
cat steps | sudo bash -s -- a
cat steps | docker exec -i box sh
cat steps | bash /dev/stdin
cat steps | ssh build
cat steps | sudo -s
cat steps | python3
sh <<< ls
bash < steps
bash <(cat steps)
source <(cat steps)
cat steps | . /dev/stdin
fish -c ls
python -c "$CODE"
echo publish | xargs npm
cat steps | xargs -I{} sh -c {}
cat steps | xargs -I % npm %
cat steps | xargs sh -c
cat steps | xargs env
find . -exec {} \;
env -S 'a b'
env --split-string=a
trap "$NEXT" EXIT
alias n=npm
hash -p /bin/npm n
mapfile -C a b
coproc ls
echo ${x@P}
echo ${ ls; }
echo $[1]
x='a[$(b)]'; echo $((x))
ls >&'$(a)'
ls 'a
ls "a
ls $(a
ls &&
ls >
echo $'a\'
((ls)
echo "$((shred) )"
echo "`echo \"'\"; shred; \"'\"`"
ls )
ls ;; ls
ls !(a)
done
a[ #] ; b
"""
EVERYDAY = r"""
npm test -- --watch=false
npm install && npm run build 2>&1 | tail -20
echo 'then: npm publish' "shred it"
echo '$(npm publish)' \$\(ls\) "\`ls\`"
ls # npm publish
publish npm
npm-check publish
ls *.py src/{a,b} ~ "$HOME" ${PWD%/*} "${x:-"a b"}" $((1 + (2 * 3)))
cd "$(git rev-parse --show-toplevel)" && make -j"$(nproc)"
for f in *.py; do wc -l "$f"; done
for npm in publish; do echo done; done
for ((i = 0; i < 3; i++)); do echo $i; done
while IFS= read -r line; do echo "$line"; done < list
case "$1" in npm | shred) echo a ;; *) echo b ;; esac
if [ -f a ] && [[ $x =~ ^(a|b)$ ]]; then echo yes; fi
export PATH="$PWD/bin:$PATH"; files=(a "b c"); echo "${files[@]}" ${PIPESTATUS[0]}
source .venv/bin/activate && pytest -x
. ~/.profile
~/.local/bin/uv sync
npm --prefix ~/web test
bash scripts/build.sh "$TARGET"
bash -c 'echo "$1"' _ a
bash --version; which bash; ls -l /bin/sh; command -v "$TOOL"
ps aux | grep bash
timeout 60 pytest $FLAGS
env A="$B" pytest "$C"
time make
find . -name '*.py' -exec grep -l "$WORD" {} +
find . -print0 | xargs -0 wc -l
ls | xargs -I {} cp {} backup
ls | xargs
trap 'echo "$tmp"' EXIT
python -c 'print("it is 1")'
cat a.json | python3 -m json.tool
cat a.json | python3 -c 'import json, sys; print(json.load(sys.stdin))'
awk -F: '{print $1}' "$FILE"
sed -i 's/a$/b/' a; grep "a$" b; grep a$ b
git log @{u}..HEAD HEAD~1 stash@{0} --format=%h
npx prettier --write "$FILE"
npx jest -t "it's (really) fine"
cat a | npx prettier --stdin-filepath a.ts
./publish.sh > out.log 2>&1 &
> empty; echo ñandú "año 😀"
"""
PASS = r"""
ls
  npm   test  -- 'a b' "c" d\ e
"l"'s' -l
ls && cat a | cat || echo no; ls &
(ls; { ls; }) 2>&1
if ls; then echo done; else echo fi; fi
! ls
ls 2>/dev/null >&2 </dev/null
ls &>/dev/null
cat <<< 'a'
ls # ; shred a
echo '$(a) `b` * ~ {a,b}' "\$a * ~" \* a~ {} @{u}..b a$ "a$" = a=b ñ
"""
DO_MORE = r"""
npm
npm tests
npm --prefix a test
'npm test'
./ls
/bin/ls
LS
ls; shred a
ls & shred a
ls a#b; shred a
ls $(ls)
ls `ls`
ls <(ls)
ls $A
ls "${A}"
ls ${x:-`a`}
ls $'a'
ls $"a"
ls $((1))
ls *
ls a?
ls [ab]
ls {a,b}
ls {1..3}
ls ~
ls ~/a
ls a=~/b
A=1 ls
A=1; ls
ls() { ls; }
for a in b; do ls; done
case a in a) ls ;; esac
[[ -f a ]] && ls
((a = 1)); ls
time ls
coproc ls
ls > a
ls >> a
ls >| a
ls &> a
ls >& a
ls 1>&2a
ls <> a
cat < a
cat < /dev/tcp/localhost/1
ls > /dev/null/../a
{ ls; } > a
> a; ls
ls {a}>/dev/null
ls 10>/dev/null
>&-shred ls
ls &>/dev/null shred a
>/dev/null ! ls
ls >/dev/null; >/dev/null if
cat <<< $A
sh -c ls
# ls
;
ls |
ls (a)
ls ;; ls
ls 'a
ls \
"""


def lines(text):
    return text.strip("\n").split("\n")


def test_runs_finds_a_command_wherever_it_stands():
    assert [line for line in lines(RUNS_IT) if not may_run(line, WATCHED)] == []


def test_runs_reads_those_lines_and_does_not_merely_give_up():
    assert [line for line in lines(RUNS_IT) if may_run(line, ["other"])] == []


def test_runs_fires_when_the_text_cannot_tell():
    assert [line for line in lines(CANNOT_TELL) if not may_run(line, WATCHED)] == []


def test_runs_leaves_everyday_lines_alone():
    assert [line for line in ["", *lines(EVERYDAY)] if may_run(line, WATCHED)] == []


def test_other_than_passes_listed_commands_in_plain_words():
    assert [line for line in lines(PASS) if not runs_only(line, KNOWN)] == []


def test_other_than_fires_on_anything_more():
    assert [line for line in ["", " \n", *lines(DO_MORE)] if runs_only(line, KNOWN)] == []


@pytest.mark.parametrize(
    ("line", "runs", "only"),
    [
        ("ls\n\nls\n", False, True),
        ("ls \\\n  -l &&\n  ls |\n cat", False, True),
        ("ls\n\\shred", True, False),
        ("ls\n\\\nshred", True, False),
        ("ls # a \\\nshred", True, False),
        ("shr\\\ned", True, False),
        ('"shr\\\ned"', True, False),
        ('echo "$\\\n(shred)"', True, False),
        ("ls\r\nls", True, False),
        ("ls\f#; shred", True, False),
        ("ls\N{NO-BREAK SPACE}a", True, False),
        ("ls 'a\0'", True, False),
        ("ls '\x01'", True, False),
        ("echo 'a\r\ud800'", False, True),
        ("cat <<'E'\n$(shred)\nE", False, True),
        ("cat <<\\E | cat; ls\nshred\nE\nls", False, True),
        ('cat <<E\nshred \\$a "it\'s"\nE', False, True),
        ("cat <<A <<B\nshred\nA\nshred\nB", False, True),
        ("cat <<-E\n\ta\n\tE\nshred", True, False),
        ("cat <<E\n  $(shred)\nE", True, False),
        ("cat <<E\n'`shred`'\nE", True, False),
        ("cat <<E\n$a\nE", False, False),
        ("cat <<E\nE x\n E\nshred\nE", False, True),
        ("cat <<E\nE\\\n\nshred\nE", True, False),
        ("cat <<E''F\nEF\nshred\nE", True, False),
        ("cat <<E\nnever ends", True, False),
        ("cat <<E; a=(\nE\n)\nshred\nE", True, False),
        ("cat <<E", True, False),
        ("cat <<E $(\nshred\nE\n)\nE", True, False),
        ("cat <<E $(ls\nE\n)\nE", True, False),
        ("echo $(cat <<'E'\nE); shred; (ls\nE\n)", True, False),
        ("cat > a.py <<'E'\nprint(1 << 2)\nE", False, False),
        ("sh <<'E'\nls\nE", True, False),
        ("ssh build <<'E'\nshred a\nE", True, False),
        ("python - <<'E'\nprint('a')\nE", False, False),
        ("python - <<'E'\nos.system('shred a')\nE", True, False),
        ("npm version -m \"$(cat <<'E'\nDon't publish (yet)\nE\n)\"", False, False),
        ("npm \"$(cat <<'E'\npublish\nE\n)\"", True, False),
        ("npm $(cat <<'E'\npublish now\nE\n)", True, False),
        ("npm \"$(cat <<'E'\na\nE\necho b)\"", True, False),
        ("cat() { ls; }; npm \"$(cat <<'E'\na\nE\n)\"", True, False),
    ],
)
def test_lines_end_where_bash_ends_them(line, runs, only):
    assert (may_run(line, WATCHED), runs_only(line, KNOWN)) == (runs, only)


def test_listing_a_shell_does_not_list_what_it_is_given():
    listed = ["bash", "ls"]
    fine = ["bash -c ls", "bash -euo pipefail -c 'ls | ls'", "bash build.sh"]
    more = ["bash -c shred", "bash -c 'ls > a'", "bash -c ''", "ls | bash", "bash -kc 'ls PATH=.'"]
    assert [line for line in fine + more if runs_only(line, listed)] == fine


def test_listing_one_of_bashs_own_commands_does_not_let_it_assign():
    fine = ["printf '%s\\n' a", "set -euo pipefail", "test -f a", "cd a", "source env.sh", "wait"]
    more = ["printf -v PATH .", "printf %n PATH", "set -k", "test -v a", "export A=1", "read A", "eval ls"]
    more += ["source /dev/stdin", "wait -p A", "trap a EXIT", "alias a=b", "time shred"]
    assert [line for line in fine + more if runs_only(line, [line.split()[0]])] == fine


def test_runs_takes_a_listed_path_by_its_base_name():
    assert may_run("bash scripts/deploy.sh live", ["./deploy.sh live"])
    assert not may_run("bash scripts/deploy.sh test", ["./deploy.sh live"])


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("a" * (MAX_CHARACTERS + 1), "longer than"),
        ("echo " + "$(" * 5000, "nested"),
        ("echo " + "${a:-" * 5000, "nested"),
        ("a=(" * 5000, "nested"),
        ("ls | " * 5000, "more than 1,000"),
        (")" * 5000, "more than 1,000"),
    ],
    ids=lambda value: value[:12],
)
def test_huge_or_deep_line_is_refused_with_its_limit(line, named):
    for clause in ("runs: [shred]", "other_than: [ls]"):
        found = violation(rule(f"command: {{arg: line, {clause}}}", effect="ask"), "book", {"line": line})
        assert (found.code, named in found.message) == ("rule_error", True)


def test_runs_gives_up_on_a_long_chain_of_wrappers():
    assert [may_run("nice " * count + "ls", WATCHED) for count in (31, 32)] == [False, True]


def test_long_file_written_by_a_here_document_is_read():
    assert not may_run("cat > a.md <<'E'\n" + "| a | `shred` | $(b) << c |\n" * 5000 + "E", WATCHED)


def test_caller_in_a_hurry_is_not_held_up():
    with budgets.hurried(1e-9), pytest.raises(OverBudget):
        may_run("ls " * 1000, WATCHED)


def test_threads_get_the_same_answers():
    mixed = (lines(RUNS_IT) + lines(EVERYDAY)) * 3
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda line: may_run(line, WATCHED), mixed))
    assert answers == [may_run(line, WATCHED) for line in mixed]


def test_engine_loads_without_the_parser():
    code = "import sys, policies.agent_policy; sys.exit('tree_sitter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_manuals_lines_get_the_answers_that_it_gives():
    page = (ROOT / "docs/reference/shell-lines.md").read_text()
    for part, fires in zip(
        page.split("### `other_than`"),
        [lambda line: may_run(line, ["git push"]), lambda line: not runs_only(line, ["git status", "ls"])],
        strict=True,
    ):
        rows = re.findall(r"^\| `(.+)` \| (fires|passes) \|", part.replace("\\|", "|"), re.MULTILINE)
        assert rows == [(line, "fires" if fires(line) else "passes") for line, _ in rows] != []


@pytest.mark.skipif(not SHARED.exists(), reason="../shared is absent")
def test_shared_lines_get_their_answers():
    text = SHARED.read_text()
    pushes = rule("command: {arg: line, runs: [git push]}")
    known = rule("command: {arg: line, other_than: [git status, echo]}")
    cases = re.findall(r'^ ?(\d+)  (\w+) +(".*")  ', text, re.MULTILINE)
    assert len(cases) == 20
    for number, answer, line in cases:
        arguments = {"line": json.loads(line)}
        if answer != "either":
            assert outcome(pushes, "book", arguments) == ("rule" if answer == "fires" else "allow"), line
        assert outcome(known, "book", arguments) == ("allow" if number in ("13", "14", "16") else "rule"), (
            line
        )
    others = re.findall("`(.+?)`", text.partition("these fire too:")[2].partition("\n\n")[0])
    assert [outcome(known, "book", {"line": line}) for line in others] == ["rule"] * 6
