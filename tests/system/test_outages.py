"""One server, link, clock or host that misbehaves does not stop the rest."""

import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.links import Link, PgBouncer, SlowHost, pgbouncer
from tests.servers import answers, eventually, free_port
from tests.system.conftest import post, reaches

pytestmark = pytest.mark.slow
on_postgres = pytest.mark.skipif(not os.environ.get("DATABASE_URL"), reason="needs PostgreSQL")
COMPLETION = b'{"choices": [{"message": {"content": "Done"}}]}'
SET_UP = """
from agents.models import Agent, ModelSetup
from approvals.notifications.models import Channel
Agent.objects.filter(name="other").update(program="model")
ModelSetup.objects.create(agent=Agent.objects.get(name="other"), base_url="{}", model="m", key_variable="")
for number, url in enumerate({}):
    Channel.objects.create(name=number, kind="webhook", target=url, secret="whsec_AAAA", events=["approval.requested"])
"""


def ask(client, run, tool):
    return client.post(
        f"runs/{run}/calls", json={"tool_call_id": uuid.uuid4().hex, "tool": tool, "arguments": {}}
    )


@pytest.fixture
def second(installation, callers):
    """Starts another web process with these settings, and gives a client of the agent's for it."""

    def start(**env):
        url = f"http://127.0.0.1:{(port := free_port())}"
        command = [installation.bin_dir / "visto", "serve", "--no-beat", "--no-migrate", "--port", port]
        started.append(installation.spawn("second", *command, **env))
        eventually(lambda: answers(url))
        client = installation.api(callers["bot"].headers["Authorization"].split()[1])
        client.base_url = f"{url}/api/v1/"
        return client

    started = []
    yield start
    for process in started:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@on_postgres
@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_silent_link_that_holds_the_logs_lock_stops_only_its_own_server(
    installation, callers, second, is_pooled
):
    if not pgbouncer():
        pytest.skip("pgbouncer is not installed")
    installation.env |= {"VISTO_DATABASE_TIMEOUT_SECONDS": "1", "VISTO_PREPARED_STATEMENTS": "false"}
    healthy, url = callers["bot"], installation.start(worker=False).env["DATABASE_URL"]
    with (
        PgBouncer(url) as pooler,
        Link(pooler.url if is_pooled else url) as link,
        ThreadPoolExecutor() as pool,
    ):
        sick = second(DATABASE_URL=link.url)
        runs = [post(sick, "runs")["id"] for _ in range(2)]
        link.silence(after=b"FROM audit_head")
        stuck = pool.submit(ask, sick, runs[0], "send_email")
        eventually(lambda: link.is_silent)
        eventually(lambda: ask(healthy, runs[1], "send_email").status_code == 200)
        assert stuck.result().status_code == 503
        assert healthy.get(f"runs/{runs[0]}").json()["trajectory"] == []
        link.restore()
        eventually(lambda: ask(sick, runs[0], "send_email").status_code == 200)


@on_postgres
@pytest.mark.parametrize("has_direct_address", [True, False])
def test_behind_pgbouncer_in_transaction_mode(installation, callers, has_direct_address):
    if not pgbouncer():
        pytest.skip("pgbouncer is not installed")
    bot, direct = callers["bot"], installation.env["DATABASE_URL"]
    with PgBouncer(direct) as pooler, ThreadPoolExecutor(8) as pool:
        installation.env |= {
            "DATABASE_URL": pooler.url,
            "VISTO_DIRECT_DATABASE_URL": direct * has_direct_address,
        }
        installation.start(worker=False)

        def one_run(_number):
            run = post(bot, "runs")["id"]
            for _ in range(5):
                post(bot, f"calls/{ask(bot, run, 'search').json()['id']}/result", result=1)
            held = ask(bot, run, "send_email").json()
            with ThreadPoolExecutor(1) as other:
                waiting = other.submit(bot.get, f"calls/{held['id']}/wait")
                post(callers["operator"], f"approvals/{held['approval']['id']}/reject")
            assert waiting.result().json() == {"status": "rejected"}
            return post(bot, f"runs/{run}/finish")["iterations"]

        assert list(pool.map(one_run, range(8))) == [6] * 8
        assert (
            "visto_fast_answers_total 0.0" not in callers["auditor"].get(f"{installation.url}/metrics").text
        )
        backup = installation.run("backup", "backup")
        assert (backup.returncode == 0, "VISTO_DIRECT" in backup.stderr + installation.output) == (
            has_direct_address,
            not has_direct_address,
        )
        assert "Traceback" not in installation.output


@on_postgres
def test_deadlines_keep_the_databases_time(installation, callers, second):
    installation.env["VISTO_REPORT_SECONDS"] = "1h"
    root, skews = str(Path(__file__).parents[2]), {"CHAOS_SKEW": "-7200", "CHAOS_LEDGER": ""}
    behind = second(DJANGO_SETTINGS_MODULE="tests.chaos.settings", PYTHONPATH=root, **skews)
    run, bot = post(behind, "runs")["id"], callers["bot"]
    installation.start(worker=False)
    body = {"tool": "search", "arguments": {}, "attempt": "one"}
    for number in "123":
        post(behind, f"runs/{run}/calls", tool_call_id=number, **body)
        assert post(bot, f"runs/{run}/calls", tool_call_id=number, **body)["status"] == "running"


@on_postgres
def test_the_fast_path_repeats_djangos_headers_and_skips_none_of_its_checks(installation, callers):
    installation.start(worker=False)
    bot, run = callers["bot"], post(callers["bot"], "runs")["id"]
    first, *_, last = (ask(bot, run, "search") for _ in range(4))
    assert "visto_fast_answers_total 0.0" not in callers["auditor"].get(f"{installation.url}/metrics").text
    assert {**first.headers, "date": ""} == {**last.headers, "date": ""}
    body = b'{"tool_call_id": "x", "tool": "search", "arguments": {}}'
    for headers, status in [
        ({"Host": "example.com"}, 400),
        ({"Content-Type": "text/plain"}, 415),
        ({"Accept": "text/html"}, 406),
    ]:
        sent = {"Content-Type": "application/json", **headers}
        assert [bot.post(f"runs/{run}/calls", content=body, headers=sent).status_code for _ in range(2)] == [
            status
        ] * 2


def test_with_every_slot_and_a_receiver_hung_the_rest_goes_on_and_a_stop_loses_nothing(installation, callers):
    installation.env["VISTO_WORKER_SILENCE_SECONDS"] = "3"
    with SlowHost(COMPLETION) as model, SlowHost() as hung, SlowHost() as well:
        well.hangs = False
        installation.cli("shell", "-c", SET_UP.format(model.url, [hung.url, well.url]))
        installation.start()
        bot, hosted = callers["bot"], callers["hosted"]
        for _ in range(30):
            ask(bot, post(bot, "runs")["id"], "send_email")
        reaches(hosted, post(hosted, "runs", input="Hola")["id"], "completed")
        eventually(lambda: well.asked == 30)
        assert hung.asked < 30

        runs = [post(callers["other"], "runs", input="Hello")["id"] for _ in range(4)]
        eventually(lambda: model.asked >= (2 if installation.uses_redis else 4))
        ask(bot, post(bot, "runs")["id"], "send_email")
        eventually(lambda: well.asked == 31, timeout=30)
        assert httpx.get(f"{installation.url}/readyz").status_code == 200

        hung.hangs = False
        installation.stop()
        model.hangs = False
        installation.start()
        assert [reaches(callers["other"], run, "completed")["final_output"] for run in runs] == ["Done"] * 4


def test_a_long_run_is_streamed_whole(installation, callers):
    bot = callers["bot"]
    installation.start(worker=False)
    run = post(bot, "runs")["id"]
    for number in range(4):
        post(bot, f"calls/{ask(bot, run, 'search').json()['id']}/result", result=str(number) * 600_000)
    response = bot.post(f"runs/{run}/finish", json={})
    assert response.headers["transfer-encoding"] == "chunked"
    assert [call["result"][-1] for call in response.json()["trajectory"]] == list("0123")
