import subprocess

import pytest

from tests.servers import PATIENCE, Installation

pytestmark = pytest.mark.slow


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path, redis=False) as site:
        yield site


@pytest.mark.parametrize("command", ["visto ready", "celery -A visto worker"])
def test_a_bad_setting_is_one_line(site, command):
    program, *arguments = command.split()
    done = subprocess.run(
        [site.bin_dir / program, *arguments],
        env=site.env | {"VISTO_LOG_FORMAT": "text"},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stderr) == (1, "VISTO_LOG_FORMAT takes plain or json.\n")


def test_an_unknown_command_is_wrong_usage(site):
    done = site.run("polcy")
    assert (done.returncode, "Did you mean policy?" in done.stderr) == (2, True)
