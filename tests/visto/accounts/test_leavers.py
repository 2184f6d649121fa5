"""The provider tells Visto nothing when somebody leaves, so what they hold rests on their last sign-in."""

from datetime import timedelta

import pytest
from django.test import Client, RequestFactory

from tests.conftest import PASSWORD, POLICY, Api, add_agent, set_policy
from tests.visto.accounts.devices import is_in
from tests.visto.accounts.test_identities import EVA, use_a_provider
from tests.visto.oauth.conftest import Program, error_of
from visto.accounts import people, sessions
from visto.accounts.identities import admit
from visto_core.actors import COMMAND_LINE


@pytest.fixture
def eva(db, settings):
    use_a_provider(settings)
    user = admit(settings.OIDC, EVA)
    eva = Api(people.issue_token(user, by=COMMAND_LINE))
    eva.user, eva.browser = user, Client()
    eva.browser.force_login(user)
    return eva


def sign_in(person):
    browser, request = Client(), RequestFactory().get("/")
    request.session, request.user = browser.session, None
    sessions.begin_from_provider(request, person.user, None)
    request.session.save()
    browser.cookies["sessionid"] = request.session.session_key
    return browser


def test_a_token_rests_after_a_week_with_no_sign_in_and_until_the_next(eva, operator, later):
    later(days=6, hours=23)
    assert eva.get("approvals").status_code == 200
    later(hours=2)
    refused = eva.get("approvals")
    assert (refused.status_code, operator.get("approvals").status_code) == (401, 200)
    assert "eva must log in to Visto with single sign-on" in refused.json()["detail"]
    sign_in(eva)
    assert eva.get("approvals").status_code == 200


def test_a_longer_session_and_a_login_that_it_gave_end_with_that_week(eva, later):
    later(days=6)
    program = Program(add_agent("desk", set_policy(**POLICY), logins=True))
    pair = program.refresh(program.log_in(eva)).json()
    later(days=1, minutes=1)
    assert (is_in(eva.browser), error_of(program.refresh(pair))) == (False, "invalid_grant")


def test_a_session_from_the_provider_lasts_a_day(eva, later):
    browser = sign_in(eva)
    later(hours=23)
    assert is_in(browser)
    later(hours=2)
    assert not is_in(browser)


def test_only_those_whom_the_provider_alone_lets_in_must_come_back(eva, operator, later, settings):
    settings.OIDC_TRUST = timedelta(hours=1)
    people.set_password(eva.user, PASSWORD, by=COMMAND_LINE)
    later(hours=2)
    assert eva.get("approvals").status_code == 200
    settings.LOCAL_PASSWORDS = False
    assert [each.get("approvals").status_code for each in (eva, operator)] == [401, 200]
    settings.OIDC = None
    assert eva.get("approvals").status_code == 200
