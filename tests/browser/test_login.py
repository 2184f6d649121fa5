import re
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx
import pyotp
import pytest
from playwright.sync_api import expect

from tests.browser import provider as local
from tests.browser.conftest import barriers
from tests.browser.desk import Bot
from tests.conftest import PASSWORD
from tests.servers import Installation
from tests.visto.accounts.devices import SECOND_STEP, codes_in

pytestmark = [pytest.mark.slow, pytest.mark.long]


@pytest.fixture(scope="module")
def provider():
    with local.running() as server:
        yield server


@pytest.fixture(scope="module")
def site(migrated, provider, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("login"), template=migrated, redis=False) as site:
        site.env |= {
            "VISTO_OIDC_ISSUER": provider.url,
            "VISTO_OIDC_CLIENT_ID": "visto",
            "VISTO_OIDC_CLIENT_SECRET": "secret",
            "VISTO_OIDC_ROLES": "Desk=operator, it=admin",
            "VISTO_OIDC_GROUPS": "fin=finance",
            "no_proxy": "127.0.0.1",
        }
        site.cli("user", "add", "ada", "--role", "admin", "--password-stdin", stdin=PASSWORD)
        yield site.start()


@pytest.fixture
def page(visit, site, provider):
    """A window that has just logged out."""
    provider.in_token, provider.down = {}, False
    page = visit(site, "ada", PASSWORD)
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    return page


@pytest.fixture
def sign_on(chromium, site, provider):
    """Comes through the provider in a new window."""
    contexts = []
    provider.in_token, provider.down = {}, False

    def come(path="/admin/runs/", **claims):
        provider.claims = claims
        contexts.append(chromium.new_context(base_url=site.url, locale="en-GB"))
        page = contexts[-1].new_page()
        page.goto(path)
        page.get_by_role("link", name="Use single sign-on").click()
        return page

    yield come
    for context in contexts:
        context.close()


def test_five_wrong_passwords_lock_a_person_out_until_the_command_unlocks_them(site, page):
    def log_in(password):
        page.goto("/admin/login/")
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password").fill(password)
        with page.expect_navigation():
            page.get_by_role("button", name="Log in").click()

    for password in ["wrong"] * 5 + [PASSWORD]:
        log_in(password)
    expect(page.get_by_role("alert")).to_contain_text("Try again in 15 minutes")
    site.cli("user", "unlock", "ada")
    log_in(PASSWORD)
    expect(page.get_by_role("button", name="Log out")).to_be_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_login_page_fits_a_phone_and_has_no_barrier(page, scheme):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    page.reload()
    expect(page.get_by_label("Username")).to_be_visible()
    assert barriers(page) == []


def test_the_first_page_after_login_is_in_the_readers_zone(visit, site):
    page = visit(site, "ada", PASSWORD, path="/admin/audit/1/", timezone_id="Asia/Tokyo")
    assert "JST" in page.content()


def test_an_inline_script_does_not_run(sign_on):
    page = sign_on(sub="script", groups=["Desk"])
    expect(page.locator(".account")).to_be_visible()
    page.evaluate(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))"
    )
    assert page.evaluate("window.ran") is None


def test_the_api_page_works_under_the_content_security_policy(page):
    assert "script-src 'self'" in page.goto("/api/v1/docs").headers["content-security-policy"]
    expect(page.locator(".opblock").first).to_be_visible()


def test_the_providers_groups_set_the_role_and_approver_groups_at_every_login(sign_on, site):
    eva = {"sub": "1", "preferred_username": "eva"}
    first = sign_on(**eva, groups=["Desk", "fin", "other"])
    expect(first.locator(".account")).to_contain_text("eva Operator")
    assert first.url == f"{site.url}/admin/runs/"

    promoted = sign_on("/admin/people/", **eva, groups=["Desk", "it", "fin"])
    expect(promoted.locator(".account")).to_contain_text("eva Admin")
    expect(promoted.get_by_role("row").filter(has_text="eva")).to_contain_text("finance")

    expect(sign_on(**eva, groups=["fin"]).get_by_role("alert")).to_contain_text("None of your groups")
    promoted.reload()
    expect(promoted.get_by_role("heading", name="Log in")).to_be_visible()


def test_a_name_at_the_provider_does_not_take_over_a_local_account(sign_on):
    page = sign_on(sub="2", preferred_username="ada", groups=["Desk"])
    expect(page.get_by_role("alert")).to_contain_text("already has your name")


@pytest.mark.parametrize(
    "wrong",
    [
        {"aud": "another"},
        {"iss": "another"},
        {"exp": 1},
        {"sub": "another"},
        {"nonce": "another"},
        {"nonce": None},
    ],
)
def test_a_wrong_id_token_is_refused(sign_on, provider, wrong):
    provider.in_token = wrong
    expect(sign_on(sub="3", groups=["it"]).get_by_role("alert")).to_contain_text("did not work")


def test_too_many_groups_in_the_id_token_are_explained_and_end_no_session(sign_on, provider):
    earlier = sign_on(sub="many", groups=["Desk"])
    provider.in_token = {"_claim_names": {"groups": "src1"}}
    expect(sign_on(sub="many").get_by_role("alert")).to_contain_text("too many groups")
    earlier.reload()
    expect(earlier.locator(".account")).to_contain_text("Operator")


def test_the_providers_reason_for_a_refusal_is_logged(page, site):
    started = page.request.get("/admin/login/oidc/", max_redirects=0).headers["location"]
    state = dict(parse_qsl(urlsplit(started).query))["state"]
    page.goto(f"/admin/login/oidc/callback/?state={state}&error=invalid_scope&error_description=No+groups")
    assert "invalid_scope No groups" in site.output


def test_a_provider_that_is_down_gets_a_clear_page(sign_on, provider):
    provider.down = True
    expect(sign_on(sub="4").get_by_role("alert")).to_contain_text("did not work")


def test_a_callback_that_this_browser_did_not_start_is_refused(page):
    assert page.goto("/admin/login/oidc/callback/?code=a&state=b").status == 400


def test_allauth_adds_no_other_page(visit, site):
    page = visit(site, "ada", PASSWORD)
    paths = ["accounts/signup/", "accounts/password/reset/", "admin/login/oidc/logout/"]
    paths += ["admin/socialaccount/socialapp/", "admin/account/emailaddress/"]
    assert [page.request.get(f"/{path}").status for path in paths] == [404] * len(paths)


def test_a_login_through_the_provider_is_as_old_as_the_provider_says(site, provider):
    """With no browser. It leads to a page that needs a recent login."""
    provider.claims, provider.down = {"sub": "fresh", "preferred_username": "fran", "groups": ["Desk"]}, False

    def come(query, age):
        provider.in_token = {} if age is None else {"auth_time": int(time.time()) - age}
        with httpx.Client(base_url=site.url, follow_redirects=True, trust_env=False) as browser:
            reply = browser.get(f"/admin/login/oidc/?next=/admin/account/app/{query}")
        return reply.status_code, reply.url.path

    recent, too_old = (200, "/admin/account/app/"), (200, "/admin/login/")
    assert [come("", age) for age in (5, 3600, None, -3600)] == [recent, too_old, too_old, too_old]
    assert "prompt" not in provider.asked
    assert come("&again=1", 0) == recent
    assert (provider.asked["prompt"], provider.asked["max_age"]) == ("login", "0")
    assert come("&again=1", 120)[0] == 403


def test_a_second_factor_makes_a_login_fresh_where_the_provider_does_not(site, provider):
    provider.claims = {"sub": "gus", "preferred_username": "gus", "groups": ["Desk"]}
    provider.in_token, provider.down = {}, False
    again, app = "/admin/login/oidc/?again=1&next=/admin/account/passkey/", "/admin/account/app/"
    with httpx.Client(base_url=site.url, follow_redirects=True, trust_env=False) as browser:

        def send(path, **form):
            return browser.post(path, data={**form, "csrfmiddlewaretoken": browser.cookies["csrftoken"]})

        def may_change_factors():
            return browser.get("/admin/account/passkey/").url.path != "/admin/login/"

        # Whoever sat down at this browser could add a factor of their own.
        assert "visto user reset-second-factor gus" in browser.get(again).text
        assert browser.get("/admin/login/oidc/?next=/admin/account/").url.path == "/admin/account/"
        assert not may_change_factors()
        site.cli("user", "reset-second-factor", "gus")
        assert "Add a second factor, then log in again" in browser.get(again).text
        secret = re.search(r'value="([A-Z2-7]{32})"', browser.get(app).text)[1]
        codes = codes_in(send(app, secret=secret, code=pyotp.TOTP(secret).now()))
        # The provider alone, which asks nothing of whoever sits down here, makes no recent login.
        assert not may_change_factors()
        assert browser.get(again).url.path == SECOND_STEP
        assert "That code is wrong" in send(SECOND_STEP, code="0000-0000-0000").text
        assert not may_change_factors()
        assert send(SECOND_STEP, code=codes[0]).url.path == "/admin/account/passkey/"


HELD_CALL = f"""
from agents import configuration, keys
from policies import versions
from visto.accounts import people
from visto_core.actors import COMMAND_LINE as by
people.add("pia", "operator", by=by, password={PASSWORD!r})
policy = versions.apply("{{name: p, human_approval_required: [pay], approval: {{fresh_login: 1s}}}}", by=by)[0].policy
print(keys.issue(configuration.save(Agent(name="bot", policy=policy), by=by), by=by))
"""


def test_logging_in_again_with_a_passkey_leads_back_to_the_comment(site, visit):
    site.key = site.cli("shell", "-v", "0", "-c", HELD_CALL)
    call = Bot(site).ask("pay", amount=5)
    # A browser makes no passkey for an IP address.
    page = visit(
        SimpleNamespace(url=f"http://localhost:{site.port}"), "pia", PASSWORD, path="/admin/account/passkey/"
    )
    devices = page.context.new_cdp_session(page)
    devices.send("WebAuthn.enable")
    devices.send("WebAuthn.addVirtualAuthenticator", {"options": {"protocol": "ctap2", "transport": "usb"}})
    page.get_by_label("Name").fill("Blue key")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Recovery codes")).to_be_visible()

    page.goto(f"/admin/approvals/{call['approval']['id']}/")
    page.get_by_label("Comment").fill("Checked with the supplier")
    page.get_by_role("link", name="Log in again").click()
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("button", name="Use a passkey").click()
    expect(page.get_by_label("Comment")).to_have_value("Checked with the supplier")
