"""`prefixd run`, as a process, with the official SDKs as its command."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import FakeProvider
from tests.support.clouds import AWS_SECRETS, REGION
from tests.support.running import PREFIXD

pytestmark = pytest.mark.slow

CHAT = """
import openai
openai.OpenAI().chat.completions.create(model="local-model", messages=[{"role": "user", "content": "Hi"}])
"""
# For where the SDK is beside the point, since importing it takes seconds.
PLAIN_CHAT = """
import os, urllib.request
body = b'{"model": "gpt-5.5", "messages": [{"role": "user", "content": "Hi"}]}'
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
"""
TWO_TURNS = """
import anthropic
client, history = anthropic.Anthropic(), []
for _ in range(2):
    history.append({"role": "user", "content": "Go on."})
    reply = client.messages.create(
        model="claude-sonnet-5-5", max_tokens=50, system="Be brief and kind. " * 2000, messages=history
    )
    history.append({"role": "assistant", "content": reply.content[0].text})
print("the command's output")
"""


@pytest.fixture
def start(provider, tmp_path):
    def start(*command, flags=(), variables=None, **options):
        environment = {name: os.environ[name] for name in ("PATH", "TIKTOKEN_CACHE_DIR")} | {
            "HOME": str(tmp_path),
            "TMPDIR": str(tmp_path),
            "PREFIXD_STORE": f"sqlite:///{tmp_path}/state.db",
            "PREFIXD_STORE_TIMEOUT": "10",
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "ANTHROPIC_BASE_URL": provider.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            "OPENAI_API_KEY": "sk-test",
            "ANTHROPIC_API_KEY": "sk-test",
        }
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        arguments = [PREFIXD, "run", *flags, "--", *command]
        started.append(
            subprocess.Popen(arguments, env=environment | (variables or {}), text=True, **pipes | options)
        )
        return started[-1]

    started = []
    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(process):
    out, err = process.communicate(timeout=60)
    return process.returncode, out, err


def test_the_command_goes_through_the_proxy_and_the_saving_is_printed(start, provider):
    status, out, err = finish(start(sys.executable, "-c", TWO_TURNS, flags=["--anthropic-url", provider.url]))

    assert (status, out) == (0, "the command's output\n")
    assert b"cache_control" in provider.last.raw
    [summary] = err.splitlines()
    assert summary.startswith("prefixd: 2 calls, 50% of input read from cache, $")
    assert " saved (" in summary


def test_an_upstream_in_the_environment_is_kept_and_gets_no_configured_key(start, provider):
    flags = ["--openai-key", "sk-for-openai-only", "--log-level", "info"]
    status, _, err = finish(start(sys.executable, "-c", CHAT, flags=flags))

    assert status == 0
    assert provider.last.headers["authorization"] == "Bearer sk-test"
    summary, *opportunities, log = err.splitlines()
    assert any("--upstream-kind" in line for line in opportunities)
    assert "No price is known" in summary and "Unpriced: local-model" in summary
    assert '"model": "local-model"' in Path(log.partition(" is in ")[2]).read_text()


def test_a_setting_wins_over_the_environment(start, provider, request):
    chosen = FakeProvider()
    request.addfinalizer(chosen.stop)

    finish(start(sys.executable, "-c", PLAIN_CHAT, flags=["--openai-url", chosen.url]))

    assert (len(chosen.received), len(provider.received)) == (1, 0)


def test_input_arguments_and_exit_status_pass_through(start):
    script = 'read line; echo "$line $1 $no_proxy"; exit 7'
    variables = {"http_proxy": "http://127.0.0.1:1", "no_proxy": "intranet"}
    process = start("sh", "-c", script, "sh", "--", variables=variables, stdin=subprocess.PIPE)

    out, err = process.communicate("hello\n", timeout=60)

    assert (process.returncode, out) == (7, "hello -- intranet,127.0.0.1\n")
    assert "no model request came through" in err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_command(start, number):
    process = start("sh", "-c", "echo ready; exec sleep 30")
    process.stdout.readline()

    process.send_signal(number)

    assert finish(process)[0] == 128 + number


def test_ctrl_c_at_a_terminal_reaches_the_command_once_and_the_proxy_stays_up(start, provider):
    script = f"""
import signal, time
heard = []
signal.signal(signal.SIGINT, lambda *_: heard.append(1))
print("ready", flush=True)
while not heard: time.sleep(0.01)
{PLAIN_CHAT}
print(len(heard))
"""
    keyboard, terminal = pty.openpty()
    process = start(sys.executable, "-c", script, stdin=terminal, process_group=0)
    process.stdout.readline()

    os.killpg(process.pid, signal.SIGINT)

    assert finish(process)[:2] == (0, "1\n")
    assert len(provider.received) == 1
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    ("command", "variables", "status", "words"),
    [
        ("no-such-command", {}, 127, "cannot run 'no-such-command': command not found"),
        (__file__, {}, 126, "Permission denied"),
        (
            "true",
            {"OPENAI_BASE_URL": "127.0.0.1:1"},
            2,
            "OPENAI_BASE_URL (in the environment): expected http",
        ),
    ],
    ids=["missing", "not executable", "bad address"],
)
def test_what_cannot_start_is_explained_in_one_line(start, command, variables, status, words):
    code, _, err = finish(start(command, variables=variables))

    assert code == status
    [line] = err.splitlines()
    assert words in line


ON_CLOUDS = """
import anthropic, openai
asked = {"max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}
anthropic.AnthropicBedrock().messages.create(model="global.anthropic.claude-opus-5-5", **asked)
anthropic.AnthropicVertex(access_token="dummy").messages.create(model="claude-opus-5-5", **asked)
anthropic.AnthropicFoundry(api_key="dummy").messages.create(model="claude-opus-5-5", **asked)
azure = openai.AzureOpenAI(api_key="dummy", api_version="2025-04-01-preview")
azure.responses.create(model="gpt-5.4", input="Hi")
"""


def test_the_clouds_sdks_go_through_the_proxy_to_where_they_went(start, cloud):
    variables = {
        "ANTHROPIC_BEDROCK_BASE_URL": cloud.url,
        "AWS_REGION": REGION,
        "AWS_ACCESS_KEY_ID": "AKIDCALLER",
        "AWS_SECRET_ACCESS_KEY": AWS_SECRETS["AKIDCALLER"],
        "ANTHROPIC_VERTEX_BASE_URL": f"{cloud.url}/v1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "acme",
        "CLOUD_ML_REGION": "global",
        "ANTHROPIC_FOUNDRY_BASE_URL": f"{cloud.url}/anthropic/",
        "AZURE_OPENAI_ENDPOINT": cloud.url,
    }
    status, _, err = finish(start(sys.executable, "-c", ON_CLOUDS, variables=variables))
    assert (status, len(cloud.seen), cloud.refusals) == (0, 4, []), err
    assert "4 calls" in err


def test_only_the_variables_of_clouds_in_use_are_set(start, cloud):
    variables = {
        "ANTHROPIC_FOUNDRY_RESOURCE": "acme",
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "CLAUDE_CODE_USE_VERTEX": "0",
    }
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    _, out, err = finish(
        start(sys.executable, "-c", show, variables=variables, flags=["--azure-url", cloud.url])
    )
    environment = json.loads(out)
    origin = environment["ANTHROPIC_BASE_URL"]
    assert environment["ANTHROPIC_FOUNDRY_BASE_URL"] == f"{origin}/anthropic"
    assert environment["AZURE_OPENAI_ENDPOINT"] == origin
    assert not [
        name for name in environment if name.endswith(("RESOURCE", "BEDROCK_BASE_URL", "VERTEX_BASE_URL"))
    ]
    assert "calls to bedrock will not go through prefixd: AWS_REGION is not set." in err
