"""A scripted chat completions endpoint.

Offered `librarian_lookup`, it passes the user's words to that tool and then quotes the result.
Otherwise it quotes the user. It refuses the word `fail`.
"""

import json

from plain_http import Handler

TOOL = "librarian_lookup"


def next_turn(request):
    last = request["messages"][-1]
    text = last["content"]
    if isinstance(text, list):
        text = "".join(part["text"] for part in text)
    if last["role"] == "tool":
        return {"content": f"The librarian says: {text}"}, "stop"
    if any(tool["function"]["name"] == TOOL for tool in request.get("tools") or []):
        function = {"name": TOOL, "arguments": json.dumps({"task": text})}
        call = {"index": 0, "id": "call-1", "type": "function", "function": function}
        return {"tool_calls": [call]}, "tool_calls"
    return {"content": f"You said: {text}"}, "stop"


class Model(Handler):
    def do_POST(self):
        request = self.read_json()
        if request["messages"][-1]["content"] == "fail":
            return self.reply(json.dumps({"error": {"message": "The shelf fell."}}), status=400)
        turn, reason = next_turn(request)
        turn["role"] = "assistant"
        if request.get("stream"):
            chunk = json.dumps({"choices": [{"index": 0, "delta": turn, "finish_reason": reason}]})
            self.reply(f"data: {chunk}\n\ndata: [DONE]\n\n", "text/event-stream")
        else:
            self.reply(json.dumps({"choices": [{"message": turn, "finish_reason": reason}]}))


Model.serve()
