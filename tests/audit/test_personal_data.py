"""Every column and every kind of entry is found by introspection, so a new one is tried at once."""

from agents import run_tables
from visto_core import personal_data


def test_every_text_column_of_a_run_is_marked():
    tables = run_tables.all_tables()
    lacking = [str(column) for table in tables for column in personal_data.unmarked(table.model)]
    assert not lacking, f"Do these hold people's data? {', '.join(lacking)}\n{personal_data.HOW_TO_MARK}"
    paths = {table.model.__name__: table.path for table in tables}
    assert (paths["Run"], paths["Vote"], paths["Delivery"]) == ("pk", "approval__call__run", "run")
    assert "Agent" not in paths
