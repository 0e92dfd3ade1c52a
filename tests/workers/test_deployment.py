"""Checks the files that deploy taskhold against the real binary. Docker itself is not needed."""

import json
import os
import re
import subprocess
from collections import defaultdict
from urllib.request import Request, urlopen

import pytest
import yaml

from rig import ROOT, Process, free_port, until

DEPLOY = ROOT / "deploy"
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
SELECTOR = re.compile(r"\b(taskhold_\w+|up)\b(?:\{(.*?)\})?")
MATCHER = re.compile(r'(\w+)(?:=~|!~|!=|=)"(.*?)"')
# Prometheus adds these to every series that it scrapes.
TARGET_LABELS = {"job", "instance"}

# The values of each label of each metric.
Metrics = dict[str, dict[str, set[str]]]


def environment_of(service: str) -> dict[str, str]:
    """A node's variables, as Compose would fill them in, with its mount leading to the checkout."""
    [mount] = SERVICES[service]["volumes"]
    source, target, _ = mount.split(":")

    def fill_in(value: str) -> str:
        value = re.sub(r"\$\{(\w+):\?.*\}", lambda it: it[1].encode().hex().ljust(64, "0"), value)
        return re.sub(r"\$\{\w+:-(.*)\}", r"\1", value).replace(target, str(ROOT / source))

    return {name: fill_in(value) for name, value in SERVICES[service]["environment"].items()}


def queries() -> list[tuple[str, str]]:
    """Each query of the alerts and the dashboard, with the text that shows its result."""
    groups = yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"]
    dashboard = json.loads((DEPLOY / "dashboard.json").read_text())
    rules = [rule for group in groups for rule in group["rules"]]
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    variables = [it for it in dashboard["templating"]["list"] if it["type"] == "query"]
    return [
        *((rule["expr"], " ".join(rule["annotations"].values())) for rule in rules),
        *((target["expr"], target["legendFormat"]) for target in targets),
        *((variable["query"], "") for variable in variables),
    ]


def get(node: Process, path: str) -> str:
    headers = {"Authorization": f"Bearer {node.env['ADMIN_KEY']}"}
    with urlopen(Request(node.url + path, headers=headers)) as response:
        return response.read().decode()


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """The first node of the Compose file, on SQLite."""
    port = free_port()
    command = [os.environ["TASKHOLD_BIN"], "serve", "--listen", f"127.0.0.1:{port}"]
    env = environment_of("node-1") | {"TASKHOLD_DATABASE": "sqlite://taskhold.db"}
    with Process(command, tmp_path_factory.mktemp("node"), port, env) as process:
        # This gauge is the last to appear, because a background loop sets it.
        until(lambda: "\ntaskhold_held_tasks " in get(process, "metrics"))
        yield process


@pytest.fixture(scope="module")
def metrics(node) -> Metrics:
    found: Metrics = {"up": {}}
    for name, labels in re.findall(r"^(\w+)(\S*) ", get(node, "metrics"), re.MULTILINE):
        values = found.setdefault(name, defaultdict(set))
        for label, value in MATCHER.findall(labels):
            values[label].add(value)
    return found


@pytest.mark.parametrize("service", ["node-1", "node-2"])
def test_the_server_accepts_the_config_of_each_node(service):
    env = environment_of(service) | {"TASKHOLD_LISTEN": "0.0.0.0:8080"}
    report = subprocess.check_output([os.environ["TASKHOLD_BIN"], "check"], env=env, text=True)
    assert "default: agent refund, for key:default" in report


def test_the_console_opens_with_the_admin_key(node):
    assert "<script" in get(node, "console")
    assert json.loads(get(node, "admin/overview"))["tenants"][0]["agent"] == "refund"


def test_the_health_check_follows_the_variable_and_the_flag(node):
    def status(pid: int, port: int) -> int:
        env = os.environ | {"TASKHOLD_LISTEN": f"127.0.0.1:{port}"}
        return subprocess.run([DEPLOY / "healthcheck", str(pid)], env=env).returncode

    # Port 0 is never listened on, and this test's own process has no `--listen`.
    until(lambda: status(os.getpid(), node.port) == 0)
    assert status(os.getpid(), 0) == 1
    until(lambda: status(node.process.pid, 0) == 0)


def test_queries_name_only_real_metrics_labels_and_values(metrics):
    catalog = (ROOT / "crates/core/src/metric_catalog.rs").read_text()
    for query, text in queries():
        selectors, labels = SELECTOR.findall(query), set(TARGET_LABELS)
        assert selectors, query
        for name, matchers in selectors:
            assert name in metrics, query
            family = re.sub(r"_(bucket|sum|count)$", "", name)
            assert name == "up" or f'"{family}"' in catalog, query
            labels |= metrics[name].keys()
            for label, values in MATCHER.findall(matchers):
                if label not in TARGET_LABELS:
                    assert set(values.split("|")) <= metrics[name].get(label, set()), query

        grouped = set(re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", query))))
        shown = set(re.findall(r"\{\{ ?(?:\$labels\.)?(\w+) ?\}\}", text))
        assert grouped <= labels, query
        assert shown <= (grouped or labels), text
