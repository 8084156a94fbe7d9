"""What the image, the Compose file and the Kubernetes manifests ask of prefixd, it really does."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from benchmarks.speed.strain import allowance
from proxy.settings.load import load
from tests.support.running import free_port

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SECRETS = {"store": "redis://redis:6379", "proxy-keys": "team-a:key-a,team-b:key-b"}


@pytest.fixture
def settings_in_image(monkeypatch):
    def settings(variables):
        for name, value in (dict(re.findall(r"(PREFIXD_\w+)=(\S+)", DOCKERFILE)) | variables).items():
            monkeypatch.setenv(name, value)
        return load({})

    return settings


@pytest.fixture(params=["sidecar", "service"])
def pod(request):
    deployment, *_ = yaml.safe_load_all((ROOT / f"deploy/kubernetes/{request.param}.yaml").read_text())
    return deployment["spec"]["template"]["spec"]


@pytest.fixture
def container(pod):
    return next(
        each for each in pod.get("initContainers", []) + pod["containers"] if each["name"] == "prefixd"
    )


def variables_of(container):
    variables = {}
    for entry in container["env"]:
        if "value" in entry:
            value = re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], entry["value"])
        else:
            key = entry["valueFrom"]["secretKeyRef"]["key"]
            value = SECRETS.get(key, f"secret-{key}")
        variables[entry["name"]] = value
    return variables


def test_a_pods_settings_are_accepted_and_its_grace_outlasts_the_drain(pod, container, settings_in_image):
    settings = settings_in_image(variables_of(container))
    assert pod["terminationGracePeriodSeconds"] >= settings.drain_delay + settings.drain_seconds + 10
    assert (settings.host, settings.port) == ("0.0.0.0", container["ports"][0]["containerPort"])
    assert settings.require_proxy_key and settings.proxy_keys


def test_a_pod_has_the_memory_that_its_settings_can_take(container, settings_in_image):
    settings = settings_in_image(variables_of(container))
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Mi")) << 20
    assert limit >= settings.workers * allowance(settings)


def test_compose_has_the_memory_that_its_settings_can_take(settings_in_image):
    service = COMPOSE["services"]["prefixd"]
    settings = settings_in_image(service["environment"])
    assert int(service["mem_limit"].removesuffix("m")) << 20 >= settings.workers * allowance(settings)


def test_probes_pass_without_a_key(container, start_proxy):
    proxy = start_proxy(host="0.0.0.0", proxy_keys="team:key", require_proxy_key=True, admin_token="token")
    paths = {probe["httpGet"]["path"] for name, probe in container.items() if name.endswith("Probe")}
    assert {path: proxy.http.get(path).status_code for path in paths} == {"/healthz": 200, "/readyz": 200}


def test_composes_settings_are_accepted_and_its_grace_outlasts_the_drain(settings_in_image):
    service = COMPOSE["services"]["prefixd"]
    settings = settings_in_image(service["environment"])
    grace = int(service["stop_grace_period"].removesuffix("s"))
    assert grace >= settings.drain_delay + settings.drain_seconds + 10
    assert service["ports"] == [f"127.0.0.1:8787:{settings.port}"]


def test_every_folder_that_compose_mounts_exists():
    mounts = [mount for service in COMPOSE["services"].values() for mount in service.get("volumes", [])]
    folders = [mount.partition(":")[0] for mount in mounts if mount.startswith("./")]
    assert folders and [folder for folder in folders if not (ROOT / folder).is_dir()] == []


def test_the_images_health_check_tells_a_running_proxy_from_none(start_proxy, expect_errors):
    expect_errors("uncaught ConnectionRefusedError")
    _, *arguments = json.loads(re.search(r"HEALTHCHECK .*\n\s*CMD (.*)", DOCKERFILE)[1])

    def check(port):
        variables = os.environ | {"PREFIXD_PORT": str(port)}
        return subprocess.run([sys.executable, *arguments], env=variables, capture_output=True).returncode

    assert (check(start_proxy().port), check(free_port())) == (0, 1)
