"""How alerts are grouped into messages, for Grafana and for Alertmanager."""

from ops.monitoring.alerts import Severity

_RECEIVER = "loopeng"
_TICKETS = {
    "receiver": _RECEIVER,
    "group_by": ["owner", "repo", "host", "provider", "rollout"],
    "group_wait": "30s",
    "group_interval": "30s",  # a definite cause must not wait because its group has had a message
    "repeat_interval": "24h",
}
# A pool's alert has a series for each owner of its loops.
_POOLS = {**_TICKETS, "group_by": ["alertname", "pool"]}
_PAGES = {
    "receiver": _RECEIVER,
    "group_by": ["alertname"],
    "group_wait": "10s",
    "group_interval": "5m",
    "repeat_interval": "4h",
}


def for_grafana() -> object:
    pages = {"object_matchers": [["severity", "=", Severity.PAGE]], **_PAGES}
    pools = {"object_matchers": [["pool", "=~", ".+"]], **_POOLS}
    return {"apiVersion": 1, "policies": [{**_TICKETS, "routes": [pages, pools]}]}


def for_alertmanager() -> object:
    pages = {"matchers": [f'severity="{Severity.PAGE}"'], **_PAGES}
    pools = {"matchers": ['pool=~".+"'], **_POOLS}
    webhook = {"url": "http://alerts.example/loopeng", "send_resolved": True}
    return {
        "route": {**_TICKETS, "routes": [pages, pools]},
        "receivers": [{"name": _RECEIVER, "webhook_configs": [webhook]}],
    }
