import subprocess
import sys
from dataclasses import replace

import pytest
from allauth.mfa.models import Authenticator
from django.core.cache import cache
from django.core.exceptions import PermissionDenied
from django.core.management import call_command
from django.test import Client, RequestFactory

from agents import pauses
from tests.conftest import PASSWORD, entries, read, together
from tests.visto.accounts.devices import SECOND_STEP, App, Key, codes_in, is_in, with_password
from tests.visto.crawling import addresses, routes
from tests.visto_core.test_stored_secrets import at_rest
from visto.accounts import factors, people, second_step
from visto.accounts.models import Identity, User
from visto.management.commands import serve
from visto_core import clock
from visto_core.actors import COMMAND_LINE


@pytest.fixture
def app(operator):
    return App(operator.browser)


def gets_in(**answer):
    (browser := with_password()).post(SECOND_STEP, answer)
    return is_in(browser)


def test_the_password_alone_opens_nothing_and_the_code_leads_where_the_person_was_going(app):
    browser = with_password(then="/admin/runs/?q=x")
    assert (is_in(browser), entries("user.logged_in")) == (False, [])
    assert browser.post(SECOND_STEP, {"code": app.code()}).url == "/admin/runs/?q=x"
    assert is_in(browser)
    logged = entries("user.factor_added") + entries("user.logged_in")
    assert [entry.data for entry in logged] == [{"user": "olga", "factor": "totp"}] * 2


def test_the_second_step_never_leads_to_another_site(app):
    assert with_password(then="https://example.net/").post(SECOND_STEP, {"code": app.code()}).url == "/admin/"


def test_a_code_without_the_password_opens_nothing(app, client):
    client.post("/admin/login/", {"username": "olga", "password": "wrong"})
    client.post(SECOND_STEP, {"code": app.code()})
    assert not is_in(client)


def test_a_code_works_once_whichever_process_is_asked(app):
    code, answers = app.code(), []
    for each in (app.first, app.code(5), code, code):
        cache.clear()
        answers.append(gets_in(code=each))
    assert answers == [False, False, True, False]


def test_each_recovery_code_works_once_until_new_ones_are_made(app, operator):
    first, second, *_ = app.recovery
    assert [gets_in(code=first), gets_in(code=first)] == [True, False]
    assert "9 codes left" in read(operator.browser.get("/admin/account/"))
    new = codes_in(operator.browser.post("/admin/account/recovery-codes/"))
    assert [gets_in(code=second), gets_in(code=new[0].replace("-", " "))] == [False, True]
    assert len(entries("user.recovery_codes_made")) == 1


@pytest.mark.django_db(transaction=True)
def test_of_those_who_send_one_code_at_once_one_gets_in(app):
    browsers, code = [with_password() for _ in range(4)], app.code()
    together(4, lambda n: browsers[n].post(SECOND_STEP, {"code": code}))
    assert sum(map(is_in, browsers)) == 1


def test_wrong_codes_lock_the_name_and_the_right_password_does_not_forget_them(app):
    early = with_password()
    answers = [with_password().post(SECOND_STEP, {"code": "ñ"}).status_code for _ in range(5)]
    assert answers == [200, 200, 200, 200, 429]
    assert (early.post(SECOND_STEP, {"code": app.code()}).status_code, is_in(early)) == (429, False)
    assert (len(entries("user.login_failed")), len(entries("user.locked_out"))) == (5, 1)


@pytest.mark.parametrize("meanwhile", ["time", "password", "switched off", "passwords off"])
def test_a_half_finished_login_does_not_outlive(meanwhile, app, operator, later, settings):
    browser = with_password()
    {
        "time": lambda: later(minutes=6),
        "password": lambda: people.set_password(operator.user, "another horse", by=COMMAND_LINE),
        "switched off": lambda: User.objects.update(is_active=False),
        "passwords off": lambda: setattr(settings, "LOCAL_PASSWORDS", False),
    }[meanwhile]()
    assert browser.post(SECOND_STEP, {"code": app.recovery[0]}).url.startswith("/admin/login/?next=")
    assert entries("user.logged_in") == []


def test_an_app_is_added_only_with_its_code(operator):
    page = operator.browser.post("/admin/account/app/", {"secret": "A" * 32, "code": "wrong"})
    assert ("That code is wrong" in read(page), page.context["secret"]) == (True, "A" * 32)
    assert operator.browser.post("/admin/account/app/", {"secret": "short", "code": "1"}).status_code == 400
    assert not Authenticator.objects.exists()


def test_a_second_app_does_not_replace_the_first(app, operator):
    App(operator.browser)
    assert gets_in(code=app.code())


def test_a_first_factor_ends_the_other_sessions(operator):
    other = with_password()
    App(operator.browser)
    assert (is_in(other), is_in(operator.browser)) == (False, True)


def test_a_passkey_logs_in_and_brings_recovery_codes(operator):
    key = Key()
    assert len(codes_in(key.add(operator.browser))) == 10
    browser = with_password()
    assert not is_in(browser)
    browser.post(SECOND_STEP, {"passkey": (answer := key.sign(browser))})
    assert (is_in(browser), gets_in(passkey=answer)) == (True, False)


def test_a_passkey_is_refused_from_another_site_or_another_person(operator, admin):
    (hers := Key()).add(operator.browser)
    (theirs := Key()).add(admin.browser)
    assert "not accepted" in read(Key().add(operator.browser, "https://example.net"))
    browser = with_password()
    for key, origin in [(hers, "https://example.net"), (theirs, "https://testserver")]:
        assert "not accepted" in read(browser.post(SECOND_STEP, {"passkey": key.sign(browser, origin)}))
    assert len(entries("user.login_failed")) == 2


def test_a_challenge_is_answered_once(operator):
    (key := Key()).add(operator.browser)
    answer = key.sign(browser := with_password())
    for each in ("{}", answer):
        browser.post(SECOND_STEP, {"passkey": each})
    assert not is_in(browser)


@pytest.mark.parametrize("answer", ["{", "[]", "null", '{"id": 1, "rawId": 1, "response": {}}'])
def test_a_malformed_passkey_is_refused(answer, app, operator):
    for browser, address in [(operator.browser, "/admin/account/passkey/"), (with_password(), SECOND_STEP)]:
        browser.post(address, {"challenge": ""})
        assert "not accepted" in read(browser.post(address, {"name": "Key", "passkey": answer}))


def test_only_its_owner_removes_a_factor_and_the_codes_go_with_the_last(app, operator, admin):
    address = f"/admin/account/factors/{factors.of(operator.user).app.pk}/remove/"
    admin.browser.post(address)
    with pytest.raises(PermissionDenied):
        factors.replace_recovery_codes(operator.user, by=replace(admin.actor, logged_in_at=clock.now()))
    assert not is_in(with_password())
    operator.browser.post(address)
    assert (is_in(with_password()), Authenticator.objects.count()) == (True, 0)
    assert [entry.actor for entry in entries("user.factor_removed")] == ["olga"]


def test_changing_a_factor_needs_a_recent_login(app, operator, later):
    later(minutes=11)
    factor = factors.of(operator.user).app.pk
    assert operator.browser.get("/admin/account/passkey/").url.startswith("/admin/login/?again=1")
    assert operator.browser.post(f"/admin/account/factors/{factor}/remove/").url.startswith("/admin/login/")
    with pytest.raises(PermissionDenied, match="Log in again"):
        factors.remove(operator.user, factor, by=operator.actor)
    operator.browser.post("/admin/login/?again=1", {"username": "olga", "password": PASSWORD})
    assert operator.browser.get("/admin/account/passkey/").status_code == 302
    operator.browser.post(SECOND_STEP, {"code": app.code()})
    assert operator.browser.get("/admin/account/passkey/").status_code == 200


def test_secrets_are_encrypted_and_follow_a_new_key(app, settings):
    assert app.secret not in at_rest()
    settings.SECRET_KEY, settings.EARLIER_SECRET_KEYS = "second", [settings.SECRET_KEY]
    serve.Command().prepare()
    settings.EARLIER_SECRET_KEYS = []
    assert [gets_in(code=app.code()), gets_in(code=app.recovery[0])] == [True, True]


def test_a_factor_that_no_key_opens_keeps_the_door_shut_and_is_reported(app, settings, capsys):
    settings.SECRET_KEY, settings.EARLIER_SECRET_KEYS = "second", []
    serve.Command().prepare()
    assert "no key opens the second factor of olga" in capsys.readouterr().err
    assert [gets_in(code=app.code()), gets_in(code="")] == [False, False]


def test_the_command_removes_a_lost_factor_and_ends_the_sessions(app, operator, capsys):
    with pytest.raises(PermissionDenied):
        factors.reset(operator.user, by=operator.actor)
    for _ in range(2):
        call_command("user", "reset-second-factor", "olga")
    assert "olga has no second factor" in capsys.readouterr().err
    assert (is_in(operator.browser), is_in(with_password())) == (False, True)
    assert [entry.actor for entry in entries("user.factors_reset")] == ["visto:command"]


def test_where_a_factor_is_required_only_its_set_up_opens(visitors, admin, runtime, settings):
    settings.REQUIRE_SECOND_FACTOR = True
    pauses.pause(runtime.agent, by=COMMAND_LINE)
    opened = {
        route
        for route, paths in addresses().items()
        for method in ("GET", "POST")
        if route.startswith("admin/") and not route.startswith(("admin/log", "admin/welcome"))
        if "Location: /admin/account/\n" not in (reply := visitors["admin"].knock(method, paths[0])).text
        or reply.writes
    }
    assert opened == {"admin/account/", "admin/account/app/", "admin/account/passkey/"}
    page = read(admin.browser.get("/admin/account/"))
    assert [each in page for each in ("You need a second", "paused", "visto_u_")] == [True, False, False]
    App(browser := with_password("ada"))
    assert is_in(browser)


def test_none_of_allauths_routes_is_served():
    assert [route for route, view in routes() if view.__module__.startswith("allauth")] == []


@pytest.mark.slow
def test_starting_does_not_import_what_only_a_passkey_or_a_qr_code_needs():
    script = (
        "import django, sys; django.setup(); import visto.urls; print({'fido2', 'qrcode'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_with_no_fresh_login_a_first_factor_is_added_only_in_the_hour_after_a_reset(operator, auditor, later):
    Identity.objects.create(user=operator.user, issuer="https://id.example.com", subject="1")
    assert not factors.may_change(operator.actor)
    for name in ("olga", "aitor"):
        call_command("user", "reset-second-factor", name)
    assert [factors.may_change(each.actor) for each in (operator, auditor)] == [True, False]
    assert not is_in(operator.browser)
    later(minutes=61)
    assert not factors.may_change(operator.actor)
    call_command("user", "reset-second-factor", "olga")
    Authenticator.objects.create(user=operator.user, type=factors.PASSKEY, data={})
    assert not factors.may_change(operator.actor)


def test_with_passwords_off_a_factor_after_the_provider_gives_a_session_that_works(app, operator, settings):
    settings.LOCAL_PASSWORDS = False
    browser, request = Client(), RequestFactory().get("/")
    request.session = browser.session
    second_step.begin(request, User.objects.get(username="olga"), "/admin/", from_provider=True)
    request.session.save()
    browser.cookies[settings.SESSION_COOKIE_NAME] = request.session.session_key
    assert not is_in(browser)
    browser.post(SECOND_STEP, {"code": app.code()})
    assert is_in(browser)
