from datetime import UTC, datetime

import pytest
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from audit import chain, log, triggers
from audit.models import Entry
from visto_core import canonical
from visto_core.actors import COMMAND_LINE


@pytest.fixture(autouse=True)
def _three_entries(db):
    for number in range(3):
        log.record("test.event", actor=COMMAND_LINE, data={"n": number, "large": 2**63 - 1, "text": "ñ\x00"})


def second():
    return Entry.objects.filter(sequence=2)


@pytest.mark.parametrize(
    "change", ["actor = 'eve'", "payload = '{}'", "sequence = 9", "payload = '', hash = ''", None]
)
def test_the_database_refuses_changes_and_deletions(change):
    sql = f"UPDATE audit_entry SET {change}" if change else "DELETE FROM audit_entry"
    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
        connection.cursor().execute(f"{sql} WHERE sequence = 2")
    assert log.verify().sequence == 3


def test_the_database_refuses_its_own_way_round_the_row_triggers():
    on_sqlite = connection.vendor == "sqlite"
    sql = "REPLACE INTO audit_entry SELECT * FROM audit_entry" if on_sqlite else "TRUNCATE audit_entry"
    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
        connection.cursor().execute(sql)


def test_erasing_a_payload_keeps_the_chain():
    before = log.verify()
    assert second().get().data == {"n": 1, "large": 2**63 - 1, "text": "ñ\\u0000"}
    log.erase(second(), by=COMMAND_LINE)
    assert (log.verify(before).sequence, second().get().data) == (4, None)


@pytest.mark.parametrize(("emptied", "problem"), [(3, "no later entry records"), (4, "never erased")])
def test_a_payload_emptied_without_an_erasure_is_found(emptied, problem):
    log.erase(second(), by=COMMAND_LINE)
    Entry.objects.filter(sequence=emptied).update(payload="", salt="")
    with pytest.raises(chain.BrokenChain, match=f"Entry {emptied} .*{problem}"):
        log.verify()


def test_a_payload_moved_into_its_salt_is_found():
    links = list(log.links(Entry.objects.all()))
    links[1] = links[1]._replace(salt=links[1].salt + links[1].payload, payload="")
    with pytest.raises(chain.BrokenChain, match=r"Entry 2 .* its digest"):
        chain.verify(links)


def test_no_entries_give_no_links():
    assert list(log.links(Entry.objects.none())) == []


def test_a_long_payload_is_read_whole():
    entry = log.record("test.event", actor=COMMAND_LINE, data={"text": "ñ" * 50_000})
    assert [link.payload for link in log.links(Entry.objects.all(), after=3)] == [entry.payload]
    assert log.verify().sequence == 4


@pytest.mark.parametrize("microsecond", [0, 10, 120_000, 999_999])
def test_the_database_spells_a_time_as_the_chain_does(monkeypatch, microsecond):
    monkeypatch.setattr(timezone, "now", lambda: datetime(2026, 1, 2, 13, 4, 5, microsecond, UTC))
    log.record("test.event", actor=COMMAND_LINE)
    assert next(log.links(Entry.objects.all(), after=3)).at == f"2026-01-02T13:04:05.{microsecond:06}Z"


def test_a_time_changed_only_in_its_era_or_zone_is_found():
    triggers.remove()
    changed = "at || '+05:00'" if connection.vendor == "sqlite" else "(at::text || ' BC')::timestamptz"
    connection.cursor().execute(f"UPDATE audit_entry SET at = {changed} WHERE sequence = 2")
    with pytest.raises(chain.BrokenChain, match="Entry 2 was changed"):
        log.verify()


def test_the_hash_is_of_the_canonical_json_of_the_first_fields():
    link = next(log.links(Entry.objects.all()))._replace(actor='"ñ\\\n\x7f\u2028😀')
    assert link.own_hash() == canonical.sha256(canonical.dumps(link[:11]))


def test_equal_payloads_have_different_digests():
    assert len({log.record("test.event", actor=COMMAND_LINE).payload_digest for _ in range(2)}) == 2


@pytest.mark.parametrize("field", [field for field in chain.Link._fields if field != "sequence"])
def test_a_change_to_any_column_is_found(field):
    triggers.remove()
    second().update(**{field: "2020-01-01T00:00:00Z"})
    with pytest.raises(chain.BrokenChain, match="Entry 2 was changed"):
        log.verify()


@pytest.mark.parametrize("sequence", [1, 2, 3])
def test_a_removed_entry_is_found(sequence):
    triggers.remove()
    Entry.objects.filter(sequence=sequence).delete()
    with pytest.raises(chain.BrokenChain, match=f"Entry {sequence} "):
        log.verify()


@pytest.mark.parametrize(("index", "problem"), [(1, "does not follow"), (2, "hashes were rebuilt")])
def test_an_entry_with_a_rebuilt_hash_is_found(index, problem):
    links = list(log.links(Entry.objects.all()))
    forged = links[index]._replace(actor="eve")
    links[index] = forged._replace(hash=forged.own_hash())
    with pytest.raises(chain.BrokenChain, match=problem):
        chain.verify(links, log.tip())


def test_a_rolled_back_entry_leaves_no_gap(monkeypatch):
    monkeypatch.setattr(log, "_BATCH", 2)
    with transaction.atomic():
        log.record("test.lost", actor=COMMAND_LINE)
        transaction.set_rollback(True)
    log.record("test.kept", actor=COMMAND_LINE)
    assert log.verify().sequence == 4
