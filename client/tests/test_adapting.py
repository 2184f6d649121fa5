from itertools import count
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from visto_client import adapting

Cents = Annotated[int, AfterValidator(lambda units: units * 100)]


class Login(BaseModel):
    user: str
    password: SecretStr


class Payment(BaseModel):
    to: str = "ana"
    cents: Cents = 50
    logins: list[Login] = []


@pytest.mark.parametrize(("given", "cents"), [({}, 50), ({"cents": 2}, 200)])
def test_a_validator_is_applied_as_often_as_without_visto(given, cents):
    shown, to_send = adapting.validated(Payment, given)
    assert (shown["cents"], Payment(**to_send).cents) == (cents, cents)
    edit = adapting.check_edit(Payment, shown | {"to": "bea"}, (shown, to_send))
    assert (Payment(**edit).to, Payment(**edit).cents) == ("bea", cents)


def test_a_validator_that_never_gives_the_same_twice_is_refused():
    numbers = count()

    class Drifting(BaseModel):
        number: Annotated[int, AfterValidator(lambda _: next(numbers))]

    with pytest.raises(ValueError, match="each time"):
        adapting.validated(Drifting, {"number": 1})


def test_an_earlier_ask_lends_its_defaults_only_to_the_same_arguments():
    class Numbered(BaseModel):
        to: str
        number: int = Field(default_factory=count(1).__next__)

    earlier = [{"to": "ana", "number": 0}]
    assert adapting.validated(Numbered, {"to": "ana"}, earlier)[0] == earlier[0]
    assert adapting.validated(Numbered, {"to": "bea"}, earlier)[0] == {"to": "bea", "number": 2}


def test_asterisks_are_never_sent_in_place_of_a_secret():
    before = adapting.validated(Payment, {"logins": [{"user": "ana", "password": "s3"}]})
    edit = before[0] | {"logins": [{"user": "bea", "password": "**********"}]}
    with pytest.raises(ValueError, match="edited arguments"):
        adapting.check_edit(Payment, edit, before)
