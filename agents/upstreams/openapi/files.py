"""Reading an OpenAPI file, as JSON or YAML, into plain values of a bounded size."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import yaml
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from visto_core import canonical
from visto_core.outbound import http
from visto_core.outbound.errors import NoAnswer, NotSent

Node = dict[str, Any]
MOST_BYTES = 16 * 2**20
_SECONDS = 30
# As YAML 1.2 has them, which OpenAPI prescribes: `no` and `2024-01-31` are texts.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_FRACTION = re.compile(r"[-+]?([0-9]*\.[0-9]+|[0-9]+\.|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?")


class BadFile(ValidationError):
    """The whole file is refused."""


def load(source: str) -> Node:
    """Read the file at a path or an address. It may wait for a host, so call it in no transaction."""
    if source.lower().startswith(("http://", "https://")):
        return fetch(source)
    return read(Path(source))


def read(path: Path) -> Node:
    try:
        with path.open("rb") as file:
            return parse(file.read(MOST_BYTES + 1))
    except OSError as error:
        raise _unreadable(f"{path}: {error.strerror}") from None


def fetch(url: str) -> Node:
    try:
        answer = http.send(
            url, None, {}, method="GET", seconds=_SECONDS, most_bytes=MOST_BYTES + 1, redirects=3
        )
    except (NotSent, NoAnswer) as error:
        raise _unreadable(str(error)) from None
    if not answer.is_success:
        raise _unreadable(f"HTTP {answer.status}")
    return parse(answer.body)


def parse(content: str | bytes) -> Node:
    if len(content) > MOST_BYTES:
        raise _too_large()
    try:
        if isinstance(content, bytes):
            content = content.decode(json.detect_encoding(content))
        text = content.removeprefix("\ufeff")
        is_json = text.lstrip().startswith("{")
        document = canonical.loads(text, may_round=True) if is_json else _from_yaml(text)
        canonical.check(document, "It")
    except UnicodeError:
        raise BadFile(_("Save the OpenAPI file as UTF-8.")) from None
    except (ValueError, yaml.YAMLError) as error:
        raise _unreadable(" ".join(str(error).split())[:300]) from None
    if document is None:
        raise BadFile(_("The OpenAPI file is empty."))
    version = document.get("openapi") if isinstance(document, dict) else None
    if not re.match(r"3\.[01](\.|$)", str(version)):
        raise BadFile(_("This is not OpenAPI 3.0 or 3.1. Convert a Swagger 2.0 file first."))
    if not isinstance(document.get("paths"), dict):
        raise BadFile(_("The OpenAPI file has no paths."))
    return document


def as_text(document: Node) -> str:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"))


def base_url(document: Node, source: str = "") -> str:
    """Return the address of the file's first server, or nothing. A relative one starts from `source`."""
    try:
        server = (document.get("servers") or [{"url": "/"}])[0]
        url = re.sub(r"\{(.*?)\}", lambda name: str(server["variables"][name[1]]["default"]), server["url"])
        return http.checked_url(urljoin(source, url))
    except (LookupError, TypeError, ValueError):
        return ""


def _unreadable(why: str) -> BadFile:
    return BadFile(_("The OpenAPI file cannot be read: %(why)s") % {"why": why})


def _too_large() -> BadFile:
    return BadFile(_("An OpenAPI file can be 16 MiB at most, with its YAML aliases written out."))


@dataclass
class _Open:
    """A list or a mapping whose end has not come."""

    value: Any
    anchor: str | None
    size_before: int
    key: str | None = None

    def add(self, value: Any, line: int) -> None:
        if isinstance(self.value, list):
            self.value.append(value)
            return
        if self.key is None:
            if not isinstance(value, str) or value in self.value:
                raise ValueError(f"The key on line {line} is repeated, or is no text.")
            self.key = value
            return
        self.value[self.key] = value
        self.key = None

    def close(self) -> Any:
        if isinstance(self.value, dict) and "<<" in self.value:
            merged = self.value.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    raise ValueError("Only mappings can be merged with <<.")
                self.value = other | self.value
        return self.value


def _from_yaml(text: str) -> Any:
    """Build it from the parser's events, since the library's loader has no limit on nesting or aliases."""
    stack = [_Open([], None, 0)]
    anchors: dict[str, tuple[Any, int]] = {}
    size = 0
    event: Any
    for event in yaml.parse(text, yaml.CSafeLoader):
        line = event.start_mark.line + 1
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor, size))
            size += 2
            if len(stack) > canonical.MAX_DEPTH:
                raise ValueError(f"It is nested more than {canonical.MAX_DEPTH} deep.")
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            value, anchor, size_before = ended.close(), ended.anchor, ended.size_before
        elif isinstance(event, yaml.ScalarEvent):
            is_a_key = isinstance(stack[-1].value, dict) and stack[-1].key is None
            value = event.value if is_a_key or not event.implicit[0] else _plain(event.value)
            anchor, size_before = event.anchor, size
            size += len(event.value) + 3
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(f"The alias on line {line} is inside its own anchor, or has none.")
            value, its_size = anchors[event.anchor]
            anchor, size_before = None, size
            size += its_size
        else:
            continue
        if size > MOST_BYTES:
            raise _too_large()
        if anchor:
            anchors[anchor] = value, size - size_before
        stack[-1].add(value, line)
    documents = [each for each in stack[0].value if each is not None]
    if len(documents) > 1:
        raise ValueError("It has more than one YAML document.")
    return documents[0] if documents else None


def _plain(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _WHOLE.fullmatch(text):
        return int(text)
    return float(text) if _FRACTION.fullmatch(text) else text
