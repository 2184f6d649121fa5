"""The extension that makes CEL's sums decimal, in an environment of its own."""

import pytest
from cel_expr_python import cel

from policies.engine import cel_tree, exact_sums
from tests.policies.judging import rule, violation


@pytest.mark.parametrize(
    ("source", "is_rewritten", "value"),
    [
        ("0.1 + 0.2", True, 0.3),
        ("0.3 - 0.1", True, 0.2),
        ("1.1 * 1.1", True, 1.21),
        ("1.1 * 3", False, 3.3),
        ("1 - 0.9", False, 0.1),
        ("1 + 2", False, 3),
    ],
)
def test_a_sum_is_exact(source, is_rewritten, value):
    environment = cel.NewEnv(extensions=[exact_sums.extension()])
    tree = cel_tree.Tree(environment.compile(source).serialize())
    assert exact_sums.rewrite(tree) is is_rewritten
    assert environment.deserialize(tree.serialize()).eval().plain_value() == value


def test_a_sum_of_unlike_things_is_refused_with_the_reason():
    found = violation(rule("when: args.a + args.b > 1"), "book", {"a": "1", "b": 2})
    assert found.code == "rule_error"
    assert "No matching overloads" in found.message
