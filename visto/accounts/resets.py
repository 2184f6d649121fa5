"""A mailed link with which a person sets their own password. Whoever asks for it never sees it."""

from datetime import timedelta

from django.conf import settings
from django.core import signing
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from audit import log
from audit.actions import Action
from visto.accounts import people
from visto.accounts.models import User
from visto_core import canonical, clock
from visto_core.actors import Actor, Permission, requires
from visto_core.outbound import mail
from visto_core.outbound.errors import NoAnswer, NotSent

# A change would void what was made with it.
_SALT = "visto.accounts.resets"

LIFETIME = timedelta(hours=1)


@requires(Permission.ADMINISTER, alone=True)
def send(user: User, *, by: Actor) -> None:
    """Raises ValidationError unless a mail server took it. It waits for one, so call it in no transaction."""
    user = User.objects.get(pk=user.pk)
    check(user)
    # First, so that no link exists that the log does not know of.
    with transaction.atomic():
        log.record(Action.USER_RESET_REQUESTED, actor=by, data={"user": user.username, "email": user.email})
    try:
        receipt = mail.send(_("Set your Visto password"), _body(user), [user.email])
    except NotSent as error:
        raise ValidationError(_("The mail was not sent: %(why)s.") % {"why": error}) from None
    except NoAnswer:
        raise ValidationError(
            _("The mail server did not answer, so the mail may not have been sent.")
        ) from None
    if receipt.went_to != mail.Destination.SERVER:
        raise ValidationError(_("The mail was not sent, because EMAIL_URL names no mail server."))


def check(user: User) -> None:
    """Raises ValidationError if this person cannot be sent a link."""
    name = {"name": user.username}
    # A password would keep working after the provider had shut them out.
    if not settings.LOCAL_PASSWORDS or (hasattr(user, "identity") and not user.has_usable_password()):
        raise ValidationError(_("%(name)s logs in with single sign-on, so nothing was sent.") % name)
    if not (user.is_active and user.role):
        raise ValidationError(_("%(name)s is switched off or has no role, so nothing was sent.") % name)
    if not user.email:
        raise ValidationError(_("%(name)s has no email address, so nothing was sent.") % name)


def owner(token: str) -> User:
    """Raises PermissionDenied unless the link still works."""
    try:
        id, state, until = signing.loads(token, salt=_SALT)
    except signing.BadSignature:
        raise PermissionDenied from None
    user = User.objects.filter(pk=id).first()
    is_current = user and constant_time_compare(state, _state(user)) and clock.now().timestamp() <= until
    if not (user and is_current and settings.LOCAL_PASSWORDS):
        raise PermissionDenied
    return user


@transaction.atomic
def use(token: str, password: str) -> None:
    """It logs nobody in, so a second factor is still asked for."""
    User.objects.select_for_update(no_key=True).get(pk=owner(token).pk)
    # Again, now that nobody else can be using it.
    user = owner(token)
    people.set_password(user, password, by=user.actor)


def _state(user: User) -> str:
    """A new password or address ends every link, and so does being switched off."""
    parts = canonical.dumps([user.password, user.email, user.session_epoch, user.is_active])
    return salted_hmac(_SALT, parts, algorithm="sha256").hexdigest()[:32]


def _body(user: User) -> str:
    token = signing.dumps([user.pk, _state(user), int((clock.now() + LIFETIME).timestamp())], salt=_SALT)
    link = f"{settings.PUBLIC_URL}{reverse('admin:reset_password')}?{urlencode({'token': token})}"
    opening = _("An admin has sent you this link to set the password of %(name)s in Visto.")
    closing = _("It works once, within an hour. If you do not use it, nothing changes.")
    return f"{opening % {'name': user.username}}\n\n{link}\n\n{closing}\n"
