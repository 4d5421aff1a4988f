"""How alerts are grouped into messages, for Grafana and for Alertmanager."""

from ops.monitoring.alerts import Severity

_RECEIVER = "loopeng"
_TICKETS = {
    "receiver": _RECEIVER,
    "group_by": ["owner", "repo"],
    "group_wait": "1m",
    "group_interval": "15m",
    "repeat_interval": "24h",
}
_PAGES = {
    "receiver": _RECEIVER,
    "group_by": ["alertname"],
    "group_wait": "10s",
    "group_interval": "5m",
    "repeat_interval": "4h",
}


def for_grafana() -> object:
    pages = {"object_matchers": [["severity", "=", Severity.PAGE]], **_PAGES}
    return {"apiVersion": 1, "policies": [{**_TICKETS, "routes": [pages]}]}


def for_alertmanager() -> object:
    pages = {"matchers": [f'severity="{Severity.PAGE}"'], **_PAGES}
    webhook = {"url": "http://alerts.example/loopeng", "send_resolved": True}
    return {
        "route": {**_TICKETS, "routes": [pages]},
        "receivers": [{"name": _RECEIVER, "webhook_configs": [webhook]}],
    }
