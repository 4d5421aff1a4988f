"""Each test lists every alert that fires, so a second alert for the same cause fails it."""

import re

import pytest

from loopeng.domain.health import Signal
from loopeng.web.metrics.exporter import MAX_AGE_SECONDS
from tests.monitoring.alert_cases import (
    ALL_QUICK,
    CASES,
    HOST,
    HOST_REPOS,
    OF_FIX,
    OF_REPO,
    PROVIDER,
    QUICK,
    QUICK_FAULTS,
    SICK,
    SIGNALS,
    check_alerts,
    covered,
    figure,
    file_of,
    firing,
    healthy,
    lasting,
    message,
    signal,
)
from tests.monitoring.promtool import answer, replay
from tests.monitoring.shipped import GRAFANA_RULES, PROVISIONING, RULE_FILE, RULES, load


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_is_silent_just_before_and_fires_alone_just_after_and_says_why(alert):
    case = CASES[alert]
    check_alerts(
        healthy() | case.fault,
        firing(f"{case.minute - 1}m", {}),
        firing(f"{case.minute}m", {alert: case.labels}),
        alert_rule_test=[message(alert, f"{case.minute}m", case.labels, case.summary)],
        # A day of every rule takes promtool ten seconds.
        rule_file=file_of(RULES[alert]) if case.minute > 24 * 60 else None,
    )


def test_every_health_signal_has_an_alert():
    assert set(SIGNALS) == set(Signal)
    assert set(CASES) == set(RULES)


def test_a_definite_cause_resolves_at_the_first_scrape_without_it():
    history = healthy() | lasting(QUICK_FAULTS, "1x5 stale")
    check_alerts(history, firing("5m", ALL_QUICK), firing("6m", {}))


def test_a_signal_without_a_figure_fires_and_resolves_all_the_same():
    history = healthy() | {signal(name): "1x15 0x9" for name in SIGNALS}
    check_alerts(
        history,
        firing("15m", {alert: CASES[alert].labels for alert in SIGNALS.values()}),
        firing("16m", {}),
        alert_rule_test=[
            message(
                "LoopengLoopBroken", "15m", OF_FIX, "shop/fix has failed several times in a row."
            ),
            message("LoopengLoopStuck", "15m", OF_FIX, "shop/fix has been stuck."),
        ],
    )


def test_a_cause_that_changes_or_that_replicas_disagree_on_stays_one_alert():
    history = healthy() | {signal("blocked"): "1x9", HOST_REPOS: "9x9"}
    for series in (SICK, PROVIDER, HOST, figure("blocked", 'cause="invalid"')):
        history[series] = "1x3 stale"
        history[re.sub(r'cause="\w+"', 'cause="new"', series)] = "_x3 2x6"
    alerts = {one: ALL_QUICK[one] for one in QUICK if not re.search("Stuck|Repo|Rollout", one)}
    summary = "shop/fix is blocked and needs a person: new."
    check_alerts(
        history,
        *(firing(f"{minute}m", alerts) for minute in range(2, 7)),
        alert_rule_test=[message("LoopengLoopBlocked", "6m", OF_FIX, summary)],
    )


def test_a_label_that_looks_like_a_template_stays_text():
    check_alerts(
        healthy() | {signal("blocked"): "1x9", figure("blocked", 'check="{{ 1 }}"'): "0x9"},
        alert_rule_test=[
            message(
                "LoopengLoopBlocked",
                "2m",
                OF_FIX,
                "shop/fix is blocked and needs a person (the check {{ 1 }}).",
            )
        ],
    )


def test_a_repository_has_one_alert_however_many_loops_it_has():
    history = healthy()
    for name, tests in (("fix", 1), ("lint", 3), ("*", 0)):
        loop = f'repo="shop",loop="{name}"'
        history[f'loopeng_loop_info{{{loop},owner="payments",pool="default"}}'] = "1x20"
        history |= {signal("unreachable", loop): "1x20", signal("flaky", loop): "1x20"}
        history[figure("flaky", loop=loop)] = f"{tests}x20"
    history |= {signal("invalid", loop): "1x20", covered("invalid", loop): "1x20"}
    summary = "The repository shop has flaky tests: 3 in the loop lint."
    check_alerts(
        history,
        firing("20m", {"LoopengRepoUnreachable": OF_REPO, "LoopengRepoFlaky": OF_REPO}),
        alert_rule_test=[message("LoopengRepoFlaky", "20m", OF_REPO, summary)],
    )


@pytest.mark.parametrize(
    "cover", ["1x39 stale", "_x3 1x36 stale", "1x36 stale"], ids=["with it", "late", "ends early"]
)
def test_a_covered_signal_never_fires(cover):
    """The cover may be missing from three scrapes, which span a minute."""
    history = healthy(50, 30)
    for name in SIGNALS:
        history |= {signal(name): "1x39 0x10", covered(name): cover}
    never = answer('count_over_time(ALERTS{alertstate="firing"}[25m])', "25m", {})
    check_alerts(history, never, step="30s")


def test_a_signal_that_outlasts_its_cover_fires():
    history = healthy() | {signal("stuck"): "1x9", covered("stuck"): "1x4 stale"}
    check_alerts(history, firing("6m", {}), firing("7m", {"LoopengLoopStuck": OF_FIX}))


def test_a_definite_cause_reaches_the_receiver_within_five_minutes():
    def seconds(span):
        return int(span[:-1]) * {"s": 1, "m": 60}[span[-1]]

    scrape = load(RULE_FILE.with_name("prometheus.yml"))["global"]["scrape_interval"]
    [policy] = load(PROVISIONING / "alerting/policies.yml")["policies"]
    for file, root in (
        (RULE_FILE, load(RULE_FILE.with_name("alertmanager.yml"))["route"]),
        (PROVISIONING / "alerting/rules.yml", policy),
    ):
        tickets = [
            one
            for one in (root, *root["routes"])
            if "page" not in str(one.get("matchers") or one.get("object_matchers"))
        ]
        grouping = max(
            seconds(one[key]) for one in tickets for key in ("group_wait", "group_interval")
        )
        rule = seconds(load(file)["groups"][0]["interval"])
        wait = max(seconds(RULES[alert]["for"]) for alert in QUICK)
        assert len(QUICK) == 7
        assert MAX_AGE_SECONDS + seconds(scrape) + rule + wait + grouping < 300


def test_an_alert_links_to_its_loop_from_prometheus_and_from_grafana():
    # Grafana expands its templates with Prometheus's own library.
    grafana = GRAFANA_RULES["LoopengLoopBroken"]
    rule = RULES["LoopengLoopBroken"]
    templates = rule["annotations"] | {
        "grafana_url": grafana["labels"]["url"],
        "grafana_runbook": grafana["labels"]["runbook_url"],
        "dashboard_url": grafana["annotations"]["dashboard_url"].replace("{{ externalURL }}", "/"),
    }
    loop = 'repo="my shop",loop="fix"'
    expected = {
        "exp_labels": {"repo": "my shop", "loop": "fix", "severity": "ticket"},
        "exp_annotations": {
            "summary": "my shop/fix has failed several times in a row.",
            "runbook": "ops/runbooks/LoopengLoopBroken.md",
            "url": "http://pages/loops/my%20shop/fix",
            "runbook_url": "http://pages/runbooks/LoopengLoopBroken",
            "grafana_runbook": "$LOOPENG_URL/runbooks/LoopengLoopBroken",
            "grafana_url": "$LOOPENG_URL/loops/my%20shop/fix",
            "dashboard_url": "/d/loopeng-loop?var-repo=my+shop&var-loop=fix",
        },
    }
    replay(
        {f"loopeng_loop_info{{{loop}}}": "1x20", signal("broken", loop): "1x20"},
        rule_file=file_of(rule | {"annotations": templates}),
        alert_rule_test=[
            {"alertname": rule["alert"], "eval_time": "20m", "exp_alerts": [expected]}
        ],
        external_labels={"loopeng_url": "http://pages"},
    )
