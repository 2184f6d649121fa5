"""What a click on one of Visto's buttons does.

Whoever has the app's signing secret can make up a click in anybody's name. So Approve and Reject decide
nothing: they have Slack show the linked account a private prompt, whose button holds a secret. Only that
secret decides, and neither the signing secret nor a token reads it.
"""

import secrets
from dataclasses import dataclass
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied
from django.db import transaction
from django.utils.translation import gettext as _

from approvals import decisions
from approvals.errors import Conflict, LoginTooOld, StaleDigest
from approvals.models import Approval, ApprovalStatus
from approvals.notifications import outbox, slack_blocks
from approvals.notifications.messages import Message
from approvals.notifications.models import Channel, Delivery
from approvals.notifications.slack_blocks import Button, Payload
from approvals.review import inbox
from visto.accounts import slack_links, slack_prompts
from visto_core.actors import Actor
from visto_core.outbound.slack import Workspace

_REFUSALS = (Conflict, PermissionDenied, ObjectDoesNotExist)


@dataclass(frozen=True)
class Click:
    """As its sender tells it."""

    button: Button
    channel_id: int
    # The rest of the button's value.
    words: tuple[str, ...]
    workspace: str
    # Of Enterprise Grid. Its members have one ID in all its workspaces.
    organization: str | None
    member: str
    at: str
    response_url: str

    @property
    def clicker(self) -> str:
        return f"{self.workspace} {self.member}"

    def is_from(self, workspace: Workspace) -> bool:
        """Say whether the member's ID means the same there. On Grid, a click may name another workspace."""
        if workspace.organization and workspace.organization in (self.organization, self.workspace):
            return True
        return self.workspace == workspace.id


@dataclass(frozen=True)
class Reply:
    """For the clicker's eyes alone."""

    payload: Payload
    replaces_the_prompt: bool = False


def ask(click: Click, channel: Channel, workspace: Workspace) -> Reply:
    """`workspace` is where Slack says that the channel's token writes, and so where the reply goes."""
    link = slack_links.find(workspace.id, click.member)
    if link is None or not click.is_from(workspace):
        words = _("Clicks reach Visto.") if click.button == Button.TEST else _("This click changed nothing.")
        advice = _("Your Slack account is not linked to Visto. Link it on your account page there.")
        return Reply(_saying(words, advice, url=f"{settings.PUBLIC_URL}/admin/account/"))
    if link.person.must_sign_in:
        advice = _("Log in to Visto with single sign-on. Your clicks then count again.")
        return Reply(_saying(_("This click changed nothing."), advice, url=f"{settings.PUBLIC_URL}/admin/"))
    if click.button == Button.TEST:
        return Reply(
            _saying(_("Clicks reach Visto."), _("Yours count as %(person)s.") % {"person": link.person})
        )
    approval_id, digest = UUID(click.words[0]), click.words[1]
    secret = secrets.token_urlsafe(32)
    try:
        approval = _shown_in(channel, approval_id, digest, link.person.actor)
        # Tried and undone, so that nobody is asked to confirm what would be refused.
        with transaction.atomic():
            _decide(click.button, approval_id, digest, link.person.actor)
            transaction.set_rollback(True)
        slack_prompts.remember(
            secret,
            link,
            channel,
            clicker=click.clicker,
            at=click.at,
            approval=approval_id,
            digest=digest,
            choice=click.button,
        )
    except _REFUSALS as refusal:
        return Reply(_refused(refusal, approval_id))
    return Reply(slack_blocks.prompt(approval, click.button, str(link.person), f"{channel.pk} {secret}"))


def confirm(click: Click, channel: Channel) -> Reply:
    prompt = slack_prompts.spend(click.words[0], channel, click.clicker)
    if prompt is None:
        words = _(
            "This button has been used, or is too old. If the call still waits, start again from its message."
        )
        return Reply(_saying(_("This click changed nothing."), words))
    person = prompt.link.person.actor
    try:
        _shown_in(channel, prompt.approval, prompt.digest, person)
        approval = _decide(Button(prompt.choice), prompt.approval, prompt.digest, person)
    except _REFUSALS as refusal:
        return Reply(_refused(refusal, prompt.approval), replaces_the_prompt=True)
    outcomes: dict[str, str] = {
        ApprovalStatus.APPROVED: _("Approved %(tool)s."),
        ApprovalStatus.REJECTED: _("Rejected %(tool)s."),
        ApprovalStatus.PENDING: _("Recorded. %(tool)s still needs other people's approval."),
    }
    said = outcomes[approval.status] % {"tool": approval.call.tool}
    return Reply(_saying(said, url=approval.url), replaces_the_prompt=True)


def _shown_in(channel: Channel, approval_id: UUID, digest: str, person: Actor) -> Approval:
    """Refuse what this channel has no buttons for."""
    approval = inbox.approvals(person).get(pk=approval_id)
    if not outbox.may_carry(channel, Delivery(run=approval.run)):
        raise Approval.DoesNotExist
    # Or an edit and its undoing, between here and the decision, would have another call shown.
    if approval.call.shown_digest != digest:
        raise StaleDigest
    if obstacle := slack_blocks.why_only_a_link(approval):
        raise Conflict(obstacle)
    return approval


def _decide(choice: Button, approval_id: UUID, digest: str, person: Actor) -> Approval:
    service = decisions.approve if choice == Button.APPROVE else decisions.reject
    return service(approval_id, by=person, digest=digest)


def _refused(refusal: Exception, approval_id: UUID) -> Payload:
    why = str(refusal)
    if isinstance(refusal, ObjectDoesNotExist):
        why = _("This request is not yours to decide.")
    elif isinstance(refusal, StaleDigest):
        why = _("This call has been edited since it was shown to you. Look at it again.")
    elif isinstance(refusal, LoginTooOld):
        why = _("Approving this call needs a recent login, so approve it in Visto.")
    return _saying(_("This click changed nothing."), why, url=Approval(id=approval_id).url)


def _saying(title: str, *lines: str, url: str = "") -> Payload:
    return slack_blocks.notice(Message(title, list(lines), url, {}))
