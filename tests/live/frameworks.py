"""One small agent in each framework, run in their own environment: FRAMEWORK MODEL TASK..."""

import sys
from pathlib import Path

INSTRUCTIONS = "You read a project's notes and report on them."


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


def openai_agents(model, tasks):
    from agents import Agent, Runner, function_tool

    agent = Agent(name="reader", model=model, instructions=INSTRUCTIONS, tools=[function_tool(read_file)])
    history = []
    for task in tasks:
        result = Runner.run_sync(agent, [*history, {"role": "user", "content": task}], max_turns=100)
        history = result.to_input_list()


def pydantic_ai(model, tasks):
    from pydantic_ai import Agent

    agent, history = Agent(model, instructions=INSTRUCTIONS, tools=[read_file]), []
    for task in tasks:
        history = agent.run_sync(task, message_history=history).all_messages()


def langchain(model, tasks):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent, history = create_agent(ChatOpenAI(model=model), [read_file], system_prompt=INSTRUCTIONS), []
    for task in tasks:
        *_, (_, state) = agent.stream(
            {"messages": [*history, {"role": "user", "content": task}]}, stream_mode=["messages", "values"]
        )
        history = state["messages"]


if __name__ == "__main__":
    framework, model, *tasks = sys.argv[1:]
    {each.__name__: each for each in (openai_agents, pydantic_ai, langchain)}[framework](model, tasks)
