import os
import socket

import pytest

from tests.servers import PATIENCE, Installation, eventually, free_port
from tests.system.conftest import approve, mails_sent, populate, post, reaches, waiting_email

pytestmark = pytest.mark.slow


def test_a_run_that_waits_through_a_sigkill_goes_on_and_its_tool_runs_once(installation, callers):
    installation.start()
    approval = waiting_email(callers)
    installation.kill()

    installation.start()
    assert mails_sent(installation) == 0
    approve(callers, approval)
    run = reaches(callers["hosted"], approval["run"], "completed")
    assert [(call["tool"], call["status"]) for call in run["trajectory"]] == [("send_email", "succeeded")]
    installation.stop()
    assert mails_sent(installation) == 1


@pytest.mark.skipif(not os.environ.get("REDIS_URL"), reason="REDIS_URL is not set")
def test_an_approval_that_commits_while_the_broker_is_down_goes_on_by_itself(installation, callers):
    installation.start("serve", "--workers", 2)
    approval = waiting_email(callers)

    installation.stop_redis()
    approve(callers, approval)
    assert "The broker did not take" in installation.output
    # Beat must fail too, and the worker must fail to reconnect, before the broker is back.
    eventually(lambda: "celery.beat" in installation.output)
    eventually(lambda: "Cannot connect" in (installation.root / "worker.log").read_text())
    assert mails_sent(installation) == 0

    installation.start_redis()
    reaches(callers["hosted"], approval["run"], "completed")
    assert mails_sent(installation) == 1


def test_a_busy_worker_outlives_the_broker(migrated, tmp_path):
    with (
        Installation(tmp_path, template=migrated, redis=True) as site,
        socket.create_server(("127.0.0.1", 0)) as mail,
    ):
        site.env["EMAIL_URL"] = f"smtp://127.0.0.1:{mail.getsockname()[1]}"
        callers = populate(site)
        site.start()
        approve(callers, waiting_email(callers))
        mail.settimeout(PATIENCE)
        # The tool waits for a greeting, so the worker holds a message that it has not acknowledged.
        with mail.accept()[0]:
            site.stop_redis()
            eventually(lambda: "Connection to broker lost" in (tmp_path / "worker.log").read_text())
            site.start_redis()
        run = post(callers["hosted"], "runs", input="Busca el producto X")["id"]
        eventually(lambda: site.worker.poll() or callers["hosted"].get(f"runs/{run}").json()["finished_at"])
        assert site.worker.poll() is None


def test_a_worker_has_no_step_that_talks_to_other_workers(installation):
    """Mingling crashes one that loses Redis at that moment, which is too brief to hit in a test."""
    installation.env["REDIS_URL"] = f"redis://127.0.0.1:{free_port()}"
    steps = "from visto.celery import app; print(app.WorkController(pool_cls='solo').consumer.steps)"
    printed = installation.cli("shell", "--no-imports", "-c", steps)
    assert [name for name in ("Tasks", "Mingle", "Gossip", "Heart") if name in printed] == ["Tasks"]
