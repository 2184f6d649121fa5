import json
from contextlib import suppress
from io import StringIO

import pytest
from django.core.management import CommandError, call_command


@pytest.fixture
def visto(db):
    """Runs a command and returns what it printed, parsed if it was asked for JSON."""

    def run(*arguments, may_fail=False):
        out = StringIO()
        with suppress(*[CommandError] * may_fail):
            call_command(*map(str, arguments), stdout=out, stderr=StringIO())
        return json.loads(out.getvalue()) if "--json" in arguments else out.getvalue()

    return run
