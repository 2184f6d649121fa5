"""The link that makes the first admin. People are never deleted, so it works once."""

from datetime import timedelta

from django.conf import settings
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.urls import reverse

from visto.accounts import people
from visto.accounts.models import Role, User
from visto_core.actors import VISTO

# A change would void what was made with it.
_SALT = "visto.accounts.first_admin"

LIFETIME = timedelta(hours=24)


def link() -> str | None:
    """With single sign-on, the provider says who is an admin."""
    if settings.OIDC or User.objects.exists():
        return None
    return f"{settings.PUBLIC_URL}{reverse('admin:welcome')}?token={signing.dumps('', salt=_SALT)}"


def is_good(token: str) -> bool:
    try:
        signing.loads(token, salt=_SALT, max_age=LIFETIME)
    except signing.BadSignature:
        return False
    return not User.objects.exists()


@transaction.atomic
def add(token: str, username: str, password: str, email: str) -> User:
    if not is_good(token):
        raise PermissionDenied
    user = people.add(username, Role.ADMIN, by=VISTO, password=password, email=email)
    # Its audit entry has taken the chain's lock, so whoever else came at the same time is in sight now.
    if User.objects.count() > 1:
        raise PermissionDenied
    return user
