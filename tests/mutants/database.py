"""Each mutant is tested in a process of its own, where migrating would take longer than the tests."""

import os
import shutil
from pathlib import Path

import pytest
from django.db import connection


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment):
    own = Path(os.environ["MIGRATED"]).with_name(f"{os.getpid()}.sqlite3")
    shutil.copy(os.environ["MIGRATED"], own)
    connection.close()
    connection.settings_dict["NAME"] = str(own)
    yield
    connection.close()
    own.unlink()
