"""The options that choose an agent's stored runs."""

from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.fields.json import KeyTransform

from agents.models import Agent, Origin, Run
from visto.management.base import named
from visto_core import canonical
from visto_core.actors import COMMAND_LINE


def add_arguments(parser: ArgumentParser, *, needs_an_agent: bool = True) -> None:
    parser.add_argument("--agent", required=needs_an_agent)
    parser.add_argument("--origin", choices=Origin.values, help="only runs of this origin")
    add_label(parser, "only runs with this label; may be repeated")


def add_label(parser: ArgumentParser, help: str) -> None:
    parser.add_argument("--label", type=_pair, action="append", default=[], metavar="KEY=VALUE", help=help)


def runs(options: dict[str, Any]) -> QuerySet[Run]:
    found = (
        Run.objects.visible_to(COMMAND_LINE)
        if options["agent"] is None
        else named(Agent, options["agent"]).runs.all()
    )
    if options["origin"]:
        found = found.filter(origin=options["origin"])
    for index, (key, text) in enumerate(options["label"]):
        alias = f"label{index}"
        matching = Q(**{alias: text})
        # trial=1 may have been stored as a number.
        with suppress(ValueError):
            matching |= Q(**{alias: canonical.loads(text, may_round=True)})
        found = found.alias(**{alias: KeyTransform(key, "labels")}).filter(matching)
    return found


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise ArgumentTypeError("write it like version=2")
    return key, value
