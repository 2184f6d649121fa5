"""A folder of files, as the body of `POST apply`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError as DjangoValidationError
from rest_framework.exceptions import ValidationError
from rest_framework.serializers import ChoiceField, ListField

from policies import files
from policies.format.spelling import suggest
from policies.format.syntax import Document, InvalidFile, Problem
from visto.api.problems import sentences
from visto.setup.kinds import RESOURCES
from visto.setup.kinds.description import Field, lowered

_FOLDERS = [plural for plural, kind in RESOURCES.items() if kind.has_files and plural != "teams"]
_SUFFIXES = (".yaml", ".yml", ".json")
# In the name of a file that another names, and that describes nothing by itself.
_ATTACHED = ".openapi."
_LAYOUT = (
    f"Put it in {'/, '.join(_FOLDERS[:-1])}/ or {_FOLDERS[-1]}/, at the top or in teams/NAME/. "
    "A team is teams/NAME.yaml."
)


class BadFolder(Exception):
    """With a line for each mistake."""


def read(folder: Path, *, managed: bool = False) -> tuple[dict[str, list[dict[str, Any]]], list[str]]:
    """The body, and the warnings of its policies."""
    if not folder.is_dir():
        raise BadFolder(
            f"{folder} is not a folder." + " For one policy, run: visto policy apply" * folder.is_file()
        )
    found: dict[tuple[str, str], tuple[Path, dict[str, Any]]] = {}
    problems: list[str] = []
    warnings: list[str] = []
    teams = set()
    fields: dict[str, Any]
    for path in _files(folder):
        try:
            kind, team, name = _place(path.relative_to(folder))
            if kind == "policies":
                policy, its_warnings = files.check(text := files.read(path))
                warnings += [f"{path}, {warning}" for warning in its_warnings]
                fields = {
                    "name": policy.name,
                    "text": text,
                    "team": team,
                    **({"managed": True} if managed else {}),
                }
            else:
                fields = _fields(Document(files.read(path)), path.parent, kind, team, name)
            if (key := (kind, fields["name"])) in found:
                raise BadFolder(f"{found[key][0]} describes {fields['name']} too.")
            found[key] = path, fields
            teams |= {team} if team else set()
        except InvalidFile as error:
            problems += [f"{path}, {problem}" for problem in error.problems]
        except BadFolder as error:
            problems.append(f"{path}: {error}")
    if problems or not found:
        raise BadFolder("\n".join(problems) or f"{folder} has no YAML or JSON file.")
    body: dict[str, list[dict[str, Any]]] = {
        "teams": [{"name": team} for team in sorted(teams) if ("teams", team) not in found]
    }
    for (kind, _name), (_path, fields) in found.items():
        body.setdefault(kind, []).append(fields)
    return body, warnings


def _files(folder: Path) -> Iterator[Path]:
    """What starts with a dot belongs to git, a CI system or an editor."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _files(path)
        elif path.suffix.lower() in _SUFFIXES and _ATTACHED not in path.name.lower():
            yield path


def _place(path: Path) -> tuple[str, str | None, str]:
    """Its kind, its team, and the name that it has unless it gives one."""
    match [part.lower() for part in path.with_suffix("").parts]:
        case ["teams", team] | ["teams", team, "team"]:
            return "teams", None, team
        case ["teams", team, kind, _, *_] if kind in _FOLDERS:
            return kind, team, path.stem
        case [kind, _, *_] if kind in _FOLDERS:
            return kind, None, path.stem
    raise BadFolder(f"Its place does not say what it is. {_LAYOUT}")


def _fields(document: Document, folder: Path, kind: str, team: str | None, name: str) -> dict[str, Any]:
    def refuse(key: str, message: str) -> InvalidFile:
        return InvalidFile(document.problem((key,), message))

    given = {} if document.value is None else document.value
    if not isinstance(given, dict):
        raise InvalidFile(Problem("Write keys and values here, one to a line, like `description: Pays`."))
    described = RESOURCES[kind]
    known = {each.name: each for each in described.fields if each.api is not None and not each.api.read_only}
    keys = [*known, *(f"{key}_from" for key, each in known.items() if each.is_secret and not each.from_path)]
    # So that a file cannot have any other secret of the machine, such as VISTO_TOKEN, sent somewhere.
    prefix = f"VISTO_{described.type.upper()}_"
    fields = {key: each.default for key, each in known.items() if each.default is not None}
    fields["name"] = name
    if "team" in known:
        fields["team"] = team
    for key, value in given.items():
        if key not in keys:
            raise refuse(key, f"This key is unknown. {suggest(key, keys) or 'Use ' + ', '.join(keys) + '.'}")
        if value is None:
            raise refuse(key, "This key has no value. Give it one, or remove it.")
        if key.endswith("_from"):
            if not (isinstance(value, str) and value.startswith(prefix)):
                raise refuse(key, f"Name an environment variable that starts with {prefix}.")
            if (key := key.removesuffix("_from")) in given:
                raise refuse(key, f"Give {key} or {key}_from, and not both.")
            if not (secret := os.environ.get(value, "").strip()):
                raise refuse(f"{key}_from", f"{value} is not set.")
            value = secret
        elif read_file := known[key].from_path:
            # So that a file cannot have any other file of the machine sent somewhere.
            if not isinstance(value, str) or Path(value).name != value or _ATTACHED not in value.lower():
                raise refuse(key, f"Name a file beside this one, like {name}{_ATTACHED}yaml.")
            try:
                value = read_file(folder / value)
            except DjangoValidationError as error:
                raise refuse(key, " ".join(error.messages)) from None
        fields[key] = _as_meant(known[key], value)
    for key, each in known.items():
        if each.is_required and key not in fields:
            raise refuse(key, "This key is missing. Add it.")
    if team and fields["team"] != team:
        raise refuse("team", f"Its folder puts it in the team {team}. Remove this key, or move the file.")
    if kind == "teams" and str(fields["name"]).lower() != name:
        raise refuse("name", f"Its place names it {name}. Remove this key, or rename the file.")
    if fields.get("kind") == "webhook" and "secret" not in fields:
        advice = "Add `secret_from: VISTO_CHANNEL_NAME`, and set that to: whsec_$(openssl rand -base64 32)"
        raise refuse("kind", f"A webhook needs its signing secret. {advice}")
    try:
        described.shape().run_validation(fields)
    except ValidationError as error:
        details: Any = error.detail
        raise InvalidFile(
            *(document.problem((key,), sentences(said)) for key, said in details.items())
        ) from None
    return fields | ({"name": name} if kind == "teams" else {})


def _as_meant(field: Field, value: Any) -> Any:
    if field.from_file:
        return field.from_file(value)
    if isinstance(field.api, ListField) and isinstance(value, str):
        return value.replace(",", " ").split()
    return lowered(value) if isinstance(field.api, ChoiceField) else value
