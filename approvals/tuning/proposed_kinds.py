"""Kinds for a draft, from tools' annotations and names. They are guesses, for a person to check."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.utils.translation import gettext as _

from approvals.tuning import tool_names
from approvals.tuning.known_tools import KnownTool
from approvals.tuning.tool_names import word_set

# A member of a kind as a file has it, and why it is there.
Proposed = tuple[Any, str]

_WEB = word_set("web browse browser scrape crawl url http internet navegar")
_FROM_OTHERS = word_set(
    """mail email emails gmail inbox message messages comment comments issue issues ticket tickets review
    reviews correo correos mensaje mensajes comentario comentarios"""
)
_PRIVATE = word_set(
    """customer customers user users account accounts contact contacts employee employees patient patients
    salary salaries payroll invoice invoices crm sql database drive file files mail email emails gmail inbox
    cliente clientes usuario usuarios cuenta cuentas empleado empleados nomina factura facturas archivo
    archivos correo correos"""
)
_SENDS = word_set(
    "send post publish upload share forward reply notify tweet enviar publicar subir compartir notificar"
)
_NETWORK = ["curl", "wget"]
_PRINTERS = ["cat", "grep", "head", "tail"]


def of(tools: Sequence[KnownTool]) -> dict[str, list[Proposed]]:
    """Return the kinds that have any member."""
    found: dict[str, list[Proposed]] = {"untrusted": [], "private": [], "outward": []}
    for tool in sorted(tools, key=lambda tool: tool.name):
        for kind, member, why in _kinds_of(tool):
            found[kind].append((member, why))
    return {kind: members for kind, members in found.items() if members}


def _kinds_of(tool: KnownTool) -> Iterator[tuple[str, Any, str]]:
    if line := tool.shell_line:
        for kind, programs in (("untrusted", _NETWORK), ("private", _PRINTERS), ("outward", _NETWORK)):
            member = {"tool": tool.name, "command": {"arg": line, "runs": programs}}
            yield kind, member, _("a shell: add the other programs that do this")
        return
    words = set(tool_names.words(tool.name))
    sends = not tool.read_only and not _SENDS.isdisjoint(tool_names.words(tool_names.own_name(tool.name)))
    may_read = tool.read_only or not (sends or tool_names.acts(tool.name))
    takes_an_address = not {"url", "urls", "uri"}.isdisjoint(name.lower() for name in tool.arguments)

    if tool.is_open_world:
        for kind in ("untrusted", "outward") if may_read else ("outward",):
            yield kind, tool.name, _("its upstream says that it reaches the outside world")
    elif takes_an_address or words & _WEB:
        for kind in ("untrusted", "outward") if may_read else ("outward",):
            yield kind, tool.name, _("it seems to reach the web, and a request can carry data")
    elif sends:
        yield "outward", tool.name, _("its name says that it sends")
    elif may_read and words & _FROM_OTHERS:
        yield "untrusted", tool.name, _("its name says that it reads what other people wrote")

    if may_read and tool_names.reads_secrets(tool.name):
        yield "private", tool.name, _("its name speaks of secrets")
    elif may_read and (tool.path or words & _PRIVATE):
        yield "private", tool.name, _("its name says that it reads files or people's data")
