"""The tool loop that each official SDK's documentation teaches: append the SDK's own reply objects."""

import json

import anthropic
import openai

from tests.support import tool
from tests.support.conversation import MODELS


class Agent:
    dialect = ""

    def __init__(self, url, system, stream):
        self.client = self.connect(url)
        self.system, self.stream = system, stream
        self.options = {"model": MODELS[self.dialect], "tools": [tool(self.dialect, "read")]}
        self.history = []

    def connect(self, url):
        return openai.OpenAI(base_url=f"{url}/v1", api_key="sk-test", max_retries=0)

    def ask(self, question, read):
        """Run tools until the model answers in words."""
        self.history.append({"role": "user", "content": question})
        while True:
            text, calls = self.step()
            if not calls:
                return text
            self.history += self.results({call_id: read(**arguments) for call_id, arguments in calls})


class ChatAgent(Agent):
    dialect = "chat"

    def step(self):
        request = self.options | {"messages": [{"role": "system", "content": self.system}, *self.history]}
        if self.stream:
            with self.client.chat.completions.stream(**request) as stream:
                completion = stream.get_final_completion()
        else:
            completion = self.client.chat.completions.create(**request)
        message = completion.choices[0].message
        self.history.append(message)
        calls = [(call.id, json.loads(call.function.arguments)) for call in message.tool_calls or []]
        return message.content, calls

    def results(self, outputs):
        return [{"role": "tool", "tool_call_id": call, "content": text} for call, text in outputs.items()]


class ResponsesAgent(Agent):
    dialect = "responses"

    def step(self):
        request = self.options | {"instructions": self.system, "input": self.history, "store": False}
        if self.stream:
            with self.client.responses.stream(**request) as stream:
                response = stream.get_final_response()
        else:
            response = self.client.responses.create(**request)
        self.history += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        return response.output_text, [(call.call_id, json.loads(call.arguments)) for call in calls]

    def results(self, outputs):
        return [
            {"type": "function_call_output", "call_id": call, "output": text}
            for call, text in outputs.items()
        ]


class MessagesAgent(Agent):
    dialect = "messages"

    def connect(self, url):
        return anthropic.Anthropic(base_url=url, api_key="sk-test", max_retries=0)

    def step(self):
        request = self.options | {"system": self.system, "messages": self.history, "max_tokens": 1024}
        request["thinking"] = {"type": "adaptive"}
        if self.stream:
            with self.client.messages.stream(**request) as stream:
                message = stream.get_final_message()
        else:
            message = self.client.messages.create(**request)
        self.history.append({"role": "assistant", "content": message.content})
        text = "".join(block.text for block in message.content if block.type == "text")
        return text, [(block.id, block.input) for block in message.content if block.type == "tool_use"]

    def results(self, outputs):
        blocks = [
            {"type": "tool_result", "tool_use_id": call, "content": text} for call, text in outputs.items()
        ]
        return [{"role": "user", "content": blocks}]


AGENTS = {agent.dialect: agent for agent in (ChatAgent, ResponsesAgent, MessagesAgent)}
