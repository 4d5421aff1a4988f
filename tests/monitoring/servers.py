"""Real Prometheus and Alertmanager, with the shipped settings except addresses and waits."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

from tests.monitoring.shipped import RULE_FILE, load
from tests.support.programs import need
from tests.support.servers import Server

# Also how long a scrape may take. One that takes longer leaves a gap in every series.
SCRAPE_SECONDS = 3


class Monitor(Server):
    def __init__(self, program, settings):
        self._program = need(program)
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        self._client = httpx.Client(base_url=f"http://{self.address}", timeout=60, trust_env=False)
        (self.folder / "settings.yml").write_text(json.dumps(settings))

    def argv(self):
        return [self._program, "--config.file=settings.yml", f"--web.listen-address={self.address}"]

    def answers(self):
        with contextlib.suppress(httpx.TransportError):
            return self._client.get("/-/ready").is_success


class Prometheus(Monitor):
    def __init__(self, replicas, alertmanager=None):
        settings = load(RULE_FILE.with_name("prometheus.yml"))
        settings["global"]["scrape_interval"] = f"{SCRAPE_SECONDS}s"
        settings["rule_files"] = ["rules.yml"]
        [job] = settings["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": replicas}]
        if alertmanager:
            targets = [{"targets": [alertmanager.address]}]
            settings["alerting"] = {"alertmanagers": [{"static_configs": targets}]}
        super().__init__("prometheus", settings)
        alerts, recordings = (group | {"interval": "1s"} for group in load(RULE_FILE)["groups"])
        alerts["rules"] = [rule | {"for": "1s"} for rule in alerts["rules"]]
        (self.folder / "rules.yml").write_text(json.dumps({"groups": [alerts, recordings]}))

    def argv(self):
        return [*super().argv(), "--storage.tsdb.path=data"]

    def api(self, path, **parameters):
        reply = self._client.get(f"/api/v1/{path}", params=parameters).json()
        assert reply["status"] == "success", (parameters, reply)
        return reply["data"]

    def query(self, query, **parameters):
        """By labels. Given a `step`, each value is the sum of the points of that series."""
        path = "query_range" if "step" in parameters else "query"
        return {
            " ".join(value for _, value in sorted(series["metric"].items())): sum(
                float(value) for _, value in series.get("values") or [series["value"]]
            )
            for series in self.api(path, query=query, **parameters)["result"]
        }


class Alertmanager(Monitor):
    def __init__(self, webhook):
        settings = load(RULE_FILE.with_name("alertmanager.yml"))
        for route in (settings["route"], *settings["route"]["routes"]):
            route |= {"group_wait": "1s", "group_interval": "1s"}
        settings["receivers"][0]["webhook_configs"][0]["url"] = webhook
        super().__init__("prometheus-alertmanager", settings)

    def argv(self):
        return [*super().argv(), "--storage.path=data", "--cluster.listen-address="]


@contextlib.contextmanager
def webhook():
    """Serves a webhook. Yields its URL and the list of alerts that it has received."""
    alerts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alerts.extend(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]
            )
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", alerts
        finally:
            server.shutdown()
