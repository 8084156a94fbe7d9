"""Applications that do not only append, run in their own environment: NAME MODEL SCRIPT.json

The script holds `rules`, and `turns` with a `question` and its `passages`.
"""

import json
import sys
from pathlib import Path


def context_chat(model, script, condense=False):
    from llama_index.core.chat_engine import CondensePlusContextChatEngine, ContextChatEngine
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.llms.openai import OpenAI

    found = iter(turn["passages"] for turn in script["turns"])

    class Scripted(BaseRetriever):
        def _retrieve(self, query):
            nodes = (TextNode(text=text, metadata={"file_path": "handbook.md"}) for text in next(found))
            return [NodeWithScore(node=node, score=1.0) for node in nodes]

    kind = CondensePlusContextChatEngine if condense else ContextChatEngine
    engine = kind.from_defaults(Scripted(), llm=OpenAI(model=model), system_prompt=script["rules"])
    for turn in script["turns"]:
        engine.chat(turn["question"])


def condensed_context_chat(model, script):
    context_chat(model, script, condense=True)


def trimmed_chat(model, script):
    from langchain_core.messages import SystemMessage
    from langchain_core.messages.utils import count_tokens_approximately, trim_messages
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph

    if model.startswith("claude"):
        from langchain_anthropic import ChatAnthropic as Chat
    else:
        from langchain_openai import ChatOpenAI as Chat
    llm = Chat(model=model)

    def answer(state):
        messages = trim_messages(
            [SystemMessage(script["rules"]), *state["messages"]],
            strategy="last",
            token_counter=count_tokens_approximately,
            max_tokens=script["max_tokens"],
            start_on="human",
            include_system=True,
        )
        return {"messages": [llm.invoke(messages)]}

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(InMemorySaver())
    for turn in script["turns"]:
        list(graph.stream({"messages": turn["question"]}, {"thread_id": "1"}, stream_mode="messages"))


if __name__ == "__main__":
    name, model, path = sys.argv[1:]
    applications = {each.__name__: each for each in (context_chat, condensed_context_chat, trimmed_chat)}
    applications[name](model, json.loads(Path(path).read_text()))
