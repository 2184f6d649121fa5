"""Runs mutmut on a copy of the tree, and fails on a survivor that survivors.toml does not explain."""

import ast
import difflib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[2]
COPY = ROOT / "build" / "mutants"
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["mutmut"]
BIN = Path(sys.executable).parent
# pytest's exit statuses for a failed test and a broken import, and the signals of a time-out.
KILLED = {1, 3, 4, 24, -24, 36, 152, 255}


def mutated_files():
    paths = (path for pattern in CONFIG["only_mutate"] for path in sorted(ROOT.glob(pattern)))
    return [path.relative_to(ROOT) for path in paths]


def undecorated(source):
    """mutmut skips a decorated function, and every service is one. So decorate it afterwards."""
    module, body = ast.parse(source), []
    for node in module.body:
        body.append(node)
        if isinstance(node, ast.AsyncFunctionDef):
            # The fast path's writes need PostgreSQL, which these tests do not use. This hides them from mutmut.
            node.decorator_list.append(ast.parse("(lambda function: function)").body[0].value)
        elif isinstance(node, ast.FunctionDef):
            while node.decorator_list:
                body += ast.parse(f"{node.name} = {ast.unparse(node.decorator_list.pop())}({node.name})").body
    module.body = body
    return ast.unparse(module) + "\n"


def copy_tree():
    for name in [*CONFIG["source_paths"], *CONFIG["also_copy"], "tests"]:
        for stale in [COPY / name, *([COPY / "mutants" / name] if name == "tests" else [])]:
            shutil.rmtree(stale, ignore_errors=True)
        shutil.copytree(ROOT / name, COPY / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", COPY)
    for path in mutated_files():
        (COPY / path).write_text(undecorated((ROOT / path).read_text()))
    with (COPY / "tests/conftest.py").open("a") as conftest:
        conftest.write("\nfrom tests.mutants.plugin import *\n")


def run_mutmut(names):
    # Python never looks again at a folder on its path that was missing at the start.
    (COPY / "mutants").mkdir(exist_ok=True)
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")
    }
    with TemporaryDirectory() as scratch:
        env = inherited | {
            "VISTO_DATA_DIR": scratch,
            "MIGRATED": f"{scratch}/visto.sqlite3",
            "TMPDIR": scratch,
            # Or what is imported early comes from the checkout, and an edit there fails every test.
            "PYTHONPATH": str(COPY / "mutants"),
        }
        migrate = [BIN / "visto", "migrate", "--verbosity", "0"]
        subprocess.run(migrate, env=env | {"PYTHONPATH": str(COPY)}, check=True)
        subprocess.run([BIN / "mutmut", "run", *names], env=env, cwd=COPY, check=True)


def results(patterns):
    """Each mutant's name, whether it was killed, and its change."""
    for path in mutated_files():
        tree = ast.parse((COPY / "mutants" / path).read_text())
        functions = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        for name, status in json.loads((COPY / "mutants" / f"{path}.meta").read_text())[
            "exit_code_by_key"
        ].items():
            if patterns and not any(fnmatch(name, pattern) for pattern in patterns):
                continue
            yield name, status in KILLED, status in KILLED or change(name, functions)


def change(name, functions):
    """Like `policies.engine.judging.enforce: if found [and -> or] found`, which survives a change of line numbers."""
    module, _, mutant = name.rpartition(".")
    function = mutant.partition("__mutmut_")[0]
    old, new = (
        re.findall(r"\w+\s*|\W\s*", re.sub(r"\s+", " ", ast.unparse(functions[each]).replace(each, "", 1)))
        for each in (f"{function}__mutmut_orig", mutant)
    )
    edits = [
        edit for edit in difflib.SequenceMatcher(None, old, new, False).get_opcodes() if edit[0] != "equal"
    ]
    (_, start, _, new_start, _), (_, _, end, _, new_end) = edits[0], edits[-1]
    before, after = "".join(old[start:end])[:40].strip(), "".join(new[new_start:new_end])[:40].strip()
    place = f"{module}.{function[2:].replace('ǁ', '.')}"
    return f"{place}: {''.join(old[max(start - 6, 0) : start])}[{before} -> {after}] {''.join(old[end : end + 2])}".strip()


def main():
    copy_tree()
    run_mutmut(sys.argv[1:])
    reasons = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())["reason"]
    counts, unexplained = Counter(), []
    for name, is_killed, its_change in results(sys.argv[1:]):
        why = (
            "killed"
            if is_killed
            else next((each["why"] for each in reasons if its_change in each["changes"]), "")
        )
        counts[why or "UNEXPLAINED"] += 1
        if not why:
            unexplained.append(f"{name}\t{its_change}")
    print(*unexplained, f"\n{counts.total()} mutants", sep="\n")
    for why, count in counts.most_common():
        print(f"{count:>6}  {why}")
    return bool(unexplained)


if __name__ == "__main__":
    sys.exit(main())
