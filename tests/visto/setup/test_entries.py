"""An entry about the set-up is written only for a change, and says what changed."""

import pytest

from agents import configuration
from agents.hosted.models import HttpTool, ModelSetup
from agents.upstreams import configuration as upstreams
from approvals.notifications import channels
from audit.models import Entry
from tests.approvals.notifications.conftest import add_channel
from tests.conftest import add_agent, add_teams, add_upstream, entries, read, set_policy
from visto.accounts import logins, people, teams
from visto_core.actors import COMMAND_LINE
from visto_core.teams.models import Team

SECRET_URL = "https://example.com/s3cr3t"


@pytest.fixture
def saves(runtime, operator):
    """For each kind, a stored row and the service that saves it."""
    add_teams("finance")
    tool = HttpTool(
        name="look", description="Looks.", url="https://example.com/", parameters={"type": "object"}
    )
    configuration.save_tool(tool, by=COMMAND_LINE)
    hosted = add_agent("hosted", set_policy("other"))
    setup = ModelSetup(agent=hosted, model="m", system_prompt="Help.", base_url="https://example.com/v1")
    configuration.set_model(setup, by=COMMAND_LINE)
    return {
        "agent": (runtime.agent, configuration.save),
        "channel": (add_channel("webhook", "https://example.com/"), channels.save),
        "model": (setup, configuration.set_model),
        "person": (operator.user, lambda user, by: people.save(user, operator.actor.groups, by=by)),
        "team": (Team.objects.get(), teams.describe),
        "tool": (tool, configuration.save_tool),
        "upstream": (add_upstream(url="https://example.com/"), upstreams.save),
    }


def test_saving_a_thing_as_it_was_writes_no_entry(saves):
    count = Entry.objects.count()
    for kind, (row, save) in saves.items():
        save(row, by=COMMAND_LINE)
        assert Entry.objects.count() == count, kind


def test_the_log_says_what_changed_and_shows_no_secret(saves, admin):
    for kind, field, value, words in [
        ("channel", "enabled", False, "Switched on: Yes → No"),
        ("channel", "events", ["run.finished"], "→ run.finished"),
        ("channel", "target", SECRET_URL, "Replaced: Send to"),
        ("model", "timeout", 7, "→ 7"),
        ("model", "base_url", "https://example.com/v1?key=s3cr3t", "Replaced: endpoint"),
        ("tool", "description", "Pays.", "Description: Looks. → Pays."),
        ("tool", "url", SECRET_URL, "Replaced: URL"),
        ("upstream", "token", "s3cr3t", "Replaced: Token"),
    ]:
        row, save = saves[kind]
        assert words not in read(admin.browser.get("/admin/audit/"))
        setattr(row, field, value)
        save(row, by=COMMAND_LINE)
        assert words in read(admin.browser.get("/admin/audit/"))
    assert not Entry.objects.filter(payload__contains="s3cr3t").exists()


def test_one_wrong_password_is_no_lock_out_to_lift(client, admin, operator):
    client.post("/admin/login/", {"username": "olga", "password": "wrong"})
    assert not logins.unlock(operator.user, by=admin.actor)
    people.set_password(operator.user, "another horse", by=operator.actor)
    assert not entries("user.unlocked")
