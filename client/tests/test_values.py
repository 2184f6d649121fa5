from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from string import ascii_lowercase
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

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


class Payment(BaseModel):
    to: str
    euros: int = Field(500, alias="amountEur")
    cents: Annotated[int, AfterValidator(lambda units: units * 100)] = 0
    fee: Decimal = Decimal(0)
    pin: SecretStr = SecretStr("")
    note: str = Field("", exclude=True)


class Order(BaseModel):
    payment: Payment
    spares: list[Payment] = []


def edited(model, **changes):
    return values.rebuild(model, values.encode(model) | changes)


def test_an_edit_of_a_model_changes_only_what_was_edited():
    given = Payment(to="ana", amountEur=100, cents=5, pin="1234", note="mine")
    changed = values.encode(given) | {"euros": 5, "fee": 0.1}
    for got in (values.rebuild(given, changed), edited(Order(payment=given), payment=changed).payment):
        assert (got.to, got.euros, got.cents, got.fee) == ("ana", 5, 500, Decimal("0.1"))
        assert (got.pin.get_secret_value(), got.note) == ("1234", "mine")


@dataclass
class Crate:
    kilos: int = 10


def test_an_edit_that_its_class_would_convert_or_fill_in_is_refused():
    payment = Payment(to="ana", pin="1234")
    spares = [values.encode(payment) | {"to": "bea"}]
    for rebuild in (
        lambda: edited(payment, cents=7),
        lambda: edited(payment, unknown=1),
        lambda: values.rebuild(payment, {"to": "bea"}),
        lambda: values.rebuild(Crate(1), {}),
        lambda: edited(Order(payment=payment, spares=[payment]), spares=spares),
    ):
        with pytest.raises(TypeError, match="edited arguments"):
            rebuild()


def test_a_set_in_a_model_is_spelt_alike_in_every_process():
    class Tags(BaseModel):
        tags: list[set[str]]

    assert values.encode(Tags(tags=[set(ascii_lowercase)])) == {"tags": [[*ascii_lowercase]]}
