"""The alerts as Prometheus's rule file and as Grafana's."""

import re

from ops.monitoring import panels
from ops.monitoring.alerts import ALERTS, EXPORTER_GONE, Alert, Subject

_INTERVAL = "1m"  # Grafana wants a multiple of ten seconds
_LOOP_PATH = '{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
_LOOP_QUERY = "var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}"
_PAGES = {Subject.FLEET: "/", Subject.WORKERS: "/", Subject.LOOP: f"/loops/{_LOOP_PATH}"}
_DASHBOARDS = {
    Subject.FLEET: panels.FLEET,
    Subject.WORKERS: panels.WORKERS,
    Subject.LOOP: f"{panels.LOOP}?{_LOOP_QUERY}",
}


def for_prometheus() -> object:
    rules = [_prometheus_rule(alert) for alert in ALERTS]
    return {"groups": [{"name": "loopeng", "interval": _INTERVAL, "rules": rules}]}


def for_grafana() -> object:
    rules = [_grafana_rule(alert) for alert in ALERTS]
    group = {"name": "loopeng", "folder": "loopeng", "interval": _INTERVAL, "rules": rules}
    return {"apiVersion": 1, "groups": [group]}


def _annotations(alert: Alert) -> dict[str, str]:
    return {"summary": alert.summary, "runbook": f"ops/runbooks/{alert.name}.md"}


def _prometheus_rule(alert: Alert) -> object:
    page = "{{ .ExternalLabels.loopeng_url }}" + _PAGES[alert.subject]
    return {
        "alert": alert.name,
        "expr": "\n".join(alert.query),
        "for": f"{alert.minutes}m",
        "labels": {"severity": alert.severity},
        "annotations": {**_annotations(alert), "url": page},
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
        "for": f"{alert.minutes}m",
        "noDataState": "OK",
        # When Prometheus is down every query fails, and only one alert should fire.
        "execErrState": "Alerting" if alert is EXPORTER_GONE else "KeepLast",
        # The link is a label because Grafana expands variables in labels, not in annotations.
        "labels": {"severity": alert.severity, "url": "$LOOPENG_URL" + _PAGES[alert.subject]},
        "annotations": {**_annotations(alert), "dashboard_url": dashboard},
    }
