"""Filters for an argument that a clause has laid out."""

from collections.abc import Sequence
from itertools import groupby

from django import template
from django.utils.html import format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import gettext

from policies.clauses.phrases import Phrase
from visto.templatetags.visto import visible

register = template.Library()


@register.filter
def worded(phrase: Phrase) -> str:
    return phrase.render(gettext)


@register.filter
def marked_up(parts: Sequence[tuple[str, str]]) -> SafeString:
    """Set comments and quoted texts apart, so that neither can pass for code."""
    runs = []
    for kind, run in groupby(
        parts, lambda part: part[0] if part[0] in ("comment", "string", "quoted") else ""
    ):
        runs.append((kind or "code", visible("".join(text for _, text in run))))
    return format_html_join("", '<span data-part="{}">{}</span>', runs)
