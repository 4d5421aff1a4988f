"""Prometheus's rule file, and Grafana's."""

import re

from ops.monitoring import panels, recorded, wording
from ops.monitoring.alerts import ALERTS, EXPORTER_GONE, Alert, Subject

_INTERVAL = "30s"  # Grafana wants a multiple of ten seconds
_LOOP_PATH = '{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
_LOOP_QUERY = "var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}"
_PAGES = {
    Subject.FLEET: "/",
    Subject.SERVICE: "/",
    Subject.WORKERS: "/workers",
    Subject.ROLLOUT: '/rollouts/{{ .Labels.rollout | reReplaceAll " " "%20" }}',
    Subject.LOOP: f"/loops/{_LOOP_PATH}",
}
_DASHBOARDS = {
    Subject.FLEET: panels.FLEET,
    Subject.SERVICE: panels.WORKERS,
    Subject.WORKERS: panels.WORKERS,
    Subject.ROLLOUT: panels.FLEET,
    Subject.LOOP: f"{panels.LOOP}?{_LOOP_QUERY}",
}


def for_prometheus() -> object:
    rules = [_prometheus_rule(alert) for alert in ALERTS]
    recordings = [{"record": name, "expr": query} for name, query in recorded.rules()]
    return {
        "groups": [
            {"name": "loopeng", "interval": _INTERVAL, "rules": rules},
            {"name": "loopeng-dashboards", "interval": "1m", "rules": recordings},
        ]
    }


def for_grafana() -> object:
    rules = [_grafana_rule(alert) for alert in ALERTS]
    group = {"name": "loopeng", "folder": "loopeng", "interval": _INTERVAL, "rules": rules}
    return {"apiVersion": 1, "groups": [group]}


def _wait(alert: Alert) -> str:
    return f"{alert.seconds}s" if alert.seconds % 60 else f"{alert.seconds // 60}m"


def _labels(alert: Alert) -> dict[str, str]:
    """A rule's label replaces the query's, and an empty label is no label."""
    return {"severity": alert.severity, **dict.fromkeys(alert.details, "")}


def _annotations(alert: Alert, value: str) -> dict[str, str]:
    summary = alert.summary.replace(wording.VALUE, value)
    return {"summary": summary, "runbook": f"ops/runbooks/{alert.name}.md"}


def _links(alert: Alert, site: str) -> dict[str, str]:
    return {"url": site + _PAGES[alert.subject], "runbook_url": f"{site}/runbooks/{alert.name}"}


def _prometheus_rule(alert: Alert) -> object:
    links = _links(alert, "{{ .ExternalLabels.loopeng_url }}")
    return {
        "alert": alert.name,
        "expr": "\n".join(alert.query),
        "for": _wait(alert),
        "labels": _labels(alert),
        "annotations": _annotations(alert, wording.VALUE) | links,
    }


def _grafana_rule(alert: Alert) -> object:
    query = {
        "refId": "A",
        "datasourceUid": panels.PROMETHEUS.uid,
        "relativeTimeRange": {"from": 600, "to": 0},
        "model": {"refId": "A", "expr": "\n".join(alert.query), "instant": True, "range": False},
    }
    # Grafana fires on a value other than zero, and Prometheus on any value.
    any_value = {
        "refId": "B",
        "datasourceUid": "__expr__",
        "model": {"refId": "B", "type": "math", "expression": "is_number($A)"},
    }
    dashboard = "{{ externalURL }}d/" + _DASHBOARDS[alert.subject]
    return {
        "uid": re.sub(r"\B(?=[A-Z])", "-", alert.name).lower(),
        "title": alert.name,
        "condition": "B",
        "data": [query, any_value],
        "for": _wait(alert),
        "noDataState": "OK",
        # When Prometheus is down every query fails, and only one alert should fire.
        "execErrState": "Alerting" if alert is EXPORTER_GONE else "KeepLast",
        # The links are labels because Grafana expands variables in labels, not in annotations.
        "labels": _labels(alert) | _links(alert, "$LOOPENG_URL"),
        "annotations": {**_annotations(alert, ".Values.A.Value"), "dashboard_url": dashboard},
    }
