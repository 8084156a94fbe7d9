"""The scrape configuration, alerts and Grafana dashboard, against a real Prometheus and a real proxy."""

import json
import re
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.support import Conversation, eventually, filler
from tests.support.running import Endpoint, free_port, is_up

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = DEPLOY / "prometheus"
GRAFANA_VARIABLES = {"$__rate_interval": "1m", "$__range": "1h", "$instance": ".*"}

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not installed")


class Prometheus(Endpoint):
    def query(self, expression):
        answer = self.http.get("/api/v1/query", params={"query": expression}).json()
        assert answer["status"] == "success", f"{expression}: {answer}"
        return [value for row in answer["data"]["result"] if (value := row["value"][1]) != "NaN"]

    def wait_for_a_scrape(self):
        now = time.time()
        eventually(lambda: self.query(f"up == 1 and timestamp(up) > {now}"), "A scrape", 60)


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(host="0.0.0.0", admin_token="token", max_tokens=6000)


@pytest.fixture
def prometheus(proxy, tmp_path):
    """Runs the shipped configuration, with only the target's address and the pace changed."""
    config = yaml.safe_load((RULES / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{proxy.port}"]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(RULES / "alerts.yml", tmp_path)
    server = Prometheus(free_port())
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    process = subprocess.Popen(
        ["prometheus", *flags, f"--web.listen-address=127.0.0.1:{server.port}"], cwd=tmp_path
    )
    try:
        eventually(lambda: is_up(f"{server.url}/-/ready"), "Prometheus's start-up", 60)
        yield server
    finally:
        server.http.close()
        process.kill()
        process.wait()


def rules():
    return [
        rule
        for group in yaml.safe_load((RULES / "alerts.yml").read_text())["groups"]
        for rule in group["rules"]
    ]


def dashboard_queries():
    panels = json.loads((DEPLOY / "grafana/dashboards/prefixd.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    return [re.sub(r"\$\w+", lambda found: GRAFANA_VARIABLES[found[0]], query) for query in queries]


def make_traffic(proxy, provider, label):
    """Hits, a miss, a compaction, a provider's failure and a request that prefixd refuses."""
    chat = Conversation("messages", proxy, system=filler(label, 1500), tools=["read"], stream=True)
    chat.say("Start.")
    for turn in range(8):
        provider.call("read")
        chat.say("Read on.")
        chat.answer_tools(filler(f"{label}-{turn}", 900))
    chat.system = filler(f"Other {label}", 1400)
    chat.say("Again.")
    provider.fail(500)
    chat.say("Once more.", expect=500)
    assert proxy.http.post("/v1/messages", headers={"x-prefixd-key": "unknown"}, json={}).status_code == 401


@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules alerts.test.yml"])
@pytest.mark.slow
def test_promtool_passes(command):
    subprocess.run(["promtool", *command.split()], cwd=RULES, check=True)


def test_every_alert_has_a_rule_test():
    cases = yaml.safe_load((RULES / "alerts.test.yml").read_text())["tests"]
    tested = {check["alertname"] for case in cases for check in case["alert_rule_test"]}
    assert tested == {rule["alert"] for rule in rules() if "alert" in rule}


def test_alerts_name_only_metrics_that_the_proxy_declares(proxy):
    named = {name for rule in rules() for name in re.findall(r"(?<!:)prefixd_\w+", rule["expr"])}
    declared = set(re.findall(r"^# TYPE (\w+)", proxy.http.get("/metrics").text, re.MULTILINE))
    assert named and named - declared == set()


def test_every_dashboard_query_returns_data(proxy, provider, prometheus):
    for label in ("FIRST", "SECOND"):  # a rate needs a series to grow between two scrapes
        make_traffic(proxy, provider, label)
        prometheus.wait_for_a_scrape()
    recordings = [rule["expr"] for rule in rules() if "record" in rule]
    for query in dashboard_queries() + recordings:
        # A scrape that runs out of its second leaves the gauges stale until the next.
        eventually(partial(prometheus.query, query), f"Data for {query}")
