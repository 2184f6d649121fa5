from dataclasses import dataclass
from decimal import Decimal
from enum import Enum

import pytest

from visto_client import values


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass
class Parcel:
    size: Size
    price: Decimal


def test_an_edit_is_rebuilt_in_the_types_that_were_given():
    given = {"parcels": (Parcel(Size.SMALL, Decimal("1.10")),), "urgent": 1}
    assert values.encode(given) == {"parcels": [{"size": "s", "price": 1.1}], "urgent": 1}
    rebuilt = values.rebuild(given, {"parcels": [{"size": "l", "price": 0.1}], "urgent": True})
    assert rebuilt["parcels"] == (Parcel(Size.LARGE, Decimal("0.1")),)
    assert rebuilt["urgent"] is True


def test_an_argument_changed_during_the_wait_is_put_back_as_approved():
    given = {"to": ["ana"]}
    approved = values.encode(given)
    given["to"].append("stranger")
    assert values.rebuild(given, approved) == {"to": ["ana"]}


def test_a_decimal_that_a_float_would_round_stays_text():
    assert values.encode(Decimal("0.12345678901234567890")) == "0.12345678901234567890"


def test_keys_that_json_would_merge_are_refused():
    with pytest.raises(TypeError):
        values.encode({1: "a", "1": "b"})
