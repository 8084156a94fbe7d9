"""Tools, as a provider reads them from a request."""

import json


def callable_tools(request):
    """What the provider would let the model call."""
    if request.dialect in ("converse", "gemini"):  # their lists are only ever reordered
        return {json.loads(block.text)["name"] for block in request.blocks if block.role == "tools"}
    body = request.body

    def name(tool):
        return tool.get("function", tool)["name"]

    names = {name(tool) for tool in body["tools"]}
    for item in body.get("messages") or body["input"]:
        names |= {name(tool) for tool in item.get("tools", [])}
        for part in (
            item["content"] if item.get("role") == "system" and isinstance(item["content"], list) else []
        ):
            if part["type"] == "tool_addition":
                names.add(part["tool"]["definition"]["name"])
            elif part["type"] == "tool_removal":
                names.remove(part["tool"]["name"])
    choice = body.get("tool_choice")
    if isinstance(choice, dict) and choice["type"] == "allowed_tools":
        names &= {name(tool) for tool in choice.get("allowed_tools", choice)["tools"]}
    return names
