"""The clouds' own SDKs in a tool loop. Each has a dummy credential, which `renew` replaces."""

import json

import anthropic
import boto3
import openai
from botocore.config import Config
from google import genai
from google.oauth2.credentials import Credentials

from tests.e2e.sdk_agents import ChatAgent, MessagesAgent, ResponsesAgent
from tests.support import tool
from tests.support.clouds import AWS_SECRETS, REGION
from tests.support.converse import join_events
from tests.support.replies import new_id

CLAUDE, GPT, GEMINI = "claude-opus-5-5", "gpt-5.4", "gemini-3.6-flash"
_CALLER = "AKIDCALLER", AWS_SECRETS["AKIDCALLER"]


class OnCloud:
    setting = model = ""

    def __init__(self, url, system, stream):
        self.url, self.token = url, new_id("token")
        super().__init__(url, system, stream)
        self.options["model"] = self.model

    def renew(self):
        self.client.close()
        self.token = new_id("token")
        self.client = self.connect(self.url)


class BedrockSigned(OnCloud, MessagesAgent):
    setting, model = "bedrock_url", f"global.anthropic.{CLAUDE}"

    def connect(self, url):
        return anthropic.AnthropicBedrock(
            aws_access_key=_CALLER[0],
            aws_secret_key=_CALLER[1],
            aws_session_token=self.token,
            aws_region=REGION,
            base_url=url,
            max_retries=0,
        )


class BedrockKey(BedrockSigned):
    def connect(self, url):
        key = f"bedrock-api-key-{self.token}"
        return anthropic.AnthropicBedrock(api_key=key, aws_region=REGION, base_url=url, max_retries=0)


class BedrockMessages(BedrockSigned):
    def connect(self, url):
        key = f"bedrock-api-key-{self.token}"
        return anthropic.Anthropic(api_key=key, base_url=f"{url}/anthropic", max_retries=0)


class BedrockResponses(OnCloud, ResponsesAgent):
    setting, model = "bedrock_url", "us.openai.gpt-6.2-sol"

    def connect(self, url):
        key = f"bedrock-api-key-{self.token}"
        return openai.OpenAI(api_key=key, base_url=f"{url}/openai/v1", max_retries=0)


class Boto(BedrockSigned):
    """InvokeModel, whose streams botocore's own parser reads."""

    def connect(self, url):
        return boto3.client(
            "bedrock-runtime",
            REGION,
            endpoint_url=url,
            aws_access_key_id=_CALLER[0],
            aws_secret_access_key=_CALLER[1],
            aws_session_token=self.token,
            config=Config(retries={"total_max_attempts": 1}),
        )

    def step(self):
        body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 1024, "system": self.system}
        body |= {"tools": self.options["tools"], "thinking": {"type": "adaptive"}, "messages": self.history}
        request = {"modelId": self.options["model"], "body": json.dumps(body)}
        if self.stream:
            events = self.client.invoke_model_with_response_stream(**request)["body"]
            content = _gather(json.loads(event["chunk"]["bytes"]) for event in events)
        else:
            content = json.load(self.client.invoke_model(**request)["body"])["content"]
        self.history.append({"role": "assistant", "content": content})
        text = "".join(block.get("text", "") for block in content)
        return text, [(block["id"], block["input"]) for block in content if block["type"] == "tool_use"]


def _gather(events):
    blocks = []
    for event in events:
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            for name in event["delta"].keys() - {"type"}:
                blocks[-1][name] = blocks[-1].get(name, "") + event["delta"][name]
        elif event["type"] == "content_block_stop" and "partial_json" in blocks[-1]:
            blocks[-1]["input"] = json.loads(blocks[-1].pop("partial_json"))
    return blocks


class BotoConverse(Boto):
    def ask(self, question, read):
        return super().ask([{"text": question}], read)

    def step(self):
        request = {
            "modelId": self.options["model"],
            "system": [{"text": self.system}],
            "messages": self.history,
            "toolConfig": {"tools": [tool("converse", "read")]},
            "inferenceConfig": {"maxTokens": 1024},
            "additionalModelRequestFields": {"thinking": {"type": "adaptive"}},
        }
        if self.stream:
            message = join_events(self.client.converse_stream(**request)["stream"])
        else:
            message = self.client.converse(**request)["output"]["message"]
        self.history.append(message)
        calls = [block["toolUse"] for block in message["content"] if "toolUse" in block]
        text = "".join(block.get("text", "") for block in message["content"])
        return text, [(call["toolUseId"], call["input"]) for call in calls]

    def results(self, outputs):
        results = [{"toolUseId": call, "content": [{"text": text}]} for call, text in outputs.items()]
        return [{"role": "user", "content": [{"toolResult": result} for result in results]}]


class GeminiApi:
    """The SDK's own chat keeps the history, and runs the tool."""

    setting, model = "gemini_url", GEMINI
    renew = OnCloud.renew

    def __init__(self, url, system, stream):
        self.url, self.system, self.stream, self.token = url, system, stream, new_id("ya29.")
        self.client, self.history = self.connect(url), []

    def connect(self, url):
        return genai.Client(vertexai=False, api_key="AIza-dummy", http_options={"base_url": url})

    def ask(self, question, read_file):
        def read(path: str) -> str:
            """The read tool."""
            return read_file(path)

        config = {"system_instruction": self.system, "tools": [read]}
        chat = self.client.chats.create(model=self.model, config=config, history=self.history)
        replies = list(chat.send_message_stream(question)) if self.stream else [chat.send_message(question)]
        self.history = chat.get_history(curated=True)
        parts = (part for reply in replies for part in reply.parts)
        return "".join(part.text or "" for part in parts if not part.thought)


class GeminiOnVertex(GeminiApi):
    setting = "vertex_url"

    def connect(self, url):
        place = {"project": "acme", "location": "global", "http_options": {"base_url": url}}
        return genai.Client(vertexai=True, credentials=Credentials(self.token), **place)


class Vertex(OnCloud, MessagesAgent):
    setting, model = "vertex_url", CLAUDE

    def connect(self, url):
        return anthropic.AnthropicVertex(
            region="global", project_id="acme", access_token=self.token, base_url=f"{url}/v1", max_retries=0
        )


class Foundry(OnCloud, MessagesAgent):
    setting, model = "azure_url", CLAUDE

    def connect(self, url):
        return anthropic.AnthropicFoundry(
            azure_ad_token_provider=lambda: self.token, base_url=f"{url}/anthropic", max_retries=0
        )


class AzureChat(OnCloud, ChatAgent):
    setting, model = "azure_url", GPT

    def connect(self, url):
        return openai.AzureOpenAI(
            azure_endpoint=url, azure_ad_token=self.token, api_version="2025-04-01-preview", max_retries=0
        )


class AzureResponses(OnCloud, ResponsesAgent):
    setting, model, connect = "azure_url", GPT, AzureChat.connect


class AzureV1(OnCloud, ResponsesAgent):
    setting, model = "azure_url", GPT

    def connect(self, url):
        return openai.OpenAI(api_key=self.token, base_url=f"{url}/openai/v1/", max_retries=0)


CLAUDE_AGENTS = (BedrockSigned, BedrockKey, BedrockMessages, Boto, BotoConverse, Vertex, Foundry)
AGENTS = (*CLAUDE_AGENTS, BedrockResponses, AzureChat, AzureResponses, AzureV1, GeminiApi, GeminiOnVertex)
