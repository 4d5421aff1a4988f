import contextlib
import json
import tomllib

import httpx
import pytest
from ruamel.yaml import YAML

from tests.deploy.compose import PROFILE
from tests.deploy.kubernetes import (
    CHART,
    IMAGE,
    ApiServer,
    Etcd,
    container,
    documented_values,
    pod,
    promtool,
)
from tests.support.metrics import Scrape
from tests.support.programs import ROOT
from tests.support.repos import loop_text
from tests.support.waiting import eventually

EVERYTHING = {
    "imagePullSecrets": ["registry"],
    "secrets": {"service": "ours", "env": ["providers"], "git": "git"},
    "env": {"LOOPENG_LEASE_SECONDS": "60"},
    "url": "https://loops.example/",
    "loopFiles": {"fix.md": loop_text()},
    "seccomp": {"install": True},
    "worker": {"autoscaling": {"enabled": True}},
    "pools": {
        "c": {
            "image": "registry.example/loopeng-c:0.1.0",
            "replicas": 0,
            "slots": 4,
            "drainSeconds": 0,
            "autoscaling": {"enabled": False},
            "resources": {"limits": {"memory": "8Gi"}},
            "envSecrets": ["licence"],
            "nodeSelector": {"disk": "fast"},
            "tolerations": [{"key": "spot", "operator": "Exists"}],
        },
    },
    "grafana": {"storage": {"className": "fast"}},
}
FITTED = documented_values("fit-the-chart.md")


@pytest.fixture(scope="module")
def api():
    with Etcd() as etcd, ApiServer(etcd) as server:
        server.prepare()
        yield server


@pytest.mark.parametrize(
    ("release", "values"),
    [("loopeng", {}), ("a" * 53, EVERYTHING), ("a" * 53, FITTED)],
    ids=["as it comes", "with everything set and the longest name", "as the guide fits it"],
)
def test_kubernetes_accepts_every_object_at_its_strictest(api, helm, release, values):
    objects = helm.render(release, **values)
    assert {name: api.objections(each) for name, each in objects.items()} == {
        name: [] for name in objects
    }
    for each in objects.values():
        if each["kind"] in ("Deployment", "StatefulSet"):
            assert "livenessProbe" in container(each)
            assert container(each)["resources"]["limits"].keys() == {"cpu", "memory"}


def test_kubernetes_catches_a_misspelt_field_and_a_privilege(api, helm):
    worker = helm.render()["Deployment/loopeng-worker-default"]
    misspelt = json.loads(json.dumps(worker).replace("livenessProbe", "livelinessProbe"))
    [objection] = api.objections(misspelt)
    assert "livelinessProbe" in objection
    container(worker)["securityContext"]["capabilities"]["add"] = ["SYS_ADMIN"]
    [objection] = api.objections(worker)
    assert "SYS_ADMIN" in objection


def test_an_install_and_an_upgrade_touch_no_worker_until_the_migration_is_done(api, helm):
    helm.server = api
    job = "/apis/batch/v1/namespaces/default/jobs/loopeng-migrate"
    accounts = "/api/v1/namespaces/default/serviceaccounts"
    policies = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies"

    def workers():
        names = api.names("/apis/apps/v1/namespaces/default/deployments")
        return {name.removeprefix("loopeng-worker-") for name in names if "worker" in name}

    def deploy(**values):
        before = workers()
        running = helm.start("upgrade", "--install", "loopeng", CHART, "--timeout=2m", **values)
        eventually(lambda: running.poll() or api.call("GET", job).json()["status"] == {})
        assert running.poll() is None, running.communicate()
        fleet = api.call("GET", "/api/v1/namespaces/default/configmaps/loopeng-fleet").json()
        assert fleet["data"].keys() == {"fleet.yml", *values.get("loopFiles", ())}
        assert workers() == before
        if account := pod(api.call("GET", job).json()).get("serviceAccountName"):
            assert account in api.names(accounts) & api.names(policies)
        api.complete(job)
        _, complaints = running.communicate()
        assert running.returncode == 0, complaints

    deploy(grafana=EVERYTHING["grafana"])  # a claim cannot be changed later
    assert workers() == {"default"}
    deploy(**EVERYTHING)
    assert workers() == {"default", "c"}
    installers = api.names("/apis/apps/v1/namespaces/kube-system/daemonsets")
    assert installers == {"loopeng-seccomp-default"}
    deploy(**FITTED | {"grafana": FITTED["grafana"] | EVERYTHING["grafana"]})
    assert api.names(accounts) == {"loopeng"}
    assert "loopeng-migrate" not in api.names(policies)  # it would outlive `enabled: false`


def profiles(objects):
    """The seccomp profile in force in each workload's container."""
    return {
        name.partition("/loopeng-")[2]: (
            pod(each)["securityContext"] | container(each)["securityContext"]
        )["seccompProfile"]
        for name, each in objects.items()
        if each["kind"] in ("Deployment", "StatefulSet", "Job")
    }


@pytest.mark.parametrize("values", [{}, {"seccomp": None}], ids=["as it comes", "reused values"])
def test_values_that_name_no_profile_keep_the_runtimes_own(helm, values):
    objects = helm.render(**values)
    assert {each["type"] for each in profiles(objects).values()} == {"RuntimeDefault"}
    assert container(objects["Deployment/loopeng-worker-default"])["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    assert not [name for name in objects if name.startswith("DaemonSet")]


def test_a_profile_on_the_nodes_is_used_by_workers_and_web_alone(helm):
    objects = helm.render(seccomp={"localhostProfile": "ours/loopeng.json"}, pools={"c": {}})
    own = {name: each for name, each in profiles(objects).items() if each["type"] == "Localhost"}
    profile = {"type": "Localhost", "localhostProfile": "ours/loopeng.json"}
    assert own == dict.fromkeys(("web", "worker-default", "worker-c"), profile)
    assert not [name for name in objects if name.startswith("DaemonSet")]


def test_the_installer_writes_the_profile_where_the_kubelet_looks_for_it(helm, host, tmp_path):
    kubelet = tmp_path / "kubelet"
    objects = helm.render(seccomp={"install": True, "installer": {"kubeletDir": str(kubelet)}})
    installer = objects["DaemonSet/loopeng-seccomp-default"]
    spec, [volume] = container(installer), pod(installer)["volumes"]
    started = host.container(
        "installer",
        {each["name"]: each["value"] for each in spec["env"]},
        {spec["volumeMounts"][0]["mountPath"]: volume["hostPath"]["path"]},
    )
    check = spec["livenessProbe"]["exec"]["command"]
    assert not started.passes(check)
    started.start(spec["command"]).wait_until(lambda: started.passes(check))
    written = kubelet / "seccomp" / profiles(objects)["worker-default"]["localhostProfile"]
    assert written.read_text() == (ROOT / PROFILE).read_text()
    assert list(written.parent.iterdir()) == [written]


def test_the_documented_values_install_the_profile(helm):
    values = documented_values("deploy.md")
    assert profiles(helm.render(**values))["worker-default"]["type"] == "Localhost"


def test_a_pool_replaces_only_what_it_names(helm):
    objects = helm.render(**EVERYTHING)
    usual, own = (objects[f"Deployment/loopeng-worker-{pool}"] for pool in ("default", "c"))
    assert (container(usual)["image"], usual["spec"].get("replicas")) == (IMAGE, None)
    assert container(usual)["args"][-3:] == ["--pool=default", "--slots=16", "--grace=300"]
    assert pod(usual)["terminationGracePeriodSeconds"] == 315
    assert container(usual)["envFrom"] == [{"secretRef": {"name": "providers"}}]
    assert (container(own)["image"], own["spec"]["replicas"]) == (IMAGE.replace(":", "-c:"), 0)
    assert container(own)["args"][-3:] == ["--pool=c", "--slots=4", "--grace=0"]
    assert container(own)["resources"]["limits"] == {"cpu": "4", "memory": "8Gi"}
    assert container(own)["envFrom"][1:] == [{"secretRef": {"name": "licence"}}]
    assert [name for name in objects if "Scaled" in name] == ["ScaledObject/loopeng-worker-default"]
    assert "Deployment/loopeng-worker-default" not in helm.render(pools={"default": None, "c": {}})


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": ""}, "image"),
        ({"pools": {"c": {"slot": 4}}}, "slot"),
        ({"pools": {"Big_Ones": {}}}, "Big_Ones"),
        ({"env": {"LOOPENG_DATABASE_URL": "postgresql://me:secret@db"}}, "LOOPENG_DATABASE_URL"),
        ({"worker": {"cacheGB": 50}}, "diskGB must be more than cacheGB"),
        ({"worker": {"autoscaling": {"min": 11}}}, "autoscaling.min"),
        ({"seccomp": {"install": True, "localhostProfile": "ours.json"}}, "not both"),
        ({"seccomp": {"localhostProfile": "/var/lib/ours.json"}}, "localhostProfile"),
        ({"prometheus": {"enabled": False}}, "prometheus.url"),
        ({"web": {"afinity": {}}}, "afinity"),
        ({"pods": {"extraEnv": [{"name": "LOOPENG_TOKEN", "value": "x"}]}}, "extraEnv"),
        ({"ingress": {"enabled": True}}, "takes its host from url"),
        ({"ingress": {"enabled": True}, "url": "https://a.example/loops"}, "with no path"),
        ({"networkPolicy": {"enabled": True}}, "networkPolicy.egress"),
        (FITTED | {"networkPolicy": FITTED["networkPolicy"] | {"users": []}}, ".users"),
        (FITTED | {"networkPolicy": FITTED["networkPolicy"] | {"monitoring": []}}, ".monitoring"),
    ],
)
def test_wrong_values_are_refused_by_name(helm, values, named):
    assert named in helm.refusal(**values)


def test_the_chart_has_the_versions_of_the_package_and_of_the_compose_file(helm, compose):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert YAML(typ="safe").load(CHART / "Chart.yaml")["appVersion"] == version
    objects, services = helm.render(), compose.services()
    for name in ("prometheus", "grafana"):
        image = container(objects[f"StatefulSet/loopeng-{name}"])["image"]
        assert image == f"docker.io/{services[name]['image']}"


def mounted(objects, workload):
    """The text of each file that a ConfigMap puts in the workload's container, by its path."""
    sources = {volume["name"]: volume.get("configMap") for volume in pod(workload)["volumes"]}
    files = {}
    for mount in container(workload)["volumeMounts"]:
        if source := sources.get(mount["name"]):
            data = objects[f"ConfigMap/{source['name']}"]["data"]
            items = source.get("items") or [{"key": key, "path": key} for key in data]
            files |= {f"{mount['mountPath']}/{i['path']}": data[i["key"]] for i in items}
    return files


def test_grafana_gets_the_same_files_and_variables_as_under_compose(helm, compose):
    objects, composed = helm.render(), compose.services()["grafana"]
    grafana = objects["StatefulSet/loopeng-grafana"]
    folders = {"provisioning": "/etc/grafana", "dashboards": "/var/lib/grafana"}
    assert {path: text.strip() for path, text in mounted(objects, grafana).items()} == {
        f"{parent}/{file.relative_to(ROOT / 'grafana')}": file.read_text().strip()
        for folder, parent in folders.items()
        for file in (ROOT / "grafana" / folder).rglob("*.*")
    }
    assert {each["name"] for each in container(grafana)["env"]} == composed["environment"].keys()


def test_prometheus_is_set_to_find_every_web_replica(helm, tmp_path):
    objects = helm.render(**EVERYTHING)
    for path, text in mounted(objects, objects["StatefulSet/loopeng-prometheus"]).items():
        (tmp_path / path.removeprefix("/etc/prometheus/")).write_text(
            text.replace("/etc/prometheus/", f"{tmp_path}/")
        )
    promtool("check", "config", "prometheus.yml")
    config = YAML(typ="safe").load(tmp_path / "prometheus.yml")
    assert config["global"]["external_labels"] == {"loopeng_url": "https://loops.example"}
    [[name]] = [each["names"] for each in config["scrape_configs"][0]["dns_sd_configs"]]
    service = objects[f"Service/{name.removesuffix('.default.svc')}"]["spec"]
    web = objects["Deployment/loopeng-web"]["spec"]["selector"]["matchLabels"]
    assert (service["clusterIP"], service["selector"]) == ("None", web)


def test_the_autoscaler_counts_a_pools_busy_and_waiting_runs_once(helm, tmp_path):
    [trigger] = helm.render(**EVERYTHING)["ScaledObject/loopeng-worker-default"]["spec"]["triggers"]
    series = [
        {"series": f'loopeng_{name}{{pool="{pool}",instance="{replica}"}}', "values": str(value)}
        for name, pool, value in [
            ("queue_depth", "default", 30),
            ("worker_slots_busy", "default", 16),
            ("queue_depth", "c", 500),
            ("worker_slots_busy", "c", 4),
        ]
        for replica in ("one", "two")
    ]
    workers = "ceil(({query}) / {threshold})".format(**trigger["metadata"])
    expected = {"expr": workers, "eval_time": "0m", "exp_samples": [{"value": 3}]}
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [expected]}
    (tmp_path / "test.yml").write_text(json.dumps({"tests": [test]}))
    promtool("test", "rules", "test.yml")


def test_the_charts_own_commands_and_variables_get_a_run_through(helm, host, repo, postgres, redis):
    objects = helm.render(
        fleet={
            "repos": {"shop": {"url": str(repo.path)}},
            "loops": [{"file": "fix.md", "repos": ["shop"]}],
        },
        loopFiles={"fix.md": loop_text(schedule="every 1s", pool="c")},
        pools={"c": {"slots": 3}},
    )
    secret = {"LOOPENG_DATABASE_URL": postgres, "LOOPENG_BROKER_URL": redis.url}
    secret["LOOPENG_TOKEN"] = "the-token-of-the-pages"
    url = f"http://127.0.0.1:{host.listen('web', 8787)}"

    def start(name):
        spec = container(objects[name])
        variables = {
            each["name"]: each.get("value") or secret[each["valueFrom"]["secretKeyRef"]["key"]]
            for each in spec["env"]
        }
        volumes = {m["mountPath"]: None for m in spec["volumeMounts"] if m["name"] != "tmp"}
        started = host.container(name, variables, volumes)
        started.write(mounted(objects, objects[name]))
        if check := spec.get("livenessProbe", {}).get("exec"):
            assert not started.passes(check["command"])
            started.start(spec["args"]).wait_until(lambda: started.passes(check["command"]))
            return started
        return started.start(spec["args"])

    def is_ready():
        probe = container(objects["Deployment/loopeng-web"])["readinessProbe"]["httpGet"]
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(url + probe["path"]).is_success

    migrate = start("Job/loopeng-migrate")
    assert migrate.wait() == 0, migrate.log
    web, _, worker = (start(f"Deployment/loopeng-{name}") for name in ("web", "beat", "worker-c"))
    web.wait_until(is_ready)
    worker.wait_until(lambda: "loopeng/fix" in repo.branches())
    metric = Scrape(httpx.get(f"{url}/metrics", timeout=60).text)
    assert metric("loopeng_worker_slots", pool="c") == 3
    for name in ("loopeng_queue_depth", "loopeng_worker_slots_busy"):  # what the autoscaler adds
        assert metric(name, pool="c") is not None
    polled = 'loopeng_background_job_last_success_timestamp_seconds{name="poll_repos"}'
    assert polled in httpx.get(f"{url}/metrics", timeout=60).text  # what wakes a pool from zero
    assert worker.stop() == 0
