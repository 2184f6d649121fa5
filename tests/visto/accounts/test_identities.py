import json

import pytest
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.urls import reverse

from tests.conftest import Api, Person, entries, set_policy
from visto.accounts import people
from visto.accounts.identities import Refused, admit
from visto.accounts.models import User
from visto.accounts.provider import from_environment
from visto_core.actors import COMMAND_LINE

pytestmark = pytest.mark.django_db
EVA = {"sub": "1", "preferred_username": "eva", "groups": ["desk", "fin"]}
NAMES = [
    "Mary O'Neil",
    "Mary O\u2019Neil",
    "O'Neil, Mary (Finance)",
    "mary.o'neil@example.com",
    "José Ñúñez",
    "प्रिया शर्मा",
    "mary_example.org#EXT#@example.onmicrosoft.com",
    "EXAMPLE\\mary",
    "auth0|5f7c",
]


def provider(**changes):
    values = {"ISSUER": "https://id.example.com", "CLIENT_ID": "visto", "CLIENT_SECRET": "secret"}
    values |= {"ROLES": "desk=Operator, it=admin,", "GROUPS": "fin=Finance", **changes}
    return from_environment({f"VISTO_OIDC_{name}": value for name, value in values.items()})


def use_a_provider(settings):
    # Its routes need apps that are not installed here, so the others are loaded first.
    reverse("admin:index")
    settings.OIDC = provider()


def test_only_a_change_of_role_or_groups_is_an_entry():
    for groups in (["desk", "fin"], ["desk", "fin", "other"], "it"):
        admit(provider(), EVA | {"groups": groups})
    logged = [json.loads(entry.payload) for entry in entries("user.added") + entries("user.changed")]
    assert [(each["role"], each["groups"]) for each in logged] == [("operator", ["finance"]), ("admin", [])]


@pytest.mark.parametrize("groups", [[], None, "desktop", {"desk": 1}, [["desk"]], ["admin"]])
def test_no_mapped_role_means_no_entry(groups):
    with pytest.raises(Refused, match="None of your groups"):
        admit(provider(), EVA | {"groups": groups})
    assert not User.objects.exists()


def test_an_admin_who_loses_the_group_loses_every_right_until_it_is_back():
    admit(provider(), EVA | {"groups": ["it"]})
    with pytest.raises(Refused):
        admit(provider(), EVA | {"groups": []})
    assert User.objects.get().actor.permissions == frozenset()
    assert admit(provider(), EVA).role == "operator"


def test_a_person_who_was_switched_off_stays_out():
    admit(provider(), EVA)
    User.objects.update(is_active=False)
    with pytest.raises(Refused, match="switched off"):
        admit(provider(), EVA)


def test_neither_a_name_nor_an_email_leads_to_an_existing_account(operator):
    with pytest.raises(Refused, match="already has your name"):
        admit(provider(), EVA | {"preferred_username": "Olga"})
    assert admit(provider(), EVA | {"email": operator.user.email}) != operator.user
    with pytest.raises(Refused, match="already has your name"):
        admit(provider(ISSUER="https://other.example.com"), EVA)


def test_a_name_that_could_pass_for_the_system_is_refused():
    with pytest.raises(Refused, match="cannot use your details"):
        admit(provider(), EVA | {"preferred_username": "visto:system"})


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_kept_as_given_and_an_admin_can_edit_its_person(admin, name):
    user = admit(provider(), EVA | {"preferred_username": name})
    form = {"role": "auditor", "is_active": "on"}
    assert admin.browser.post(f"/admin/people/{user.pk}/", form).status_code == 302
    assert User.objects.values_list("username", "role").get(pk=user.pk) == (name, "auditor")


@pytest.mark.parametrize("requester", [*NAMES, "m.o'neil@example.com"])
def test_four_eyes_knows_such_a_person_by_name_and_by_address(runtime, operator, requester):
    name = requester if requester in NAMES else "Mary O'Neil"
    user = admit(provider(), EVA | {"preferred_username": name, "email": "m.o'neil@example.com"})
    set_policy(human_approval_required=["pay"], approval={"four_eyes": True})
    call = runtime.ask(runtime.start(on_behalf_of=requester), "pay")
    herself = Api(people.issue_token(user, by=COMMAND_LINE))
    assert Person.approve(herself, call).status_code == 403
    assert operator.approve(call).status_code == 200


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (" Mary  O'Neil\n", "Mary O'Neil"),
        ("Mary\tO'Neil", "Mary O'Neil"),
        ("\u200eMary \u200b O'Neil\x00", "Mary O'Neil"),
        ("Mary O\u00b4Neil", "Mary O'Neil"),
        ("Jose\u0301\u00a0Luis", "José Luis"),
        (" \u200b", "mary@example.com"),
    ],
)
def test_a_name_is_tidied_since_its_person_cannot_change_it(given, kept):
    claims = EVA | {"preferred_username": given, "email": "mary@example.com"}
    assert admit(provider(), claims).username == kept


@pytest.mark.parametrize("twin", ["josé o'neil", "JOSÉ O'NEIL", "Jose\u0301  O'Neil\u200b"])
def test_another_spelling_of_a_name_in_use_is_refused(twin):
    admit(provider(), EVA | {"preferred_username": "José O'Neil"})
    with pytest.raises(Refused, match="already has your name"):
        admit(provider(), EVA | {"sub": "2", "preferred_username": twin})


@pytest.mark.parametrize(
    "name",
    [
        *("agent:bot", "agent\uff1abot", "agent\ua789bot", "agent\u2236bot", "a\u2a74b", "a;=1+1"),
        *(" ada", "ada ", "a  da", "a \u00a0da", "\u00b4ada"),
        *("a\nda", "ada\x00", "a\u200bda", "\u202eada", "ada\u3164"),
        pytest.param("\ufb03" * 51, id="too long once its ligatures are spelled out"),
    ],
)
def test_a_name_that_could_mislead_is_never_stored(name):
    with pytest.raises(ValidationError, match="username"):
        people.add(name, "operator", by=COMMAND_LINE)


def test_a_person_whose_name_only_an_earlier_release_allowed_can_be_switched_off(admin, operator):
    User.objects.filter(username="olga").update(username="olga\u1160")
    admin.browser.post(f"/admin/people/{operator.user.pk}/", {"role": "operator"})
    assert not User.objects.get(pk=operator.user.pk).is_active


def test_a_stored_name_cannot_be_changed_to_a_misleading_one(operator):
    operator.user.username = "agent:bot"
    with pytest.raises(ValidationError, match="valid username"):
        people.save(operator.user, [], by=COMMAND_LINE)


@pytest.mark.parametrize("email", ["josé@example.com", "EXAMPLE\\jose", "j" * 250 + "@example.com"], ids=len)
def test_an_address_that_cannot_be_stored_keeps_nobody_out(email):
    assert admit(provider(), EVA | {"email": email}).email == ""


@pytest.mark.parametrize("verified", [False, "false"])
def test_an_unverified_address_does_not_replace_the_stored_one(verified):
    admit(provider(), EVA | {"email": "eva@example.com"})
    claims = EVA | {"email": "ada@example.com", "email_verified": verified}
    assert admit(provider(), claims).email == "eva@example.com"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CLIENT_ID", ""),
        ("ROLES", ""),
        ("ROLES", "it=boss"),
        ("GROUPS", "fin"),
        ("ISSUER", "http://id.example.com"),
    ],
)
def test_a_wrong_setting_is_named(name, value):
    with pytest.raises(ImproperlyConfigured, match=f"VISTO_OIDC_{name}"):
        provider(**{name: value})


def test_single_sign_on_is_off_without_an_issuer(client):
    assert provider(ISSUER="") is None
    assert "single sign-on" not in client.get("/admin/login/").text


@pytest.mark.parametrize("unproven", [{}, {"email_verified": False}])
def test_an_address_gives_a_role_only_when_the_provider_has_verified_it(unproven):
    google = provider(GROUPS_CLAIM="email", ROLES="ana@example.com=admin")
    ana = {"sub": "1", "email": "ana@example.com"}
    with pytest.raises(Refused):
        admit(google, ana | unproven)
    assert admit(google, ana | {"email_verified": True}).role == "admin"
