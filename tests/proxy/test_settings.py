import os

import pytest

from proxy.cli import COMMANDS, build_parser, main
from proxy.cli.options import settings_from
from proxy.settings import GROUPS, Settings, reference

ROUTED = """
port = 1
[[upstreams]]
name = "local"
url = "http://127.0.0.1:9"
key_env = "LOCAL_KEY"
models = ["qwen*"]
fallbacks = ["openai", { upstream = "local", model = "small" }]
[[proxy_keys]]
tenant = "acme"
key = "pk"
"""


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PREFIXD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("proxy.cli.serve._serve", lambda settings: pytest.fail("start-up was not stopped"))


def parsed(*flags):
    return settings_from(build_parser(["serve"]).parse_args(["serve", *map(str, flags)]))


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    (config := tmp_path / "c.toml").write_text("port = 1\nworkers = 1\nmax_tokens = 1\nlong_ttl = true")
    monkeypatch.setenv("PREFIXD_CONFIG", str(config))
    monkeypatch.setenv("PREFIXD_PORT", "2")
    monkeypatch.setenv("PREFIXD_WORKERS", "2")
    monkeypatch.setenv("PREFIXD_MAX_TOKENS", "")
    settings = parsed("--port", 3, "--no-long-ttl")
    assert (settings.port, settings.workers, settings.max_tokens, settings.long_ttl) == (3, 2, 1, False)


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "sk-local\n")
    (clean := tmp_path / "clean.toml").write_text(ROUTED)
    (saved := tmp_path / "saved.toml").write_bytes(ROUTED.replace("\n", "\r\n").encode("utf-8-sig"))
    settings = parsed("--config", saved)
    assert settings == parsed("--config", clean)
    assert settings.upstreams[0].key.get_secret_value() == "sk-local"


def test_lists_are_json_or_have_commas(monkeypatch):
    monkeypatch.setenv("PREFIXD_ALLOWED_HOSTS", '["a", "b"]')
    assert parsed().allowed_hosts == parsed("--allowed-hosts", "a, b").allowed_hosts == ["a", "b"]


def test_variables_that_are_not_settings_are_left_alone(monkeypatch):
    links = {"PORT": "tcp://127.0.0.1:1", "SERVICE_HOST": "127.0.0.1", "REDIS_PORT_6379_TCP_PROTO": "tcp"}
    for name, value in (links | {"TEST_URL": "x", "FUZZ_EXAMPLES": "1"}).items():
        monkeypatch.setenv(f"PREFIXD_{name}", value)
    assert parsed().port == 8787


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ("max_byte = 1", "did you mean max_bytes?"),
        ('mode = "hunter2"', "mode (in "),
        ("idle_timeout = nan", "idle_timeout"),
        ("admin_token = hunter2", "line 1"),
        ('admin_token = ["hunter2"]', "admin_token"),
        ('openai_key = "hunter2\\nx"', "openai_key"),
        ('proxy_keys = "hunter2"', "proxy_keys[0]"),
        ('proxy_keys = "a:hunter2,b:hunter2"', "proxy_keys"),
        ("require_proxy_key = true", "`proxy_keys`"),
        ('store = "redis://:hunter2/x@127.0.0.1"', "store"),
        ('upstream = "127.0.0.1:9"', "http://"),
        ('upstream = "http://127.0.0.1:hunter2"', "upstream"),
        ('upstream = "http://me:hunter2@127.0.0.1:9"', "password"),
        ('upstream = "http://127.0.0.1:9/v1/chat/completions"', "base URL"),
        ('upstream = "http://127.0.0.1:9"\nupstream_kind = "vlm"', "vllm"),
        ('upstream_key = "hunter2"', "need `upstream`"),
        (
            '[[upstreams]]\nname = "a"\nurl = "http://127.0.0.1:9"\napi_key = "hunter2"',
            "upstreams[0].api_key",
        ),
        ('[[upstreams]]\nname = "a"\nurl = "http://127.0.0.1:9"\nfallbacks = ["b"]', "names no upstream: b"),
        ('[[profiles]]\nmodel = "m"\nwindw = 1', "windw"),
    ],
)
def test_a_mistake_stops_start_up_naming_the_key_and_no_secret(tmp_path, capsys, toml, named):
    (config := tmp_path / "c.toml").write_text(toml)
    assert main(["serve", "--config", str(config)]) == 2
    message = capsys.readouterr().err
    assert named in message
    assert "hunter2" not in message


def test_a_misspelt_variable_stops_start_up(monkeypatch, capsys):
    monkeypatch.setenv("PREFIXD_ADMIN_TOKN", "hunter2")
    assert main(["serve"]) == 2
    assert "did you mean PREFIXD_ADMIN_TOKEN?" in capsys.readouterr().err


def test_every_setting_is_in_one_group_and_described():
    grouped = [name for group in GROUPS.values() for name in group.model_fields]
    assert sorted(grouped) == sorted(Settings.model_fields)
    assert all(field.description for field in Settings.model_fields.values())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"prefixd {command}" in capsys.readouterr().out


def test_the_reference_page_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.render(), (
        "docs/settings.md is stale: run `make docs`"
    )


def test_the_reference_page_gives_kinds_bounds_and_defaults():
    page = reference.render()
    assert "| `port` | integer ≥ 0, ≤ 65535 | `8787` |" in page
    assert "| `max_body_bytes` | integer > 0 | `134217728` (128 MiB) |" in page
    assert "| `admin_token` | secret |  |" in page
    assert "| `store` | text |  |" in page
