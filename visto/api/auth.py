from django.contrib.auth.models import AnonymousUser
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from agents import keys
from agents.models import Agent
from visto.accounts import people
from visto.accounts.models import User


class BearerAuthentication(BaseAuthentication):
    """An agent's key makes `request.auth` that agent. A person's token makes `request.user` that person."""

    def authenticate(self, request: Request) -> tuple[User | AnonymousUser, Agent | None] | None:
        scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        secret = secret.strip()
        if secret.startswith(keys.PREFIX):
            if agent := keys.agent_for(secret):
                return AnonymousUser(), agent
        elif person := people.person_for(secret):
            return person, None
        raise AuthenticationFailed("This token is unknown or revoked.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ByCaller(BasePermission):
    """A view lets agents in with `for_agents`, and people with `permission`. By default nobody gets in."""

    def has_permission(self, request: Request, view: object) -> bool:
        if isinstance(request.auth, Agent):
            self.message = "An agent's key cannot do this. Use a person's token."
            return getattr(view, "for_agents", False)
        permission = getattr(view, "permission", None)
        self.message = "Your role cannot do this." if permission else "Only an agent's key can do this."
        return permission is not None and request.user.has_perm(permission)
