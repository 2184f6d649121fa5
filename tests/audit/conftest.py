from io import StringIO

import pytest
from django.apps import apps
from django.core.management import call_command

SECRET = "Íñigo-7731"


def audit(*arguments):
    out = StringIO(newline="")
    call_command("audit", *map(str, arguments), stdout=out, stderr=out)
    return out.getvalue()


def tables_with(text):
    rows = {model.__name__: str(list(model.objects.values())) for model in apps.get_models()}
    return {name for name, stored in rows.items() if text.lower() in stored.lower()}


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def story(runtime, operator):
    """A closed run with a refusal, an edited approval and a rejection, and SECRET in every place."""
    run = runtime.start(input=SECRET, labels={"who": SECRET}, on_behalf_of=SECRET)
    runtime.use(run, "search", {"q": SECRET}, result=SECRET)
    runtime.ask(run, "nope", {"to": SECRET}, reason=SECRET)
    paid = runtime.ask(run, "pay", {"to": SECRET, "amount": 1})
    assert operator.approve(paid, arguments={"to": SECRET, "amount": 2.5}, comment=SECRET).status_code == 200
    runtime.report(runtime.ask_again(paid), error=SECRET)
    operator.reject(runtime.ask(run, "write", {"text": SECRET}), comment=SECRET)
    runtime.post(f"runs/{run}/finish", final_output=SECRET, error=SECRET)
    return run
