"""How a page joins the admin. Each names the service that it leads to, or the model that it shows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from approvals.errors import Conflict
from visto.accounts import access
from visto.accounts.access import Purpose
from visto.pages import addresses
from visto.pages.forms import once
from visto.setup import proposals
from visto_core.visibility import Visible

View = Callable[..., HttpResponseBase]
FORM = ("GET", "HEAD", "POST")
ACTION = ("POST",)


@dataclass(frozen=True)
class Page:
    route: str
    name: str
    purpose: Purpose
    view: View


PAGES: list[Page] = []


def page(route: str, purpose: Purpose, methods: tuple[str, ...] = ("GET", "HEAD")) -> Callable[[View], View]:
    """Serve the function at /admin/ROUTE, under the URL name admin:FUNCTION."""

    def register(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
            access.check(access.actor(request), purpose)
            if request.method not in methods:
                response = render(request, "405.html", {"back": addresses.came_from(request)}, status=405)
                response["Allow"] = ", ".join(methods)
                return response
            answer = partial(_answer, view, request, kwargs)
            return once.answer(request, answer) if request.method == "POST" else answer()

        vars(guarded)["methods"] = methods
        PAGES.append(Page(route, view.__name__, purpose, guarded))
        return view

    return register


def _answer(view: View, request: HttpRequest, kwargs: dict[str, Any]) -> HttpResponseBase:
    """Call the view. What a service refuses is said on the page that the form came from."""
    try:
        return view(request, **kwargs)
    except ObjectDoesNotExist:
        raise Http404 from None
    except proposals.NeedsSecond as needed:
        proposal = proposals.propose(needed)
        if needed.leavers:
            words = _("%(name)s is switched off. Another admin must approve the rest.")
            messages.info(request, words % {"name": ", ".join(needed.leavers)})
        else:
            messages.info(request, _("Nothing has changed yet. Another admin must approve it."))
        return redirect("admin:proposal", proposal.pk)
    except (Conflict, ValidationError) as error:
        if request.method != "POST":
            raise
        messages.error(request, " ".join(getattr(error, "messages", [str(error)])))
        return redirect(addresses.came_from(request))


def show(request: HttpRequest, template: str, title: object, /, **context: Any) -> HttpResponse:
    context = {**admin.site.each_context(request), "title": title, **context}
    return render(request, f"visto/{template}.html", context)


def show_secret(request: HttpRequest, title: object, secret: str, *, back: str, **more: Any) -> HttpResponse:
    """Show a secret in this answer only. It is stored nowhere, so a reload cannot show it again."""
    response = show(request, "secret", title, secret=secret, back=back, **more)
    saying = _("The secret was shown once, and cannot be shown again. If you did not copy it, replace it.")
    return once.shown_once(response, then=back, saying=saying)


def open_to(request: HttpRequest, about: Visible | None = None) -> dict[str, bool]:
    """Say by each page's name whether this reader gets in, for a row if given one.

    Templates call it `can`.
    """
    reader = access.actor(request).toward(about.team_name) if about else access.actor(request)
    return {page.name: access.allows(reader, page.purpose) for page in PAGES}


def number(text: str) -> int:
    """Read a row's id or a page's number from a form or a query. Anything else gives 0, which none has."""
    return int(text) if text.isdecimal() and len(text) < 16 else 0


def posted(request: HttpRequest) -> Any:
    """Return what a form was sent, or None for a form that is only being shown."""
    return request.POST if request.method == "POST" else None
