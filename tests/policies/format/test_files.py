import json
import unicodedata

import pytest

from policies import files
from policies.format.syntax import MAX_CHARACTERS, InvalidFile
from tests.policies.judging import ROOT, policy

EXAMPLE = ROOT / "examples/reparto.yaml"
RULE = "rules:\n- name: r\n  tool: book\n  effect: deny\n  "


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("max_iteration: 3", 3, "Did you mean max_iterations?"),
        ("name: again", 3, "Merge it with line 1"),
        ("max_tokens:", 3, "has no value"),
        ("approval:\n  group:", 4, "has no value"),
        ("rules:", 3, "has no value"),
        ("```", 3, "Remove the ```"),
        ("mode:\xa0enforce\nmax_tokens: 1", 4, "no-break spaces"),
        ("mode: observ", 3, "Did you mean observe?"),
        ("max_cost_usd: 1,50", 3, "like 1.50"),
        ("max_cost_usd: .inf", 3, "JSON can hold"),
        ("max_iterations: -1", 3, "whole number"),
        ("redact: a, b", 3, "Write a list"),
        ("approval: {quorum: 0}", 3, "equal to 1"),
        ("approval: {escalate_to: boss}", 3, "Give both"),
        ("approval:\n\tgroup: a", 4, "not tabs"),
        ("human_approval_required: [reservar_vehículo]", 3, "not a tool name"),
        ("---\nrules: []", 3, "single document"),
        (RULE + "wen: args.a", 7, "Did you mean when?"),
        (RULE + "when: args.a = 1", 7, "Compare with =="),
        (RULE + "when: run.cost > 1", 7, "run.cost_usd"),
        (RULE + "when: args.a.matches('(')", 7, "missing )"),
        (RULE + "when: ! args.ok", 7, "in quotes"),
        (RULE + "when: !args.ok", 7, "in quotes"),
        (RULE + "when: 1 + 1", 7, "true or false"),
        (RULE + "once:", 7, "has no value"),
        (RULE + "once: {within: 24}", 7, "like 90s"),
        (RULE + "once: {within: 1M}", 7, "minutes or months"),
        (RULE + "approval: {quorum: 2}", 7, "effect: ask"),
        (RULE[:-2] + RULE[7:], 7, "name of its own"),
        ("schemas: {t: {requird: [a]}}", 3, "Did you mean required?"),
        ("schemas: {t: {format: emial}}", 3, "Did you mean email?"),
        ("schemas: {t: {$ref: 'https://example.invalid/s'}}", 3, "nothing is fetched"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_advice(text, line, advice):
    with pytest.raises(InvalidFile) as caught:
        policy(text)
    [problem] = caught.value.problems
    assert problem.line == line
    assert advice in problem.message


def test_a_rule_for_a_tool_that_is_never_permitted_is_refused():
    with pytest.raises(InvalidFile, match=r"line 5, rules\[0\].tool: .*Did you mean books\?"):
        files.parse("name: p\nallowed_tools: [books]\n" + RULE)


@pytest.mark.parametrize(
    "text",
    [
        "redact: [pin card]",
        "mode: observe",
        "allowed_tools: [send_email]\nhuman_approval_required: [send_emial]",
    ],
)
def test_a_likely_slip_gets_a_warning(text):
    assert len(files.check(f"name: p\n{text}")[1]) == 1


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    "text", [BOMB, "a: &a [*a]", "a: " + "[" * 5000, "#" * (MAX_CHARACTERS + 1)], ids=len
)
def test_a_file_past_a_limit_is_refused(text):
    with pytest.raises(InvalidFile, match=r"more than|longer than"):
        files.parse(text)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.replace("usd: 1.00", "usd: 1").replace("24h", "1 Día"),
        lambda text: text.replace("usd: 1.00", 'usd: "1.00"').replace("effect: deny", "effect: Deny"),
        lambda text: json.dumps(files.to_document(files.parse(text)), indent="\t"),
        lambda text: json.dumps(files.to_document(files.parse(text)), separators=(",", ":")),
        lambda text: files.to_yaml(files.parse(text)),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_policy(save, tmp_path):
    text = EXAMPLE.read_text("utf-8").replace("Reservar la", "Camión 🚚 en la")
    (tmp_path / "p").write_bytes(save(text).encode())
    assert files.load(tmp_path / "p") == files.parse(text)


def test_another_encoding_is_named_as_the_cause(tmp_path):
    (tmp_path / "p").write_bytes("name: camión".encode("cp1252"))
    with pytest.raises(InvalidFile, match="Save it as UTF-8"):
        files.load(tmp_path / "p")
