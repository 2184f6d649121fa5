import csv
import io
import json
import re

import pytest
from django.core.management import CommandError

from audit import chain, checkpoints, log, proofs, triggers
from audit.models import Entry, Head, StoredCheckpoint
from tests.audit.conftest import SECRET, audit
from visto.installation import signing
from visto_core.actors import COMMAND_LINE, Actor, Kind

pytestmark = pytest.mark.usefixtures("story")


@pytest.fixture
def kept(story, save):
    return [
        "--checkpoint",
        save("point", audit("checkpoint")),
        "--public-key",
        save("key", audit("public-key")),
    ]


def rebuild_after_altering(sequence):
    triggers.remove()
    previous = chain.GENESIS
    for link in log.links(Entry.objects.all()):
        link = link._replace(previous=previous, actor="eve" if link.sequence == sequence else link.actor)
        previous = link.own_hash()
        Entry.objects.filter(pk=link.sequence).update(actor=link.actor, previous=link.previous, hash=previous)
    Head.objects.update(hash=previous)


def cut_after(sequence):
    triggers.remove()
    Entry.objects.filter(pk__gt=sequence).delete()
    Head.objects.update(sequence=sequence, hash=Entry.objects.get(pk=sequence).hash)


@pytest.mark.parametrize(
    ("tamper", "problem"), [(rebuild_after_altering, "hashes were rebuilt"), (cut_after, "cut off")]
)
def test_a_rewritten_database_fails_against_a_checkpoint(kept, save, tamper, problem):
    tamper(5)
    with pytest.raises(chain.BrokenChain, match=problem):
        proofs.checkpoint(signing.key(), by=COMMAND_LINE, quick=True)
    StoredCheckpoint.objects.all().delete()
    assert "The chain holds" in audit("verify")
    for source in ([], ["--file", save("log", audit("export"))]):
        with pytest.raises(CommandError, match=problem):
            audit("verify", *source, *kept)


def test_a_quick_checkpoint_checks_the_new_entries_and_trusts_no_planted_one(kept):
    entry = log.record("test.event", actor=COMMAND_LINE)
    triggers.remove()
    Entry.objects.filter(pk=entry.pk).update(actor="eve")
    forger = checkpoints.private_key(checkpoints.new_key())
    for planted in (False, True):
        if planted:
            StoredCheckpoint.objects.create(text=checkpoints.sign(log.tip(), entry.at, forger))
        proofs.Verification.objects.update(problem="")
        with pytest.raises(chain.BrokenChain, match=f"Entry {entry.pk} was changed"):
            proofs.checkpoint(signing.key(), by=COMMAND_LINE, quick=True)


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_an_export_verifies_as_people_save_it(kept, save, format, django_assert_num_queries):
    log.record(
        "test.event",
        actor=Actor(Kind.PERSON, "'=1"),
        data={"n": 2**63 - 1, "x": 1e22, "text": '\u2028\r\n";=1\\;@'},
    )
    text = audit("export", "--format", format)
    lines = text.removeprefix("\ufeff").splitlines()
    expected = f"{log.tip().sequence} entries, ending in {log.tip().hash}"
    for variant in (
        text,
        re.sub(r"(\.\d{6})Z", r"\1+00:00", text),
        "\ufeff" + "\r\n\r\n".join(text.lstrip("\ufeff").split("\n")),
        f"Title\n{text.lstrip(chr(0xFEFF))}",
    ):
        with django_assert_num_queries(0):
            assert expected in audit("verify", "--file", save("log", variant), *kept)
    assert format == "csv" or len(lines) == log.tip().sequence


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda lines: [line.replace('"nope"', '"fine"') for line in lines], "was changed"),
        (lambda lines: [line.replace(SECRET, "x") for line in lines], "payload does not match"),
        (lambda lines: lines[:2] + lines[3:], "Entry 3 was removed or moved"),
        (lambda lines: [lines[1], lines[0], *lines[2:]], "Entry 1 was removed or moved"),
        (lambda lines: lines[:4], "Entry 5 and those up to .* were cut off"),
        (lambda lines: [*lines[:4], lines[4][:50]], "Line 5 is not an entry"),
        (lambda lines: ['{"actor":"eve",' + lines[0][1:]], "repeated"),
        (lambda lines: ['{"note":"x",' + lines[0][1:]], "'note' is not a field"),
        (lambda lines: [json.dumps({**json.loads(lines[0]), "salt": 1})], "should be text"),
        (lambda lines: ['{"a":' * 100_000], "Line 1"),
        (lambda lines: [], "no entries"),
    ],
)
def test_a_changed_export_is_refused_with_its_cause(kept, save, change, problem):
    text = "\n".join(change(audit("export").splitlines()))
    with pytest.raises(CommandError, match=problem):
        audit("verify", "--file", save("log", text), *kept)


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_a_filtered_export_says_that_it_is(save, format):
    text = audit("export", "--format", format, "--kind", "refusals")
    assert ("nope" in text, "approval_required" in text) == (True, False)
    with pytest.raises(CommandError, match="is filtered"):
        audit("verify", "--file", save("log", text))


def test_a_changed_checkpoint_is_refused(kept, save):
    save("point", json.dumps({**json.loads(kept[1].read_text()), "sequence": 1}))
    with pytest.raises(CommandError, match="checkpoint was changed"):
        audit("verify", *kept)


def test_a_missing_key_file_is_not_replaced(settings, tmp_path):
    settings.SIGNING_KEY_FILE = str(tmp_path / "typo.pem")
    with pytest.raises(CommandError, match="cannot be read"):
        audit("checkpoint")


def test_csv_keeps_accents_and_runs_no_formula():
    log.record(
        "test.event", actor=Actor(Kind.PERSON, "=cmd()"), about=log.Subject(tool="-x"), data={"a": ";=1+1"}
    )
    text = audit("export", "--format", "csv")
    assert text.startswith("\ufeffsequence,")
    assert SECRET in text
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == []
