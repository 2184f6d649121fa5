"""How a page joins the admin. Each names the service that it leads to, or the model that it shows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.contrib import admin
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.forms import BaseForm
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.shortcuts import render

from visto.accounts import access
from visto.accounts.access import Purpose

View = Callable[..., HttpResponseBase]
FORM = ("GET", "HEAD", "POST")
ACTION = ("POST",)


@dataclass(frozen=True)
class Page:
    route: str
    name: str
    purpose: Purpose
    methods: tuple[str, ...]
    view: View


PAGES: list[Page] = []


def page(route: str, purpose: Purpose, methods: tuple[str, ...] = ("GET", "HEAD")) -> Callable[[View], View]:
    """Serve the function at /admin/ROUTE, under the URL name admin:FUNCTION."""

    def register(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
            access.check(access.actor(request), purpose)
            if request.method not in methods:
                return HttpResponseNotAllowed(methods)
            try:
                return view(request, **kwargs)
            except ObjectDoesNotExist:
                raise Http404 from None

        PAGES.append(Page(route, view.__name__, purpose, methods, guarded))
        return view

    return register


def show(
    request: HttpRequest, template: str, title: object, *, status: int = 200, **context: Any
) -> HttpResponse:
    context = {**admin.site.each_context(request), "title": title, **context}
    return render(request, f"visto/{template}.html", context, status=status)


def open_to(request: HttpRequest) -> dict[str, bool]:
    """By a page's name, whether this reader gets in. Templates have it as `can`."""
    return {page.name: access.allows(access.actor(request), page.purpose) for page in PAGES}


def number(text: str) -> int:
    """A row's id or a page's number, from a form or a query. 0, which none has, for anything else."""
    return int(text) if text.isdecimal() and len(text) < 16 else 0


def posted(request: HttpRequest) -> Any:
    """What a form was sent, or None for a form that is only being shown."""
    return request.POST if request.method == "POST" else None


def saved(form: BaseForm, store: Callable[[], object]) -> bool:
    """Call `store` if the form is valid. What the service refuses is shown on the form."""
    if not form.is_valid():
        return False
    try:
        store()
    except ValidationError as error:
        form.add_error(None, error)
    return not form.errors
