import pytest
from django.core.management import call_command
from prometheus_client.parser import text_string_to_metric_families

from approvals.upkeep import sweeper
from tests.conftest import Runtime, add_agent


def metrics(person):
    text = person.client.get("/metrics", headers={"Accept": "text/plain;version=0.0.4"}).text
    return {
        (each.name, *each.labels.values()): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }


def test_metrics(runtime, run, operator, later):
    calls = [runtime.ask(run, tool) for tool in ("pay", "pay", "nope")]
    later(minutes=2)
    operator.approve(calls[0])
    found = metrics(operator)
    assert (
        found["visto_approvals_pending",],
        found["visto_oldest_wait_seconds",] // 60,
        found["visto_queue_depth",],
    ) == (1, 2, 0)
    assert [
        found["visto_violations_total", code] for code in ("approval_required", "tool_not_allowed", "order")
    ] == [2, 1, 0]
    assert [found["visto_decision_seconds_bucket", bound] for bound in ("60", "300")] == [0, 1]


def test_the_queue_counts_hosted_runs_that_wait_for_a_worker(runtime, run, auditor):
    hosted = Runtime(add_agent("hosted", runtime.agent.policy, program="simple"))
    for _ in range(2):
        hosted.start(input="Calcula 6 * 7")
    assert metrics(auditor)["visto_queue_depth",] == 2


def test_unknown_calls_and_a_silent_worker_are_measured(runtime, run, auditor, later):
    runtime.use(run, "search")
    runtime.ask(run, "search")
    found = metrics(auditor)
    assert (found["visto_calls_unknown",], found["visto_worker_silence_seconds",]) == (0, float("inf"))
    later(minutes=16)
    sweeper.sweep()
    later(minutes=5)
    found = metrics(auditor)
    assert (found["visto_calls_unknown",], found["visto_worker_silence_seconds",] // 60) == (1, 5)


@pytest.mark.parametrize("host", ["10.0.0.7:8000", "web:8000", "visto_web_1"])
def test_only_the_probes_answer_to_any_host(auditor, client, settings, host):
    def status(caller, path):
        return caller.get(path, headers={"Host": host}).status_code

    settings.ALLOWED_HOSTS = ["visto.example.com"]
    sweeper.sweep()
    assert [status(client, path) for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 401]
    assert [status(caller, "/metrics") for caller in (auditor.client, auditor.browser)] == [200, 401]
    others = ["/", "/admin/login/", "/api/v1/audit", "/healthz/", "/metrics/x"]
    assert [status(auditor.client, path) for path in others] == [400] * 5


def test_readiness_sees_a_worker_that_stopped_sweeping(db, client, later):
    assert client.get("/readyz").status_code == 503
    sweeper.sweep()
    assert client.get("/readyz").status_code == 200
    later(minutes=1)
    assert [client.get(path).status_code for path in ("/readyz", "/healthz")] == [503, 200]


def test_keys_overlap_until_the_older_are_retired(runtime):
    newer = Runtime(runtime.agent)
    assert [each.post("runs").status_code for each in (runtime, newer)] == [201, 201]
    call_command("agent", "retire-keys", "bot")
    assert [each.post("runs").status_code for each in (runtime, newer)] == [401, 201]


def test_a_session_outlives_a_change_of_secret_key_while_the_old_one_is_listed(operator, settings):
    settings.SECRET_KEY_FALLBACKS, settings.SECRET_KEY = [settings.SECRET_KEY], "another"
    assert operator.browser.get("/admin/").status_code == 200
