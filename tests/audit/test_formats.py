"""The writers have short cuts, which must give what the plain libraries would."""

import csv
import io
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from audit import formats
from audit.chain import Link
from visto_core import canonical

CELL = st.text("a1-,\"\r\n'= ñ\u2028%", max_size=3)
DATA = st.dictionaries(CELL, CELL, max_size=2).map(canonical.dumps) | st.just("")
PLAIN = Link(7, *["a-1"] * 12, "")
LINKS = st.builds(
    lambda field, text, data: PLAIN._replace(**{field: text}, payload=data),
    st.sampled_from(Link._fields[1:-1]),
    CELL,
    DATA,
)
quick = settings(derandomize=True, max_examples=200, deadline=None, database=None)


@quick
@given(LINKS, st.booleans())
def test_a_csv_row_has_each_value_in_its_own_inert_cell(link, filtered):
    text = "".join(formats.spreadsheet([link], filtered))
    (row,) = csv.DictReader(io.StringIO(text[1:], newline=""))
    assert not any(cell.startswith(("=", "-", " ", "\r", "\n")) for cell in row.values())
    wanted = {**link._asdict(), "sequence": "7", **({"filtered": "true"} if filtered else {})}
    wanted["data"] = wanted.pop("payload")
    assert {name: cell.removeprefix("'") for name, cell in row.items()} == wanted


@quick
@given(LINKS)
def test_a_json_line_is_one_line_with_every_value(link):
    (line,) = "".join(formats.jsonl([link], False)).splitlines()
    wanted = link._asdict()
    wanted["data"] = json.loads(wanted.pop("payload") or "null")
    assert json.loads(line) == wanted
