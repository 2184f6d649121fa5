from django.core.management import call_command
from prometheus_client.parser import text_string_to_metric_families

from approvals import sweeper
from tests.conftest import Runtime


def test_metrics(runtime, run, operator, later):
    calls = [runtime.ask(run, tool) for tool in ("pay", "pay", "nope")]
    later(minutes=2)
    operator.approve(calls[0])
    text = operator.client.get("/metrics", headers={"Accept": "text/plain;version=0.0.4"}).text
    found = {
        (each.name, *each.labels.values()): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }
    assert (
        found["visto_approvals_pending",],
        found["visto_oldest_wait_seconds",] // 60,
        found["visto_queue_depth",],
    ) == (1, 2, 0)
    assert [
        found["visto_violations_total", code] for code in ("approval_required", "tool_not_allowed", "order")
    ] == [2, 1, 0]
    assert [found["visto_decision_seconds_bucket", bound] for bound in ("60", "300")] == [0, 1]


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
