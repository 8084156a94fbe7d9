"""Installed from a wheel or a git URL, prefixd serves outside the checkout, on this venv's libraries."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest

from tests.support import Conversation, ProxyProcess

ROOT = Path(__file__).parents[2]
PACKAGES = ("providers", "planners", "proxy")
SOURCES = [
    path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
]


def python(*arguments, cwd):
    subprocess.run([sys.executable, "-m", *arguments], cwd=cwd, check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    python("hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(tmp_path):
    """A repository of the working tree, less what .gitignore would keep out of a commit."""
    clone = tmp_path / "repository"
    for package in PACKAGES:  # in `__pycache__`, other processes' files come and go
        shutil.copytree(ROOT / package, clone / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for command in ("init", "add .", "commit --message test"):
        subprocess.run(["git", *author, *command.split()], cwd=clone, check=True)
    return f"git+{clone.as_uri()}"


@pytest.mark.slow
def test_the_wheel_holds_the_packages_with_their_data_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == {path.relative_to(ROOT).as_posix() for path in SOURCES}


@pytest.mark.parametrize("source", ["wheel", "git_url"])
@pytest.mark.slow
def test_an_installed_copy_serves(source, request, tmp_path, monkeypatch, provider, proxy_settings):
    site, offline = tmp_path / "site", ["--no-deps", "--no-index", "--no-build-isolation"]
    python("pip", "install", *offline, "--target", site, request.getfixturevalue(source), cwd=tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site))
    origin = subprocess.check_output([sys.executable, "-c", "import proxy; print(proxy)"], cwd=tmp_path)
    assert str(site) in origin.decode()

    proxy = ProxyProcess(proxy_settings({}), tmp_path, command=[site / "bin" / "prefixd"])
    try:
        provider.say("Served from a copy.")
        response = Conversation("messages", proxy).say("Hello?")
        assert "Served from a copy." in response.text
        assert response.headers["x-prefixd-reset"] == "cold_start"
        assert "<html" in proxy.http.get("/prefixd/").text
    finally:
        proxy.stop()


def test_every_imported_library_is_a_declared_dependency():
    def normal(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    modules = set()
    for path in (path for path in SOURCES if path.suffix == ".py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
                )
                modules |= {name.partition(".")[0] for name in names}
    owners = packages_distributions()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [listed for name, listed in project["optional-dependencies"].items() if name != "dev"]
    declared = chain(project["dependencies"], *extras)
    libraries = set(map(normal, declared))
    imported = modules - sys.stdlib_module_names - set(PACKAGES)
    assert {name for name in imported if libraries.isdisjoint(map(normal, owners[name]))} == set()


def test_serving_imports_no_optional_library():
    loaded = "import sys, proxy.cli, proxy.app, proxy.tracing.environment as tracing; "
    loaded += "tracing.open_tracer(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", loaded], cwd=ROOT, text=True).split()
    optional = {"botocore", "google.auth", "mcp", "opentelemetry.sdk", "opentelemetry.exporter"}
    assert "proxy.app" in modules and optional.isdisjoint(modules)
