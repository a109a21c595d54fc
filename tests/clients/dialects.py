"""The four model APIs that the clients speak: what a request says, and how to answer it.

A request becomes a list of `Part`. An answer is text, or a `Call`, and becomes a list of events.
"""

import json
import secrets
from typing import NamedTuple


class Part(NamedTuple):
    # system, developer, user, assistant or tool
    role: str
    text: str


class Call(NamedTuple):
    tool: str
    arguments: dict


def new_id(prefix):
    return f"{prefix}_{secrets.token_hex(8)}"


def text_of(content):
    if isinstance(content, list):
        return "\n".join(block.get("text", "") for block in content)
    return content or ""


class Anthropic:
    route = "/v1/messages"

    @staticmethod
    def parts(request):
        yield Part("system", text_of(request.get("system")))
        for message in request["messages"]:
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                if block.get("type") == "tool_result":
                    yield Part("tool", text_of(block.get("content")))
                else:
                    yield Part(message["role"], block.get("text", ""))

    @staticmethod
    def events(answer):
        if isinstance(answer, Call):
            block = {"type": "tool_use", "id": new_id("toolu"), "name": answer.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": "scripted"}
        reason = "tool_use" if isinstance(answer, Call) else "end_turn"
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses:
    route = "/v1/responses"

    @staticmethod
    def parts(request):
        yield Part("system", request.get("instructions", ""))
        for item in request["input"]:
            if "output" in item:
                yield Part("tool", text_of(item["output"]))
            else:
                yield Part(item.get("role", "assistant"), text_of(item.get("content")))

    @staticmethod
    def events(answer):
        if isinstance(answer, Call):
            namespace, _, name = answer.tool.rpartition(".")
            item = {"type": "function_call", "call_id": new_id("call"), "name": name}
            item["arguments"] = json.dumps(answer.arguments)
            if namespace:
                item["namespace"] = namespace
        else:
            content = [{"type": "output_text", "text": answer}]
            item = {"type": "message", "role": "assistant", "id": new_id("msg"), "content": content}
        response = {"id": new_id("resp")}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]


class Completions:
    route = "/v1/chat/completions"

    @staticmethod
    def parts(request):
        for message in request["messages"]:
            yield Part(message["role"], text_of(message.get("content")))

    @staticmethod
    def events(answer):
        if isinstance(answer, Call):
            function = {"name": answer.tool, "arguments": json.dumps(answer.arguments)}
            call = {"index": 0, "id": new_id("call"), "type": "function", "function": function}
            delta, reason = {"tool_calls": [call]}, "tool_calls"
        else:
            delta, reason = {"content": answer}, "stop"
        chunk = {"id": new_id("chat"), "object": "chat.completion.chunk", "created": 1}
        chunk["model"] = "scripted"
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        last = {"index": 0, "delta": {}, "finish_reason": reason}
        return [
            {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {**chunk, "choices": [last], "usage": usage},
        ]


class Gemini:
    route = ":streamGenerateContent"

    @staticmethod
    def parts(request):
        yield Part("system", text_of(request.get("systemInstruction", {}).get("parts")))
        for content in request["contents"]:
            for part in content["parts"]:
                if result := part.get("functionResponse"):
                    yield Part("tool", "\n".join(map(str, result["response"].values())))
                else:
                    role = "assistant" if content["role"] == "model" else "user"
                    yield Part(role, part.get("text", ""))

    @staticmethod
    def events(answer):
        if isinstance(answer, Call):
            part = {"functionCall": {"name": answer.tool, "args": answer.arguments}}
        else:
            part = {"text": answer}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"candidates": [candidate], "usageMetadata": {"totalTokenCount": 2}}]


DIALECTS = (Anthropic, Responses, Completions, Gemini)
