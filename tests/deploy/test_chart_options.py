"""What the values that fit the chart to a cluster do. `test_chart.py` has the API server."""

import ipaddress
import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.deploy.kubernetes import CHART, Helm, container, documented_values, pod, promtool

FITTED = documented_values("fit-the-chart.md")
AT_ZERO = {"autoscaling": {"enabled": True, "min": 0}}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return Helm(tmp_path_factory.mktemp("helm")).render(**FITTED)


def of_kind(objects, *kinds):
    """The objects of these kinds, by their name without the release's."""
    return {n.partition("/loopeng-")[2]: one for n, one in objects.items() if one["kind"] in kinds}


def workloads(objects):
    return of_kind(objects, "Deployment", "StatefulSet", "Job")


def selected(objects, selector):
    labels = {
        n: one["spec"]["template"]["metadata"]["labels"] for n, one in workloads(objects).items()
    }
    return {name for name in labels if selector["matchLabels"].items() <= labels[name].items()}


def test_values_that_an_older_chart_stored_give_the_same_objects(helm):
    """`--reuse-values` leaves out the keys that the older chart did not have."""
    added = "labels annotations serviceAccount pods ingress serviceMonitor prometheusRule"
    older = dict.fromkeys([*added.split(), "podDisruptionBudget", "networkPolicy"])
    older |= {"grafana": {"ingress": None}}
    older |= {"worker": {"envSecrets": [], "nodeSelector": {}, "tolerations": []}}
    assert helm.render(**older) == helm.render()


def test_labels_and_annotations_are_on_every_object_and_pod(fitted):
    pods = [one["spec"]["template"] for one in workloads(fitted).values()]
    for one in (*fitted.values(), *pods):
        assert one["metadata"]["labels"]["team"] == "platform"
        assert one["metadata"]["annotations"]["example.com/contact"] == "platform"


def test_no_label_takes_a_pod_away_from_its_selector(helm):
    taken = {"app.kubernetes.io/name": "ours"}
    objects = helm.render(labels=taken, pods={"podLabels": taken})
    assert selected(objects, objects["Deployment/loopeng-web"]["spec"]["selector"]) == {"web"}


def test_a_part_adds_its_own_settings_to_those_of_all_pods_and_to_no_other_part(fitted):
    def each(read):
        return {name: found for name, one in workloads(fitted).items() if (found := read(one))}

    secrets = each(lambda one: [s["secretRef"]["name"] for s in container(one).get("envFrom", ())])
    assert secrets == {
        "web": ["sign-on"],
        "worker-default": ["providers"],
        "worker-c": ["providers"],
    }
    own = ("migrate", "beat", "web", "worker-default", "worker-c")
    tolerated = each(lambda one: [t["key"] for t in pod(one).get("tolerations", ())])
    assert tolerated == {name: ["tools"] for name in own} | {"worker-c": ["tools", "spot"]}
    assert each(lambda one: "/run/secrets/tls" in str(container(one))).keys() == set(own)
    assert each(lambda one: pod(one).get("runtimeClassName")) == {"worker-c": "kata"}
    assert each(lambda one: pod(one).get("priorityClassName")).keys() == set(own[3:])
    assert each(lambda one: pod(one).get("affinity")) == {"web": FITTED["web"]["affinity"]}
    accounts = each(lambda one: pod(one).get("serviceAccountName"))
    assert accounts == dict.fromkeys(own, "loopeng") | {"migrate": "loopeng-migrate"}


@pytest.mark.parametrize("part", ["prometheus", "grafana"])
def test_prometheus_and_grafana_take_the_same_keys(helm, part):
    given = FITTED["pods"] | {"envSecrets": ["mail"], "extraEnv": [{"name": "TZ", "value": "UTC"}]}
    workload = workloads(helm.render(**{part: given}))[part]
    assert pod(workload)["tolerations"] == given["tolerations"]
    assert pod(workload)["volumes"][-1:] == given["extraVolumes"]
    assert container(workload)["volumeMounts"][-1:] == given["extraVolumeMounts"]
    assert container(workload)["env"][-1:] == given["extraEnv"]
    assert container(workload)["envFrom"] == [{"secretRef": {"name": "mail"}}]


def test_a_variable_is_set_once_by_the_nearest_value(helm):
    def saying(word):
        return {"extraEnv": [{"name": "TZ", "value": word}]}

    found = workloads(helm.render(env={"TZ": "env"}, pods=saying("pods"), web=saying("web")))
    for name, word in {"beat": "pods", "web": "web"}.items():
        assert [one["value"] for one in container(found[name])["env"] if one["name"] == "TZ"] == [
            word
        ]


def test_each_ingress_leads_from_its_url_to_a_port_of_its_service(fitted):
    hosts = {}
    for name, ingress in of_kind(fitted, "Ingress").items():
        [rule], [tls] = ingress["spec"]["rules"], ingress["spec"]["tls"]
        backend = rule["http"]["paths"][0]["backend"]["service"]
        service = fitted[f"Service/{backend['name']}"]["spec"]
        assert backend["port"]["name"] == service["ports"][0]["name"]
        assert selected(fitted, {"matchLabels": service["selector"]}) == {name}
        hosts[name] = {rule["host"], *tls["hosts"]}
    assert hosts == {"web": {"loops.example"}, "grafana": {"grafana.loops.example"}}


def test_the_service_monitor_finds_only_the_service_that_lists_unready_replicas_too(fitted):
    monitor = fitted["ServiceMonitor/loopeng"]
    assert monitor["metadata"]["labels"]["release"] == "monitoring"
    [endpoint], wanted = monitor["spec"]["endpoints"], monitor["spec"]["selector"]["matchLabels"]
    [service] = [
        one["spec"]
        for one in of_kind(fitted, "Service").values()
        if wanted.items() <= one["metadata"]["labels"].items()
        if endpoint["port"] in [port["name"] for port in one["spec"]["ports"]]
    ]
    assert service["publishNotReadyAddresses"]


def test_the_prometheus_rule_is_the_generated_file_with_links_to_the_pages(fitted):
    text = json.dumps(fitted["PrometheusRule/loopeng"]["spec"])
    Path("rules.yml").write_text(text)
    promtool("check", "rules", "rules.yml")
    assert "loopeng_url" not in text
    shipped = json.dumps(YAML(typ="safe").load(CHART / "files/rules.yml"))
    linked = re.sub(r"[$.\w]+\.loopeng_url", "`https://loops.example`", shipped)
    assert json.loads(text) == json.loads(linked)


def test_web_and_each_pool_have_a_disruption_budget_of_their_own(fitted):
    budgets = of_kind(fitted, "PodDisruptionBudget")
    assert {name: selected(fitted, one["spec"]["selector"]) for name, one in budgets.items()} == {
        name: {name} for name in ("web", "worker-default", "worker-c")
    }


def may_connect(policy, address, port):
    def covers(block):
        ranges = map(ipaddress.ip_network, [block["cidr"], *block.get("except", ())])
        inside, *excepted = (ipaddress.ip_address(address) in one for one in ranges)
        return inside and not any(excepted)

    return any(
        any(covers(peer["ipBlock"]) for peer in rule["to"] if "ipBlock" in peer)
        for rule in policy["spec"]["egress"]
        if "ports" not in rule or port in [one["port"] for one in rule["ports"]]
    )


def test_a_worker_may_reach_its_database_and_public_addresses_and_no_other(helm, fitted):
    """This only reads the policy: nothing here enforces one, and no address is contacted."""
    targets = [("10.20.0.5", 5432), ("203.0.113.7", 443), ("10.20.0.5", 22), ("169.254.1.1", 80)]
    closed = helm.render(
        **FITTED | {"networkPolicy": FITTED["networkPolicy"] | {"internet": False}}
    )
    for objects, allowed in ((fitted, targets[:2]), (closed, targets[:1])):
        policy = objects["NetworkPolicy/loopeng-worker-c"]
        assert [target for target in targets if may_connect(policy, *target)] == allowed


def test_with_no_peers_named_each_pod_accepts_only_the_part_that_reads_it(helm):
    objects = helm.render(
        networkPolicy={"enabled": True, "egress": FITTED["networkPolicy"]["egress"]}
    )
    accepted = {}
    for policy in of_kind(objects, "NetworkPolicy").values():
        assert policy["spec"]["policyTypes"] == ["Ingress", "Egress"]
        [name] = selected(objects, policy["spec"]["podSelector"])
        rules = policy["spec"].get("ingress", ())
        accepted[name] = [[selected(objects, p["podSelector"]) for p in r["from"]] for r in rules]
    readers = {"web": [[{"prometheus"}]], "prometheus": [[{"grafana"}]]}
    assert accepted == {name: [] for name in workloads(objects)} | readers


@pytest.mark.parametrize(
    ("pools", "pollers"),
    [
        ({"default": AT_ZERO, "c": AT_ZERO}, ["worker-default"]),
        ({"default": {"replicas": 0}, "c": AT_ZERO, "d": AT_ZERO}, ["worker-c"]),
        ({"default": {"replicas": 1}, "c": AT_ZERO}, []),
    ],
)
def test_one_pool_wakes_to_poll_if_no_pool_always_has_a_worker(helm, pools, pollers):
    scalers = of_kind(helm.render(pools=pools), "ScaledObject")
    assert {one["spec"]["minReplicaCount"] for one in scalers.values()} == {0}
    assert [name for name, one in scalers.items() if "poll_repos" in str(one)] == pollers


def test_a_pool_at_zero_wakes_for_a_run_or_a_late_poll_and_not_when_metrics_are_missing(fitted):
    triggers = fitted["ScaledObject/loopeng-worker-default"]["spec"]["triggers"]
    polled = 'background_job_last_success_timestamp_seconds{name="poll_repos"}'
    never = {"beat_last_tick_timestamp_seconds": 0}
    no_loops = never | {polled: 3600 - 599}
    idle = no_loops | {'queue_depth{pool="default"}': 0, 'worker_slots_busy{pool="default"}': 0}
    cases = [
        (idle, [0], [0]),
        (no_loops, [0], [0]),
        (idle | {'queue_depth{pool="default"}': 1}, [1], [0]),
        (idle | {polled: 3600 - 601}, [0], [1]),
        (never, [0], [1]),
        ({}, [], []),
    ]
    tests = [
        {
            "interval": "1h",
            "input_series": [
                {"series": f"loopeng_{name}", "values": f"_ {n}"} for name, n in series.items()
            ],
            "promql_expr_test": [
                {
                    "expr": trigger["metadata"]["query"],
                    "eval_time": "1h",
                    "exp_samples": [{"value": value} for value in values],
                }
                for trigger, values in zip(triggers, answers, strict=True)
            ],
        }
        for series, *answers in cases
    ]
    Path("test.yml").write_text(json.dumps({"tests": tests}))
    promtool("test", "rules", "test.yml")


def test_whatever_scrapes_gets_the_token_that_web_asks_for(fitted, tmp_path):
    key = {"name": "loopeng", "key": "LOOPENG_METRICS_TOKEN"}
    variables = {one["name"]: one for one in container(fitted["Deployment/loopeng-web"])["env"]}
    assert variables["LOOPENG_METRICS_TOKEN"]["valueFrom"] == {"secretKeyRef": key}
    [endpoint] = fitted["ServiceMonitor/loopeng"]["spec"]["endpoints"]
    assert endpoint["authorization"] == {"credentials": key}
    own = Helm(tmp_path).render(secrets={"metricsToken": True}, prometheus={"enabled": True})
    config = YAML(typ="safe").load(own["ConfigMap/loopeng-prometheus"]["data"]["prometheus.yml"])
    file = Path(config["scrape_configs"][0]["authorization"]["credentials_file"])
    prometheus = own["StatefulSet/loopeng-prometheus"]
    [mount] = [
        m for m in container(prometheus)["volumeMounts"] if m["mountPath"] == str(file.parent)
    ]
    [volume] = [one for one in pod(prometheus)["volumes"] if one["name"] == mount["name"]]
    assert volume["secret"]["items"] == [{"key": key["key"], "path": file.name}]
