from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from agents.models import Call, CallStatus
from approvals.review import inbox, statistics
from visto.admin.routes import page, person, show
from visto.admin.wording.holds import CAUSES


@page("", "approvals.view_approval")
def home(request: HttpRequest) -> HttpResponse:
    recent = statistics.recent()
    return show(
        request,
        "home",
        _("Home"),
        statistics=recent,
        waiting=inbox.waiting().count(),
        first=[inbox.request_for(person(request), approval) for approval in inbox.waiting()[:5]],
        in_doubt=Call.objects.filter(status=CallStatus.UNKNOWN).count(),
        refusals=sum(day.refusals for day in recent.days),
        tallest=max(day.total for day in recent.days),
        causes=[(code, CAUSES.get(code, code), count) for code, count in recent.causes],  # type: ignore[call-overload]
    )
