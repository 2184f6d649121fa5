"""Finds every route from the URL configuration, and fills its parameters from the rows that a test has made."""

import re
from dataclasses import dataclass, field
from functools import cache
from html.parser import HTMLParser
from itertools import product
from urllib.parse import urljoin

from django.apps import apps
from django.db import connection, transaction
from django.test import Client
from django.urls import Resolver404, URLResolver, get_resolver, resolve

from visto_core.visibility import Visible

NO_SUCH_ID = "00000000-0000-4000-8000-000000000000"


def routes(patterns=None, prefix=""):
    """Each as it is written, without the types of its parameters, and with its view."""
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(each.pattern)
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, route)
        else:
            plain = re.sub(r"<\w+:", "<", re.sub(r"\(\?P(<\w+>)[^)]*\)", r"\1", route))
            yield plain.replace("^", "").rstrip("$"), each.callback


def addresses():
    """By route, every address that it has for the stored rows.

    `<name>` takes each value of a column `name`. `runs/<id>` takes the ids of runs, and some that none has.
    """
    values, found = cache(_values), {}
    for route, view in routes():
        choices = [values(name, kind) for kind, name in re.findall(r"(?:(\w+)/)?<(\w+)>", route)]
        paths = ("/" + re.sub(r"<\w+>", "{}", route).format(*each) for each in product(*choices))
        found.setdefault(route, []).extend(path for path in paths if _view_of(path) is view)
    return found


def _values(name, kind):
    models = [model for model in apps.get_models() if issubclass(model, Visible)]
    named = [model for model in models if kind == re.sub("y$", "ie", model._meta.model_name) + "s"]
    if name == "id" and named:
        # Another kind's id is only one more that does not exist, and a crawl would spend its time on those.
        ids = _values_of("id", named)
        last = max((int(each) for each in ids if each.isdecimal()), default=0)
        return [*ids, str(last + 1), str(last + 2), NO_SUCH_ID]
    if name == "name":
        return [*_values_of("name", models), *_values_of("username", models)]
    return _values_of("id" if name == "object_id" else name, models)


def _values_of(column, models):
    having = [model for model in models if column in {each.name for each in model._meta.concrete_fields}]
    values = {str(value) for model in having for value in model.objects.values_list(column, flat=True)}
    return sorted(values) or ["1", "demo"]


def _view_of(path):
    try:
        return resolve(path).func
    except Resolver404:
        return None


@dataclass
class Reply:
    status: int
    # The headers and the body.
    text: str
    writes: list[str]

    @property
    def got_in(self):
        return self.status not in (401, 403, 404, 405) and "Location: /admin/login/?next=" not in self.text


class Visitor:
    """Somebody with both their token and their session. Whatever they change is undone."""

    def __init__(self, caller=None):
        self.client = Client(headers={"Authorization": f"Bearer {caller.token}"} if caller else {})
        self.session = caller.browser.cookies["sessionid"].value if hasattr(caller, "browser") else ""

    def knock(self, method, path, body=None):
        self.client.cookies.clear()
        self.client.cookies["sessionid"] = self.session
        statements = []

        def note(execute, sql, *more):
            statements.append(str(sql))
            return execute(sql, *more)

        with transaction.atomic(), connection.execute_wrapper(note):
            if method == "GET":
                response = self.client.get(path)
            elif path.startswith("/api/"):
                response = self.client.generic(method, path, body or "{}", "application/json")
            else:
                response = self.client.post(path, body or {})
            content = b"".join(response.streaming_content) if response.streaming else response.content
            transaction.set_rollback(True)
        headers = "".join(f"{name}: {value}\n" for name, value in response.items())
        # A message for the next page travels in a cookie.
        messages = [str(message) for message in getattr(response.wsgi_request, "_messages", ())]
        writes = [each for each in statements if each.startswith(("INSERT", "UPDATE", "DELETE"))]
        # That a key is in use is written down whatever it asks for.
        writes = [each for each in writes if 'SET "last_used_at"' not in each]
        return Reply(response.status_code, f"{headers}{messages}{content.decode()}", writes)


@dataclass
class _Form:
    method: str
    action: str
    values: dict = field(default_factory=dict)
    buttons: list = field(default_factory=list)


class Page(HTMLParser):
    """Where a reader can go from a page: its links, and each of its forms by each of its buttons."""

    def __init__(self, path, text):
        super().__init__()
        self._path, self.links, self._forms, self._open, self._field = path, set(), [], None, None
        self.feed(text)

    def handle_starttag(self, tag, pairs):
        given, form = dict(pairs), self._open
        if tag == "a" and (link := urljoin(self._path, given.get("href", ""))).startswith("/admin/"):
            self.links.add(link.partition("#")[0])
        elif tag == "form":
            self._open = _Form(
                given.get("method", "get").upper(), urljoin(self._path, given.get("action", ""))
            )
            self._forms.append(self._open)
        elif form and tag == "button":
            form.buttons.append(given)
        elif (
            form
            and tag in ("input", "textarea", "select")
            and given.get("name") not in (None, "csrfmiddlewaretoken")
        ):
            self._field = given["name"]
            # A box is ticked, and text that is needed is typed.
            form.values[self._field] = given.get("value") or (
                "on" if "required" in given or given.get("type") == "checkbox" else ""
            )
            self._in_text = tag == "textarea"
        elif (
            form
            and tag == "option"
            and given.get("value")
            and ("selected" in given or form.values[self._field] in ("", "on"))
        ):
            form.values[self._field] = given["value"]

    def handle_data(self, text):
        if self._open and self.lasttag == "textarea" and self._in_text and text.strip():
            self._open.values[self._field] = text

    def handle_endtag(self, tag):
        self._in_text = False
        if tag == "form":
            self._open = None

    def submissions(self):
        for form in self._forms:
            for button in form.buttons or [{}]:
                pressed = {button["name"]: button.get("value", "")} if button.get("name") else {}
                yield form.method, urljoin(form.action, button.get("formaction", "")), form.values | pressed
