"""What is added to the copy's conftest.py."""

import os
import shutil
from pathlib import Path

import pytest
from django.db import connection


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment):
    """Each mutant is tested in a process of its own, where migrating would take longer than the tests."""
    own = Path(os.environ["MIGRATED"]).with_name(f"{os.getpid()}.sqlite3")
    shutil.copy(os.environ["MIGRATED"], own)
    connection.close()
    connection.settings_dict["NAME"] = str(own)
    yield
    connection.close()
    own.unlink()


def pytest_runtest_logreport(report):
    """One test that fails by itself would kill every mutant. This log shows it."""
    if report.failed:
        with Path("killers.log").open("a") as log:
            print(
                os.environ["MUTANT_UNDER_TEST"],
                report.nodeid,
                report.longreprtext.splitlines()[-1][:200],
                file=log,
            )


def pytest_collection_modifyitems(items):
    """The engine must be held by its own tests. Nearly all the others reach it too, and take minutes."""
    if os.environ.get("MUTANT_UNDER_TEST", "").startswith("policies."):
        items[:] = [item for item in items if item.nodeid.startswith("tests/policies")] or items
