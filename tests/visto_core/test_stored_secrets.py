import re
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core.management import CommandError
from django.db import connection

from agents.models import HttpTool
from agents.toolboxes import http_tools
from agents.tools import ToolError
from approvals.notifications import channels
from approvals.notifications.models import Channel, Delivery
from tests.approvals.notifications.conftest import add_channel, work
from visto_core import stored_secrets
from visto_core.actors import COMMAND_LINE

URL = "http://127.0.0.1:1/s3cr3t"


def sql(statement, *values):
    with connection.cursor() as cursor:
        cursor.execute(statement, values)
        return cursor.description and cursor.fetchall()


def at_rest():
    return str([sql(f"SELECT * FROM {table}") for table in connection.introspection.table_names()])


def opened():
    return [*Channel.objects.values_list("target", "secret"), *HttpTool.objects.values_list("url", "secret")]


@pytest.fixture
def secrets(db, settings):
    settings.SECRET_KEY, settings.EARLIER_SECRET_KEYS = "first", []
    add_channel("webhook", URL)
    HttpTool.objects.create(name="pay", description="Pays", url=URL)
    return opened()


def test_no_table_has_them_in_the_clear(secrets):
    assert [(url, secret[:6]) for url, secret in secrets] == [(URL, "whsec_")] * 2
    assert not re.search("s3cr3t|whsec_", at_rest())


def test_a_column_that_is_named_like_a_secret_is_encrypted():
    ours = [
        model for model in apps.get_models() if model.__module__.startswith(("visto", "agents", "approvals"))
    ]
    named = [
        field
        for model in ours
        for field in model._meta.concrete_fields
        if re.search("secret|token$|^url$", field.name)
    ]
    assert {type(field) for field in named} == {stored_secrets.SecretField}


def test_what_was_stored_in_the_clear_is_unreadable_until_it_is_migrated(secrets, monkeypatch):
    encrypt = import_module("visto.setup.migrations.0002_encrypt_secrets").encrypt
    shared = SimpleNamespace(connection=SimpleNamespace(vendor="postgresql"))
    sql("UPDATE agents_httptool SET url = %s, secret = %s", *secrets[1])
    assert HttpTool.objects.get().is_unreadable
    monkeypatch.delenv("VISTO_SECRET_KEY", raising=False)
    with pytest.raises(CommandError, match="Set VISTO_SECRET_KEY"):
        encrypt(apps, shared)
    monkeypatch.setenv("VISTO_SECRET_KEY", "first")
    encrypt(apps, shared)
    assert (opened(), re.search("s3cr3t|whsec_", at_rest())) == (secrets, None)


def test_after_a_start_with_both_keys_the_old_one_is_not_needed(secrets, settings):
    settings.SECRET_KEY, settings.EARLIER_SECRET_KEYS = "second", ["other", "first"]
    assert (opened(), stored_secrets.encrypt_again()) == (secrets, [])
    settings.EARLIER_SECRET_KEYS, before = [], at_rest()
    assert (opened(), stored_secrets.encrypt_again(), at_rest()) == (secrets, [], before)


def test_a_secret_that_no_key_opens_is_an_error_and_is_kept_for_its_key(secrets, settings, runtime, run):
    settings.SECRET_KEY = "second"
    assert [str(row) for row in stored_secrets.encrypt_again()] == ["pay", "desk"]
    runtime.ask(run, "pay")
    work()
    assert "No key" in Delivery.objects.get(event="approval.requested").last_error
    with pytest.raises(ToolError, match="No key"):
        http_tools.as_tool(HttpTool.objects.get()).run({})
    HttpTool.objects.get().save()
    channels.save(Channel.objects.get(), by=COMMAND_LINE)
    settings.EARLIER_SECRET_KEYS = ["first"]
    assert opened() == secrets


def test_its_page_says_so_and_takes_a_new_address(secrets, settings, admin):
    settings.SECRET_KEY = "second"
    admin.browser.force_login(admin.user)
    tool = {"description": "Pays", "cost_usd": 0, "timeout": 5}
    channel = {"name": "desk", "events": "run.blocked", "language": "en"}
    for listing, row, form, field in [
        ("tools", HttpTool, tool, "url"),
        ("channels", Channel, channel, "target"),
    ]:
        page = f"/admin/{listing}/{row.objects.get().pk}/"
        for address in (f"/admin/{listing}/", page):
            text = admin.browser.get(address).text
            assert ("No key opens" in text, "visto-encrypted" in text) == (True, False)
        assert list(admin.browser.post(page, form).context["form"].errors) == [field]
        secret = admin.browser.post(page, form | {field: "http://127.0.0.1:1/new"}).context["secret"]
        assert row.objects.values_list(field, "secret").get() == ("http://127.0.0.1:1/new", secret)
        assert "No key opens" not in admin.browser.get(page).text


def test_a_mail_channel_that_cannot_be_read_does_not_become_one_to_everybody(admin, settings):
    add_channel(target="ana@example.com")
    first = settings.SECRET_KEY
    settings.SECRET_KEY, settings.EARLIER_SECRET_KEYS = "second", []
    assert not Channel.objects.get().goes_to_people
    admin.browser.force_login(admin.user)
    form = {"name": "renamed", "events": "run.blocked", "language": "en"}
    admin.browser.post(f"/admin/channels/{Channel.objects.get().pk}/", form)
    settings.EARLIER_SECRET_KEYS = [first]
    assert Channel.objects.values_list("name", "target").get() == ("renamed", "ana@example.com")
