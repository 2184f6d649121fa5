"""The statement that every request with a person's token makes."""

from agents.storage import lookups
from visto.accounts.models import User
from visto_core import sql

_OWNS_TOKEN = f"is_active AND id = (SELECT user_id FROM accounts_token WHERE {lookups.WORKS})"


def owner_of_token(digest: str) -> User | None:
    """Return the active person whose token this is, if the token still works."""
    found = sql.instances(User, _OWNS_TOKEN, key=digest, now=lookups.now())
    return next(iter(found), None)
