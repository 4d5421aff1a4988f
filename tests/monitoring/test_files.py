import itertools
import json
import re
import subprocess

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models import alerting
from grafana_foundation_sdk.models.dashboard import Dashboard

from ops.monitoring.files import generated
from tests.monitoring.promtool import promtool
from tests.monitoring.shipped import (
    DASHBOARDS,
    GRAFANA_RULES,
    PROVISIONING,
    RECORDINGS,
    RULES,
    load,
)
from tests.support.programs import ROOT, need

PROMETHEUS = load(PROVISIONING / "datasources/loopeng.yml")["datasources"][0]


def round_trip(model, content):
    """`content` after the SDK's model has read it and written it again."""
    register_default_plugins()
    return json.loads(JSONEncoder().encode(model.from_json(content)))


def lost(written, kept, path=""):
    if isinstance(written, dict) and isinstance(kept, dict):
        pairs = [(key, value, kept.get(key)) for key, value in written.items()]
    elif isinstance(written, list) and isinstance(kept, list):
        pairs = zip(itertools.count(), written, kept)
    else:
        return [] if written == kept else [path]
    return [found for key, *both in pairs for found in lost(*both, f"{path}/{key}")]


def test_the_generated_files_are_current():
    stale = [name for name, text in generated().items() if (ROOT / name).read_text() != text]
    assert stale == [], "run `make monitoring`"
    assert set(DASHBOARDS) == {"fleet", "loop", "workers"}


@pytest.mark.parametrize("dashboard", DASHBOARDS)
def test_the_sdks_models_know_every_field_of_a_dashboard(dashboard):
    assert lost(DASHBOARDS[dashboard], round_trip(Dashboard, DASHBOARDS[dashboard])) == []
    assert lost({"titel": "Fleet"}, round_trip(Dashboard, {"titel": "Fleet"})) == ["/titel"]


def test_the_sdks_models_know_every_field_of_the_rules_and_the_policy():
    [policy] = load(PROVISIONING / "alerting/policies.yml")["policies"]
    [contact] = load(PROVISIONING / "alerting/contact-points.yml")["contactPoints"]
    assert lost(policy, round_trip(alerting.NotificationPolicy, policy)) == []
    assert {route["receiver"] for route in [policy, *policy["routes"]]} == {contact["name"]}
    for rule in GRAFANA_RULES.values():
        assert lost(rule, round_trip(alerting.Rule, rule)) == []
        assert re.fullmatch(r"[\w-]{1,40}", rule["uid"])


@pytest.mark.parametrize("dashboard", DASHBOARDS)
def test_panels_fill_the_grid_and_none_overlaps(dashboard):
    cells = [
        (x, y)
        for box in (panel["gridPos"] for panel in DASHBOARDS[dashboard]["panels"])
        for x in range(box["x"], box["x"] + box["w"])
        for y in range(box["y"], box["y"] + box["h"])
    ]
    assert sorted(cells) == list(itertools.product(range(24), range(len(cells) // 24)))


@pytest.mark.parametrize("dashboard", DASHBOARDS)
def test_a_dashboard_names_only_variables_dashboards_and_data_sources_that_exist(dashboard):
    text = json.dumps(DASHBOARDS[dashboard])
    variables = {variable["name"] for variable in DASHBOARDS[dashboard]["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]\w*)", text)) == variables
    assert set(re.findall(r"/d/([\w-]+)", text)) <= {other["uid"] for other in DASHBOARDS.values()}
    assert set(re.findall(r'"prometheus", "uid": "(\w+)"', text)) == {PROMETHEUS["uid"]}


def test_grafana_and_prometheus_have_the_same_rules():
    assert list(GRAFANA_RULES) == list(RULES)
    for name, rule in GRAFANA_RULES.items():
        query = rule["data"][0]
        assert query["datasourceUid"] == PROMETHEUS["uid"]
        assert (query["model"]["expr"], rule["for"]) == (RULES[name]["expr"], RULES[name]["for"])
        assert rule["labels"].items() > RULES[name]["labels"].items()
        summary = RULES[name]["annotations"]["summary"]
        assert rule["annotations"]["summary"] == summary.replace(".Value", ".Values.A.Value")


def test_a_summary_uses_its_value_only_if_it_has_one():
    """Grafana also expands the summary of a rule that returns nothing, and logs each error."""
    for name, rule in GRAFANA_RULES.items():
        unguarded = rule["annotations"]["summary"].partition("{{ if .Values.A.Value }}")[0]
        assert ".Values" not in unguarded, name


def test_panels_read_only_what_is_recorded():
    read = re.findall(r"\w+:loopeng_\w+:\w+", json.dumps(DASHBOARDS))
    assert set(read) == {rule["record"] for rule in RECORDINGS if ":max" not in rule["record"]}


def test_a_prometheus_that_is_down_is_one_alert_in_grafana():
    on_error = [name for name, rule in GRAFANA_RULES.items() if rule["execErrState"] != "KeepLast"]
    assert on_error == ["LoopengExporterGone"]


def test_provisioning_reads_three_variables_and_no_other():
    text = "".join(file.read_text() for file in PROVISIONING.glob("*/*"))
    variables = set(re.findall(r"\$\{?(\w+)", text.replace("is_number($A)", "")))
    assert variables == {"PROMETHEUS_URL", "LOOPENG_ALERT_WEBHOOK", "LOOPENG_URL"}


def test_every_alert_has_a_runbook_and_a_line_in_the_manual():
    runbooks = {str(file.relative_to(ROOT)) for file in ROOT.glob("ops/runbooks/*")}
    assert {rule["annotations"]["runbook"] for rule in RULES.values()} == runbooks
    manual = (ROOT / "docs/reference/alerts.md").read_text()
    for name, rule in RULES.items():
        assert f"/{name}.md) | {rule['labels']['severity']} | {rule['for']} |" in manual


def test_prometheus_and_alertmanager_accept_their_settings():
    settings = ROOT / "ops/prometheus/prometheus.yml"
    promtool("check", "config", "--syntax-only", settings)
    assert load(settings)["global"]["scrape_interval"] == PROMETHEUS["jsonData"]["timeInterval"]
    amtool = need("prometheus-alertmanager").with_name("amtool")
    subprocess.run([amtool, "check-config", ROOT / "ops/prometheus/alertmanager.yml"], check=True)
