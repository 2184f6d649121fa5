from io import StringIO

import pytest
from django.core.management import CommandError, call_command, execute_from_command_line

from tests.conftest import PASSWORD, Person, read
from visto.accounts import first_admin, resets
from visto.accounts.models import User

NAME = "margarita.ruiz"
WEAK = {"password": "too common", "83920174655": "entirely numeric", NAME.title(): "too similar"}


def refusals(browser, address, *fields, **form):
    """Whether the page gave the right reason for each weak password."""
    pages = {each: browser.post(address, form | dict.fromkeys(fields, each)) for each in WEAK}
    return [WEAK[each] in read(page) for each, page in pages.items()]


def test_the_first_admin_cannot_have_a_weak_password(db, client):
    assert refusals(client, first_admin.link(), "password", username=NAME) == [True] * 3
    assert not User.objects.exists()


def test_nobody_is_added_with_a_weak_password(admin, monkeypatch):
    form = {"username": NAME, "role": "operator"}
    assert refusals(admin.browser, "/admin/people/add/", "new_password", **form) == [True] * 3
    for password, why in WEAK.items():
        monkeypatch.setattr("sys.stdin", StringIO(password))
        with pytest.raises(CommandError, match=why):
            call_command("user", "add", NAME, "--role", "operator", "--password-stdin")
    assert not User.objects.filter(username=NAME).exists()


def test_no_door_changes_a_password_to_a_weak_one(admin, client, mailoutbox, monkeypatch):
    person = Person(NAME, "operator", email="m@example.com")
    resets.send(person.user, by=admin.actor)
    link = next(word for word in mailoutbox[0].body.split() if "token=" in word)
    own = (person.browser, "/admin/password_change/", "new_password1", "new_password2")
    assert refusals(*own, old_password=PASSWORD) == [True] * 3
    assert refusals(client, link, "password") == [True] * 3
    page = f"/admin/people/{person.user.pk}/"
    assert refusals(admin.browser, page, "new_password", role="operator", is_active="on") == [True] * 3
    for password, why in WEAK.items():
        monkeypatch.setattr("sys.stdin", StringIO(password))
        with pytest.raises(CommandError, match=why):
            call_command("user", "password", NAME, "--password-stdin")
    assert User.objects.get(username=NAME).check_password(PASSWORD)


@pytest.mark.parametrize(
    "command", ["createsuperuser", "changepassword", "axes_reset", "axes_reset_username"]
)
def test_a_librarys_command_that_would_leave_no_entry_names_ours(command, capsys):
    with pytest.raises(SystemExit, match="1"):
        execute_from_command_line(["visto", command, "--noinput", NAME])
    assert "Run: visto user " in capsys.readouterr().err
