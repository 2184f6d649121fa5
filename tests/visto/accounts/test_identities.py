import json

import pytest
from django.core.exceptions import ImproperlyConfigured

from tests.conftest import entries
from visto.accounts.identities import Refused, admit
from visto.accounts.models import User
from visto.accounts.provider import from_environment

pytestmark = pytest.mark.django_db
EVA = {"sub": "1", "preferred_username": "eva", "groups": ["desk", "fin"]}


def provider(**changes):
    values = {"ISSUER": "https://id.example.com", "CLIENT_ID": "visto", "CLIENT_SECRET": "secret"}
    values |= {"ROLES": "desk=Operator, it=admin,", "GROUPS": "fin=Finance", **changes}
    return from_environment({f"VISTO_OIDC_{name}": value for name, value in values.items()})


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
