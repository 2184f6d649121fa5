import json
import re
from io import StringIO

from django.contrib.staticfiles import finders
from django.core.management import call_command


def test_the_schema_is_valid_with_no_warnings():
    out = StringIO()
    call_command("spectacular", "--validate", "--fail-on-warn", "--format=openapi-json", stdout=out)
    paths = json.loads(out.getvalue())["paths"]
    assert {"/api/v1/runs/{id}/calls", "/api/v1/approvals/{id}/approve", "/api/v1/audit"} <= set(paths)


def test_the_swagger_page_loads_only_what_is_served_here(client, db):
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/api/v1/docs").text)
    assert links
    for link in [*links, "/api/v1/schema"]:
        assert link.startswith("/")
        if link.startswith("/static/"):
            assert finders.find(link.removeprefix("/static/"))
        else:
            assert client.get(link).status_code == 200
