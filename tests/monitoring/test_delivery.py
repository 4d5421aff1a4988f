import httpx

from tests.monitoring.servers import Alertmanager, Prometheus, webhook
from tests.support.waiting import eventually


def test_a_loop_that_breaks_is_reported_once_and_resolved_when_fixed(loopeng, repo, fleet, start):
    repo.add_loop(level="L1", attempts=1, gate={"tests": "test ! -e fault"})
    repo.add_loop("other", level="L1")
    up = start("up", "--fleet", fleet({"owner": "payments"}), "--port", 0, "--json")
    replica = up.started()["url"].removeprefix("http://")

    def run(times, outcome):
        for _ in range(times):
            [queued] = loopeng.json("trigger", "shop/fix")
            assert loopeng.finished(queued)["outcome"] == outcome

    with (
        webhook() as (url, received),
        Alertmanager(url) as alertmanager,
        Prometheus([replica], alertmanager) as prometheus,
    ):

        def alerts_with(status):
            return [
                alert
                for alert in received
                if (alert["labels"]["alertname"], alert["status"]) == ("LoopengLoopBroken", status)
            ]

        run(7, "reported")
        eventually(lambda: prometheus.api("alertmanagers")["activeAlertmanagers"])
        eventually(lambda: prometheus.query('sum(loopeng_runs_total{outcome="reported"}) == 7'))
        assert prometheus.query('ALERTS{severity="ticket"}') == {}

        repo.commit({"fault": ""})
        run(4, "rejected")
        [alert] = eventually(lambda: alerts_with("firing"), about=lambda: (received, up.log))
        about = {"repo": "shop", "loop": "fix", "owner": "payments", "severity": "ticket"}
        assert about.items() <= alert["labels"].items()
        assert alert["annotations"]["url"] == "http://localhost:8787/loops/shop/fix"
        assert alert["annotations"]["summary"].endswith("passed the gate (the check tests).")
        assert not {"cause", "check"} & alert["labels"].keys()
        runbook = alert["annotations"]["runbook_url"].replace("localhost:8787", replica)
        assert "<h1>LoopengLoopBroken</h1>" in httpx.get(runbook, trust_env=False).text
        assert alerts_with("resolved") == []

        repo.commit({"fault": None})
        run(1, "reported")
        [resolved] = eventually(lambda: alerts_with("resolved"), about=lambda: received)
        assert resolved["fingerprint"] == alert["fingerprint"]
        assert "other" not in {alert["labels"].get("loop") for alert in received}


def test_a_pool_is_one_message_for_all_its_owners_and_other_causes_have_their_own():
    alerts = [
        {"alertname": "LoopengPoolHasNoWorker", "pool": "gpu", "owner": "payments"},
        {"alertname": "LoopengPoolHasNoWorker", "pool": "gpu", "owner": "search"},
        {"alertname": "LoopengWorkerSick", "pool": "default", "worker": "w1"},
        {"alertname": "LoopengProviderFailing", "provider": "openai"},
        {"alertname": "LoopengHostUnreachable", "host": "git.example"},
    ]
    with webhook() as (url, received), Alertmanager(url) as alertmanager:
        api = f"http://{alertmanager.address}/api/v2/alerts"
        posted = [{"labels": labels | {"severity": "ticket"}} for labels in alerts]
        httpx.post(api, json=posted, trust_env=False).raise_for_status()
        eventually(lambda: len(received) >= len(alerts))
        groups = httpx.get(f"{api}/groups", trust_env=False).json()
    assert sorted(len(group["alerts"]) for group in groups) == [1, 1, 1, 2]
