"""A field is described once, and the API, files, proposals and labels all take it from there."""

import ast
from dataclasses import replace
from pathlib import Path

import pytest
from rest_framework.test import APIRequestFactory

from agents.models import Agent
from visto.api import set_up, shapes
from visto.management import folder
from visto.pages.wording import changes
from visto.setup import effects, kinds, resources, writes
from visto.setup.kinds.agent import AGENTS
from visto.setup.kinds.description import Field, names
from visto_core.actors import COMMAND_LINE

# The new field takes over a column, so that it needs no migration.
NARROW = replace(AGENTS, fields=[field for field in AGENTS.fields if field.name != "handoff_tools"])
ALIASES = Field("aliases", "Known as", names(), column="handoff_tools", default=[])
WIDER = replace(NARROW, fields=[*NARROW.fields, ALIASES])


@pytest.fixture
def describe(runtime, monkeypatch):
    monkeypatch.setitem(kinds.RESOURCES, "agents", NARROW)
    return lambda: monkeypatch.setitem(kinds.RESOURCES, "agents", WIDER)


def write(**fields):
    return writes.freeze(resources.put, [resources.Item(kind="agents", name="bot", fields=fields)], {})


def test_a_new_field_is_in_files_the_api_and_proposals(describe, admin, tmp_path):
    describe()
    (tmp_path / "agents").mkdir()
    for line, wanted in [("", []), ("aliases: one, two", ["one", "two"])]:
        (tmp_path / "agents/bot.yaml").write_text(f"policy: main\n{line}")
        body, _warnings = folder.read(tmp_path)
        assert body["agents"][0]["aliases"] == wanted
    applied = shapes.applied(**shapes.Folder().run_validation(body), by=COMMAND_LINE)
    assert applied["results"][0]["differences"] == ["aliases"]

    _list, one = set_up._routes(WIDER)
    request = APIRequestFactory().get("/", headers={"Authorization": f"Bearer {admin.token}"})
    assert one.as_view()(request, name="bot").data["aliases"] == ["one", "two"]

    (change,) = effects.tried(write(aliases=["three"]), by=COMMAND_LINE).changes
    assert changes.tell(change).values == [("Known as", "one, two", "three")]


def test_a_proposal_from_before_a_field_was_described_is_made_unless_it_changes_it(describe):
    expected = effects.tried(write(description="New"), by=COMMAND_LINE).changes
    describe()
    assert not effects.is_outdated(expected)
    with pytest.raises(effects.Differs):
        effects.carry_out(write(description="New", aliases=["x"]), expected, by=COMMAND_LINE, seconded_by="b")
    effects.carry_out(write(description="New"), expected, by=COMMAND_LINE, seconded_by="b")
    assert Agent.objects.get().description == "New"


def test_a_name_means_the_same_in_every_kind():
    for kind in kinds.every():
        for field in kind.fields:
            first = kinds.field_named(field.name)
            assert (str(field.label), field.is_long) == (str(first.label), first.is_long), field.name


def test_what_is_made_from_the_descriptions_names_no_field():
    # Every kind is placed by the first two. A webhook's secret and a policy's file have rules of their own.
    shared = {"name", "team", "kind", "secret", "text", "managed", "tool", *kinds.RESOURCES}
    own = {field.name for kind in kinds.every() for field in kind.fields} - shared
    for module in (set_up, shapes, folder, resources, changes.fields):
        nodes = ast.walk(ast.parse(Path(module.__file__).read_text()))
        assert own & {node.value for node in nodes if isinstance(node, ast.Constant)} == set()
