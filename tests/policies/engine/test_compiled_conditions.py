"""What a compiled condition or expression says of itself, and of what goes wrong."""

import pytest

from policies.engine.conditions import Condition, ConditionError, Expression


def error_of(source, arguments):
    with pytest.raises(ConditionError) as raised:
        Condition(source).holds({"args": arguments})
    return raised.value


def test_a_condition_may_have_4000_characters():
    assert Condition("true".ljust(4000)).holds({})
    with pytest.raises(ConditionError, match="at most 4000 characters"):
        Condition("true".ljust(4001))


@pytest.mark.parametrize("source", ["size(args.a) > 1 && 'b' in args", "['a', 'b'].exists(key, key in args)"])
def test_a_test_for_a_key_reads_that_argument(source):
    assert Condition(source).arguments == {"a", "b"}


def test_a_look_up_says_whether_it_reads_arguments_that_it_does_not_name():
    sources = ("args.a", "args[args.a]", "args")
    assert [Expression(source).reads_any_argument for source in sources] == [False, True, True]


def test_with_too_many_values_to_follow_all_of_a_call_is_read():
    texts = ", ".join(f"'{number}'" for number in range(300))
    reads = Condition(f"[calls[0], {texts}][0].result.n > 1").reads
    assert (reads.fields, reads.tools) == ({"tool", "status", "args", "result"}, None)


def test_a_simple_condition_has_words():
    assert Condition("args.n > 1").words == "n is more than 1"


def test_a_mistake_is_told_in_one_line():
    with pytest.raises(
        ConditionError, match=r"^[^\n]*reference to 'amount', at column 1\. It can use args, tool"
    ):
        Condition("amount > limit")


@pytest.mark.parametrize(
    ("source", "arguments", "is_safe"),
    [
        ("args.amount > 1", {}, True),
        ("args[args.key] > 1", {"key": "secret"}, False),
        ("int(args.key) > 1", {"key": "secret"}, False),
    ],
)
def test_an_error_is_safe_to_quote_only_if_it_names_a_key_of_the_condition(source, arguments, is_safe):
    assert error_of(source, arguments).quotes_no_value == is_safe


def test_a_number_is_neither_true_nor_false():
    assert str(error_of("args.n", {"n": 1})) == "It is not true or false"


def test_what_cel_itself_raises_is_passed_on_as_an_error():
    assert "Unimplemented type" in str(error_of("args.?n.orValue(args.?m)", {}))


def test_a_huge_integer_matters_only_if_it_is_read():
    arguments = {"n": 2, "id": 2**70}
    assert Condition("args.n > 1").holds({"args": arguments})
    assert "more than 64 bits" in str(error_of("args.id > 1", arguments))


@pytest.mark.parametrize(
    ("source", "words"),
    [("args.absent", "^Key not found.*absent"), ("0.0 / 0.0", "Its value"), ("b'x'", "Its value")],
)
def test_nothing_is_looked_up_by_an_error_or_by_what_is_not_json(source, words):
    with pytest.raises(ConditionError, match=words):
        Expression(source).value({"args": {}})


def test_a_look_up_cannot_use_what_changes_while_its_call_waits():
    with pytest.raises(ConditionError, match=r"cannot use now\. It can use args, run\.input, "):
        Expression("now")
