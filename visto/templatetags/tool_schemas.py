from django import template

from agents.upstreams import schemas

register = template.Library()


@register.filter
def unchecked_keywords(accepted_json: str) -> str:
    return ", ".join(schemas.unchecked_keywords(accepted_json))
