"""`prefixd mcp`, driven by the official client, on conversations that a real proxy has cut."""

import re
import socket
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters

from proxy.checkpoints.mcp_server import create_server
from proxy.checkpoints.readers import ProxyReader, StoreReader
from proxy.cli import main
from proxy.http_client import HttpClient
from proxy.settings import Settings
from proxy.store import open_store
from tests.e2e.compaction.agent import API, BUDGET, SYSTEM, TASK, Agent, checkpoints_named, reads_a_file
from tests.support.running import PREFIXD

FACT = "The depot closes at nine."
TOOLS = ["mcp__history__prefixd_search", "mcp__history__prefixd_read"]
KEYS = {"acme": "acme-" + "k" * 20, "other": "other-" + "k" * 20}
TEAM = {"proxy_keys": [{"key": key, "tenant": name} for name, key in KEYS.items()]}


@pytest.fixture
def cut(provider, start_proxy):
    """An agent whose history has been cut, and the checkpoint that its digest names."""
    provider.handler = reads_a_file

    def cut(dialect="chat", client=None, **settings):
        agent = Agent(dialect, start_proxy(max_tokens=BUDGET, **settings), provider, **client or {})
        agent.say(TASK)
        agent.read(FACT)
        (checkpoint,) = checkpoints_named(agent.until_cut())
        agent.flush()
        return agent, checkpoint

    return cut


@pytest.fixture
def connect(proxy_settings):
    @asynccontextmanager
    async def connect(key="", url=None, **settings):
        async with AsyncExitStack() as stack:
            if url:
                reader = ProxyReader(
                    await stack.enter_async_context(HttpClient()), url, settings["tenant"], key
                )
            else:
                complete = Settings(**proxy_settings(settings))
                reader = StoreReader(complete, store := open_store(complete), key)
                stack.push_async_callback(store.close)
            yield await stack.enter_async_context(Client(create_server(reader)))

    return connect


async def call(client, tool, checkpoint, **arguments):
    result = await client.call_tool(f"prefixd_{tool}", {"checkpoint": checkpoint, **arguments})
    return "Error: " * result.is_error + result.content[0].text


@pytest.mark.slow
async def test_the_command_serves_two_tools_on_stdio(cut, proxy_settings):
    _, checkpoint = cut()
    flags = ["mcp", "--store", proxy_settings({})["store"], "--store-timeout", "10", "--key-env", "MY_KEY"]
    command = StdioServerParameters(command=str(PREFIXD), args=flags, env={"MY_KEY": "sk-test\n"})
    async with Client(command) as client:
        tools = (await client.list_tools()).tools
        assert [(t.name, t.annotations.read_only_hint) for t in tools] == [
            ("prefixd_search", True),
            ("prefixd_read", True),
        ]
        assert FACT in await call(client, "search", checkpoint, query="depot")


@pytest.mark.independent("store_url")
@pytest.mark.parametrize("remote", [False, True])
async def test_what_was_cut_is_found_and_read(dialect, store_url, remote, cut, connect):
    agent, checkpoint = cut(
        dialect, {"key": KEYS["acme"]}, store=store_url, openai_key="k", anthropic_key="k", **TEAM
    )
    place = {"url": f"{agent.proxy.url}/v1/", "tenant": "acme"} if remote else {"store": store_url, **TEAM}
    async with connect(KEYS["acme"], **place) as client:
        found = await call(client, "search", f" `{checkpoint.upper()}`.", query="DEPOT closes")
        line = int(re.search(rf"output of read .*\n(\d+): {FACT}", found)[1])
        assert FACT in await call(client, "read", checkpoint, start=line, count=1)
        whole = await call(client, "read", checkpoint)
    assert f"## message 0, user\n1: {TASK}" in whole and SYSTEM not in whole


@pytest.mark.parametrize("settings", [{}, {"tenant_secret": "s" * 32}])
async def test_only_the_callers_key_opens_its_checkpoint(cut, connect, settings):
    _, checkpoint = cut(**settings)
    for key in ("sk-test", "sk-other", ""):
        async with connect(key, **settings) as client:
            answer = await call(client, "read", checkpoint)
        assert FACT in answer if key == "sk-test" else "has no such checkpoint" in answer


async def test_a_proxy_key_opens_no_other_tenants_checkpoint(cut, connect):
    agent, checkpoint = cut(client={"key": KEYS["acme"]}, openai_key="k", **TEAM)
    for key, tenant, refusal in (
        (KEYS["other"], "other", "no such"),
        (KEYS["other"], "acme", "403"),
        ("", "acme", "401"),
    ):
        async with connect(key, agent.proxy.url, tenant=tenant) as client:
            assert re.match(f"Error: .*{refusal}", await call(client, "read", checkpoint))


@pytest.mark.parametrize("remote", [False, True])
async def test_only_the_named_checkpoint_is_read_and_only_while_it_exists(cut, connect, remote):
    agent, first = cut(tenant="me")
    agent.read("A later secret.")
    (second,) = checkpoints_named(agent.until_cut())
    async with connect(url=remote and agent.proxy.url, tenant="me") as client:
        assert "No line matches" in await call(client, "search", first, query="secret")
        assert FACT in await call(client, "search", second, query="depot")
        for name in (agent.id, "", "search?q=depot", "../conversations", "*"):
            assert (await call(client, "read", name)).startswith("Error")
        for arguments in ({"query": " "}, {"query": "a" * 501}, {"query": "depot", "context": -1}):
            assert (await call(client, "search", first, **arguments)).startswith("Error")
        agent.proxy.http.delete(f"{API}/checkpoints/{second}").raise_for_status()
        assert "no such checkpoint" in await call(client, "read", second)


async def test_a_proxy_that_is_down_is_an_error_of_the_tool(connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with connect(url=f"http://127.0.0.1:{closed.getsockname()[1]}", tenant="me") as client:
            assert "cannot be reached" in await call(client, "read", "0" * 24)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--key-env", "sk-pasted"], "--key-env"), (["--url", "http://127.0.0.1:1"], "--tenant")],
)
def test_a_wrong_start_names_its_cause(flags, cause, capsys):
    assert main(["mcp", *flags]) == 2
    assert cause in (said := capsys.readouterr().err) and "sk-pasted" not in said


@pytest.mark.parametrize("tools", [[], TOOLS])
def test_the_digest_mentions_the_tools_only_if_they_are_offered(dialect, cut, tools):
    agent, _ = cut(dialect, {"tools": ["read", *tools]})
    assert (f"call {TOOLS[0]} or {TOOLS[1]} with that checkpoint" in agent.last.text) == bool(tools)
    assert ("prefixd_" in agent.last.text) == bool(tools)
    assert len(agent.last.body["tools"]) == 1 + len(tools)


async def test_a_look_alike_is_not_sent_to_a_checkpoint_with_the_others_words(provider, start_proxy, connect):
    proxy, named = start_proxy(max_tokens=BUDGET, tenant="me"), {}
    examples = [
        {"role": ("user", "assistant")[n % 2], "content": f"{n} " + "so on " * 200} for n in range(30)
    ]
    agent = Agent("chat", proxy, provider, tools=TOOLS)
    for name in ("Ann", "Bob"):
        agent.history = list(examples)
        agent.say(f"I am {name}.")
        (named[name],) = checkpoints_named(agent.last)
    async with connect(tenant="me") as client:
        found = await call(client, "search", named["Bob"], query="I am")
    assert "Bob" in found and "Ann" not in found
