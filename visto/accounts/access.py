"""What a door asks before it shows anything or reads a body. The answer is the service's or the model's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from visto.accounts import sessions
from visto.accounts.models import User
from visto_core.actors import NOBODY, Actor
from visto_core.visibility import Visible

# The service function that a door leads to, or the model that it shows.
Purpose = Callable[..., Any] | type[Visible]


def actor(request: HttpRequest) -> Actor:
    """Of a page's request."""
    if not isinstance(request.user, User):
        return NOBODY
    # Kept for the request, so that the person's groups are read once.
    person, (known, found) = request.user.actor, vars(request).get("visto_actor", (None, NOBODY))
    if known is not person:
        found = replace(person, logged_in_at=sessions.logged_in_at(request))
        vars(request)["visto_actor"] = person, found
    return found


def person(request: HttpRequest) -> User:
    """Of a page that needs a login."""
    assert isinstance(request.user, User)
    return request.user


def check(actor: Actor, purpose: Purpose) -> None:
    if not (isinstance(purpose, type) and issubclass(purpose, Visible)):
        actor.require(vars(purpose)["permission"])
    elif not purpose.may_be_seen_by(actor):
        # An empty list would say that there are no such rows.
        raise actor.refusal()


def allows(actor: Actor, purpose: Purpose) -> bool:
    try:
        check(actor, purpose)
    except PermissionDenied:
        return False
    return True
