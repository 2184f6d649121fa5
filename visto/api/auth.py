from django.contrib.auth.models import AnonymousUser
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from agents import keys
from visto.accounts import access, people
from visto.oauth import tokens
from visto.oauth.models import Audience
from visto_core.actors import Actor

# Where the dispatcher finds who sent a request.
CALLER = "visto.caller"


def secret_in(header: str) -> str | None:
    scheme, _, secret = header.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def _actor_with(secret: str) -> Actor | None:
    if secret.startswith(keys.PREFIX):
        return keys.agent_for(secret)
    if secret.startswith(tokens.ACCESS_PREFIX):
        holder = tokens.holder_of(secret, Audience.API)
        return holder.actor if holder else None
    try:
        return people.person_for(secret)
    except people.SignInTooOld as reason:
        raise AuthenticationFailed(str(reason)) from None


class BearerAuthentication(BaseAuthentication):
    """`request.auth` becomes the Actor that has this key or token."""

    def authenticate(self, request: Request) -> tuple[AnonymousUser, Actor] | None:
        if (secret := secret_in(request.META.get("HTTP_AUTHORIZATION", ""))) is None:
            return None
        actor = _actor_with(secret)
        if actor is None:
            raise AuthenticationFailed("This token is unknown, expired or revoked.")
        request.META[CALLER] = str(actor)
        return AnonymousUser(), actor

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ByPurpose(BasePermission):
    """Refuses, before the body is read, whoever the view's service or model would refuse."""

    def has_permission(self, request: Request, view: object) -> bool:
        if not isinstance(request.auth, Actor):
            return False
        own = vars(type(view))
        reads = request.method in ("GET", "HEAD") and "reading_purpose" in own
        access.check(request.auth, own["reading_purpose" if reads else "purpose"])
        return True
