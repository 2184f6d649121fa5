"""How a page joins the admin. Each one states the permission that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.contrib import admin
from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.shortcuts import render

View = Callable[..., HttpResponseBase]
FORM = ("GET", "HEAD", "POST")
ACTION = ("POST",)


@dataclass(frozen=True)
class Page:
    route: str
    name: str
    permission: str
    methods: tuple[str, ...]
    view: View


PAGES: list[Page] = []


def page(route: str, permission: str, methods: tuple[str, ...] = ("GET", "HEAD")) -> Callable[[View], View]:
    """Serve the function at /admin/ROUTE, under the URL name admin:FUNCTION."""

    def register(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
            if not request.user.has_perm(permission):
                raise PermissionDenied
            if request.method not in methods:
                return HttpResponseNotAllowed(methods)
            try:
                return view(request, **kwargs)
            except ObjectDoesNotExist:
                raise Http404 from None

        PAGES.append(Page(route, view.__name__, permission, methods, guarded))
        return view

    return register


def show(
    request: HttpRequest, template: str, title: object, *, status: int = 200, **context: Any
) -> HttpResponse:
    context = {**admin.site.each_context(request), "title": title, **context}
    return render(request, f"visto/{template}.html", context, status=status)


def person(request: HttpRequest) -> AbstractUser:
    assert isinstance(request.user, AbstractUser)
    return request.user


def number(text: str) -> int:
    """A row's id or a page's number, from a form or a query. 0, which none has, for anything else."""
    return int(text) if text.isdecimal() and len(text) < 16 else 0


def posted(request: HttpRequest) -> Any:
    """What a form was sent, or None for a form that is only being shown."""
    return request.POST if request.method == "POST" else None
