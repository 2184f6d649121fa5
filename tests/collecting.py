"""Which tests run again on PostgreSQL, and the order of all. A pytest plugin: see `addopts`."""

import gc

import pytest


def pytest_addoption(parser):
    parser.addoption("--reverse", action="store_true", help="run the tests from last to first")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _uses_a_database(item) and not _is_not_worth_repeating(item):
            item.add_marker(pytest.mark.postgres)
    # Here `-m` chooses among them, and pytest-django sorts them.
    yield
    if config.getoption("reverse"):
        items.reverse()
    if hasattr(config, "workerinput"):
        # Slow files first, so that no worker is left alone with one at the end.
        slow = {item.path for item in items if item.get_closest_marker("slow")}
        items.sort(key=lambda item: item.path not in slow)


def pytest_collection_finish():
    # What has been imported stays, so no search for garbage need go through it again.
    gc.freeze()


def _uses_a_database(item):
    return bool(
        {"django_db_setup", "migrated"} & {*item.fixturenames}
        or item.get_closest_marker("django_db")
        or (item.get_closest_marker("slow") and hasattr(item.module, "Installation"))
    )


def _is_not_worth_repeating(item):
    """Whether it takes long to reach services that other tests try on PostgreSQL."""
    return "chromium" in item.fixturenames or any(map(item.get_closest_marker, ("long", "crawl")))
