"""The committed files, read as Grafana and Prometheus read them."""

import json
import re

from ruamel.yaml import YAML

from tests.support.programs import ROOT

PROVISIONING = ROOT / "grafana/provisioning"
RULE_FILE = ROOT / "ops/prometheus/rules.yml"


def load(file):
    return YAML(typ="safe").load(file)


DASHBOARDS = {
    file.stem: json.loads(file.read_text()) for file in sorted(ROOT.glob("grafana/dashboards/*"))
}
RULES = {rule["alert"]: rule for rule in load(RULE_FILE)["groups"][0]["rules"]}
RECORDINGS = load(RULE_FILE)["groups"][1]["rules"]
GRAFANA_RULES = {
    rule["title"]: rule for rule in load(PROVISIONING / "alerting/rules.yml")["groups"][0]["rules"]
}


def queries():
    """Every panel's queries, by `dashboard/panel`, or `dashboard/panel/part` if it has several."""
    found = {}
    for name, dashboard in DASHBOARDS.items():
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                part = f"/{_part(panel, target)}" if len(panel["targets"]) > 1 else ""
                found[f"{name}/{panel['title']}{part}"] = target
    return found


def _part(panel, target):
    if panel["type"] == "table":
        return panel["transformations"][-1]["options"]["renameByName"][f"Value #{target['refId']}"]
    return target["legendFormat"]


def filled(query, **variables):
    return re.sub(r"\$\{?_*(\w+)(:regex\})?", lambda variable: variables[variable[1]], query)
