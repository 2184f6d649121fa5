from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from agents import masking
from approvals import decisions
from approvals.models import Approval, ApprovalStatus
from approvals.review import inbox, votes
from visto.admin import diffs
from visto.admin.decision_form import PRESETS, DecisionForm, NotDecided
from visto.admin.routes import ACTION, page, person, show
from visto.admin.wording import holds

EARLIER_CALLS = 20


@page("approvals/<uuid:id>/", "approvals.view_approval")
def review(request: HttpRequest, id: UUID) -> HttpResponse:
    return _review(request, id)


@page("approvals/<uuid:id>/reveal/", "approvals.decide_approval", ACTION)
def reveal(request: HttpRequest, id: UUID) -> HttpResponse:
    return _review(request, id, revealed=decisions.reveal(id, by=person(request)))


@page("approvals/<uuid:id>/decide/", "approvals.decide_approval", ACTION)
def decide(request: HttpRequest, id: UUID) -> HttpResponse:
    try:
        return decided(
            request, DecisionForm(request.POST).decide(id, request.POST.get("digest", ""), person(request))
        )
    except NotDecided as error:
        messages.error(request, str(error))
        return _review(request, id)


def decided(request: HttpRequest, approval: Approval) -> HttpResponse:
    words: dict[str, str] = {
        ApprovalStatus.APPROVED: _("Approved %(tool)s."),
        ApprovalStatus.REJECTED: _("Rejected %(tool)s."),
        ApprovalStatus.PENDING: _("Recorded. %(tool)s still needs other people's approval."),
    }
    messages.success(request, words[approval.status] % {"tool": approval.call.tool})
    return redirect("admin:inbox")


def _review(request: HttpRequest, id: UUID, revealed: dict[str, Any] | None = None) -> HttpResponse:
    approval = inbox.APPROVALS.get(pk=id)
    asked = inbox.request_for(person(request), approval)
    call, stored = asked.call, approval.call
    earlier = stored.run.calls.filter(number__lt=call.number).select_related("policy_version__policy")
    earlier_calls = list(earlier.reverse()[:EARLIER_CALLS])[::-1]
    arguments = call.arguments if revealed is None else revealed
    return show(
        request,
        "review",
        _("Review"),
        asked=asked,
        approval=approval,
        call=call,
        run=call.run,
        calls=masking.masked(stored.run, earlier_calls)[1],
        arguments=arguments,
        email=_as_email(arguments),
        can_reveal=asked.may_decide and arguments != stored.arguments,
        changes=diffs.of_values(call.asked_arguments, call.arguments) if call.was_edited else None,
        reasons=list(holds.reasons(approval)),
        needed=holds.still_needed(asked.missing),
        barred=votes.is_barred(person(request), approval),
        rejected=inbox.rejected_before(stored),
        votes=[
            (vote, masking.redactor(stored.run, [stored]).mask(vote.comment)) for vote in approval.votes.all()
        ],
        presets=PRESETS,
        comment=request.POST.get("comment", ""),
    )


def _as_email(arguments: dict[str, Any]) -> dict[str, Any] | None:
    """Every argument but the body is a header, so that a bcc or an attachment is never out of sight."""
    for to, subject, body in [("to", "subject", "body"), ("destinatario", "asunto", "cuerpo")]:
        if to in arguments and isinstance(arguments.get(body), str):
            labels = {to: pgettext("email", "To"), subject: _("Subject")}
            first = [(label, arguments[key]) for key, label in labels.items() if key in arguments]
            rest = [(key, value) for key, value in arguments.items() if key not in (to, subject, body)]
            return {"headers": first + rest, "body": arguments[body]}
    return None
