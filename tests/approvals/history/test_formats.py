"""Stored keys and digests, worked out here by themselves. Later releases must still read them."""

import hashlib
import hmac
import json
from datetime import UTC, datetime

import pytest

from agents.history import argument_index, erased_calls
from agents.history.stored import trajectory_digest
from agents.models import Call, ErasedArgument, RetentionKey, Run
from tests.approvals.history.conftest import HOUR, NOW, seal, start, store


def blake(*parts):
    return hashlib.blake2b(b"\0".join(parts), digest_size=16).digest()


def digest(value):
    if isinstance(value, dict):
        return blake(*(name.encode() + digest(value[name]) for name in sorted(value)))
    return blake(json.dumps(value, sort_keys=True).encode())


def index_key(name, of):
    return int.from_bytes(blake(f"7 {name}".encode(), of)[:8], signed=True)


def signer():
    secret = RetentionKey.objects.get().secret.encode()
    return lambda *parts: hmac.digest(secret, json.dumps(parts).encode(), "sha256")


def test_the_keys_of_the_index():
    written = {"to": {"name": "ANA "}, "lines": [{"b": 2.0, "a": "1"}]}
    one = {"to": {"name": "ana"}, "lines": [{"a": 1, "b": 2}]}
    named = {"": one, **one, "to.name": "ana"}
    expected = {index_key(name, digest(value)) for name, value in named.items()}
    assert set(argument_index.keys_of(7, written)) == expected
    assert argument_index.keys_for(7, "to", "Ana") == [index_key("to", digest("ana")), index_key("", b"")]
    assert argument_index.keys_of(7, [1]) == [index_key("", digest([1]))]


def test_the_index_lists_256_names_and_no_more():
    most = {"all": {f"n{n}": n for n in range(255)}}
    assert len(argument_index.keys_of(7, most)) == 257
    more = most | {"more": 1}
    assert argument_index.keys_of(7, more) == [index_key("", digest(more)), index_key("", b"")]


def test_what_is_kept_of_an_erased_call(bot):
    run = start(bot)
    inner = {"b": 1, "c.d": 2, "e": {"f": 3}}
    arguments = {"amount": 5, "to": "Ana", "a": inner, "a.b": 4, "x.y": {"z": 5}}
    call = store(run, "pay", arguments, salt="5a17")
    seal(run)
    sign = signer()

    def row(kind, name, value):
        signed = sign(kind, bot.pk, name), sign("value", bot.pk, name, digest(value).hex())
        numbers = (int.from_bytes(each[:8], signed=True) for each in signed)
        return *numbers, NOW, "5" if name == "amount" else ""

    named = {**arguments, "a.e": {"f": 3}, "a.e.f": 3, "": arguments, None: True}
    expected = {row("name", name, value) for name, value in named.items()}
    expected |= {row("folded", "to", "ana"), row("folded", "", arguments | {"to": "ana"})}
    assert set(ErasedArgument.objects.values_list("name", "value", "latest", "amount")) == expected
    for column in ("digest", "asked_digest", "tool_call_id"):
        sealed = "erased:" + sign("call", str(run.pk), getattr(call, column)).hex()
        assert getattr(Call.objects.get(), column) == sealed[:64]
    assert Call.objects.get().salt == ""


def test_a_call_made_after_its_run_closed_is_sealed_under_its_own_id(bot):
    run = start(bot)
    calls = [store(run, at=at) for at in (NOW - HOUR, NOW, NOW + HOUR)]
    Run.objects.update(status="completed", finished_at=NOW)
    seal(run)
    key = erased_calls.stored_key()
    expected = [key.seal(run.pk, each) for each in ("call-1", "call-2", str(calls[2].pk))]
    assert [call.tool_call_id for call in Call.objects.all()] == expected


def test_only_live_calls_that_may_have_acted_are_remembered(bot):
    run, erased = start(bot), start(bot)
    failed, running = store(run, status="failed"), store(run, status="running")
    quote = store(run, "quote", {"amount": 5})
    store(run, status="failed", did_not_run=True), store(run, status="denied"), store(run, live_agent=None)
    store(erased)
    Run.objects.filter(pk=erased.pk).update(status="completed", finished_at=NOW, erased_at=NOW)
    assert seal(run, erased)
    # No rule adds up the amount of a quote, so it is not kept.
    assert set(ErasedArgument.objects.values_list("call", "latest", "amount")) == {
        (failed.pk, NOW, ""),
        (running.pk, datetime(9000, 1, 1, tzinfo=UTC), ""),
        (quote.pk, NOW, ""),
    }


@pytest.mark.parametrize(
    ("limit", "value", "sealed"), [("MOST_BYTES", 14, 2), ("MOST_BYTES", 15, 3), ("MOST_ROWS", 6, 2)]
)
def test_sealing_goes_in_batches(bot, monkeypatch, limit, value, sealed):
    """Each call has seven bytes of arguments, and leaves three rows."""
    monkeypatch.setattr(erased_calls, limit, value)
    run = start(bot)
    for number in range(4):
        store(run, "pay", {"n": number})
    assert seal(run) is False
    assert Call.objects.filter(digest__startswith="erased:").count() == sealed
    assert (seal(run), ErasedArgument.objects.count()) == (True, 12)


def test_the_key_has_256_bits_and_is_always_the_first_row(db):
    for _ in range(2):
        RetentionKey.objects.all().delete()
        erased_calls.key_for_sealing()
        assert len(RetentionKey.objects.get(pk=1).secret) == 64


def test_the_digest_of_a_trajectory(bot):
    run = start(bot)
    done, failed = (
        store(run, result_json='"ok"'),
        store(run, "send", status="failed", error="No", salt="5a17"),
    )
    left = store(run, "get", status="running")
    lines = (
        f'["{done.digest}","succeeded","\\"ok\\"",""]\n'
        f'5a17["{failed.digest}","failed","","No"]\n'
        f'["{left.digest}","cancelled","",""]\n'
    )
    assert trajectory_digest(run, as_cancelled={left.pk}) == hashlib.sha256(lines.encode()).hexdigest()
