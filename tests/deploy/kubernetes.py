"""The real Helm, and Kubernetes' real API server with no node and no controller behind it."""

import json
import os
import re
import subprocess
from pathlib import Path

import httpx
from ruamel.yaml import YAML

from tests.support.programs import ROOT, need
from tests.support.servers import Server, free_port
from tests.support.waiting import eventually

CHART = ROOT / "ops/chart"
IMAGE = "registry.example/loopeng:0.1.0"
TOKEN = "of-the-test"


class Helm:
    def __init__(self, folder):
        self._folder = folder
        self.server = None

    def start(self, *args, **values):
        file = self._folder / "values.json"
        file.write_text(json.dumps({"image": IMAGE, **values}))
        env = {"PATH": os.defpath, "HOME": str(self._folder)}
        if self.server:
            env["HELM_KUBEAPISERVER"] = self.server.url
            env |= {"HELM_KUBETOKEN": TOKEN, "HELM_KUBECAFILE": str(self.server.certificate)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([need("helm"), *args, "--values", file], env=env, **pipes)

    def render(self, release="loopeng", **values):
        """Each object, by `Kind/name`."""
        helm = self.start("template", release, CHART, **values)
        out, err = helm.communicate()
        assert helm.returncode == 0, err
        objects = filter(None, YAML(typ="safe").load_all(out))
        return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}

    def refusal(self, **values):
        helm = self.start("template", "loopeng", CHART, **values)
        _, err = helm.communicate()
        assert helm.returncode != 0
        return err


def pod(workload):
    return workload["spec"]["template"]["spec"]


def container(workload):
    [only] = pod(workload)["containers"]
    return only


def promtool(*args):
    done = subprocess.run([need("promtool"), *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def documented_values(name):
    """The values of all the YAML blocks of a how-to guide."""
    blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```$", (ROOT / "docs/how-to" / name).read_text())
    return YAML(typ="safe").load("".join(blocks))


class Etcd(Server):
    def __init__(self):
        self._program = need("etcd")
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"

    def argv(self):
        urls = [f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"]
        return [self._program, *urls, f"--listen-peer-urls=http://127.0.0.1:{free_port()}"]

    def answers(self):
        try:
            return httpx.get(f"{self.url}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False


class ApiServer(Server):
    def __init__(self, etcd):
        self._program = need("kube-apiserver")
        super().__init__()
        self._etcd = etcd
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate = self.folder / "apiserver.crt"
        (self.folder / "tokens").write_text(f"{TOKEN},test,test,system:masters\n")

    def argv(self):
        options = {
            "etcd-servers": self._etcd.url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "cert-dir": ".",
            "token-auth-file": "tokens",
            "service-account-issuer": self.url,
            # The key that it makes for itself at start will do for these too.
            "service-account-key-file": "apiserver.key",
            "service-account-signing-key-file": "apiserver.key",
        }
        return [self._program, *(f"--{name}={value}" for name, value in options.items())]

    def answers(self):
        try:
            return self.call("GET", "/readyz").is_success
        except httpx.TransportError:
            return False

    def call(self, method, path, body=None, kind="json", **query):
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": f"application/{kind}"}
        options = {"headers": headers, "params": query, "verify": False, "trust_env": False}
        return httpx.request(method, self.url + path, json=body, timeout=60, **options)

    def names(self, path):
        return {item["metadata"]["name"] for item in self.call("GET", path).json()["items"]}

    def objections(self, manifest):
        """Every error and warning that creating it would bring."""
        group = "api" if manifest["apiVersion"] == "v1" else "apis"
        where = manifest["metadata"].get("namespace", "strict")
        plural = (manifest["kind"].lower() + "s").replace("sss", "sses").replace("cys", "cies")
        path = f"/{group}/{manifest['apiVersion']}/namespaces/{where}/{plural}"
        answer = self.call("POST", path, manifest, dryRun="All", fieldValidation="Strict")
        return [*answer.headers.get_list("Warning"), *([] if answer.is_success else [answer.text])]

    def complete(self, job):
        """As the job's controller would, once its pod has ended well."""
        now = self.call("GET", job).json()["metadata"]["creationTimestamp"]
        conditions = [{"type": met, "status": "True"} for met in ("SuccessCriteriaMet", "Complete")]
        status = {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}
        self.call(
            "PATCH", f"{job}/status", {"status": status}, "merge-patch+json"
        ).raise_for_status()

    def prepare(self):
        """Adds the operators' stand-ins, and the namespace `strict`, which warns of privileges."""
        labels = {"pod-security.kubernetes.io/warn": "restricted"}
        namespace = {"metadata": {"name": "strict", "labels": labels}}
        self.call("POST", "/api/v1/namespaces", namespace).raise_for_status()
        definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        paths = []
        for one in YAML(typ="safe").load_all(Path(__file__).with_name("custom-resources.yml")):
            self.call("POST", definitions, one).raise_for_status()
            plural, _, group = one["metadata"]["name"].partition(".")
            paths.append(f"/apis/{group}/{one['spec']['versions'][0]['name']}/{plural}")
        eventually(lambda: all(self.call("GET", path).is_success for path in paths))
