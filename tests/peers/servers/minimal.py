"""The least that passes for an agent: a card of three fields, and tasks of little more than text.

It knows `SendMessage` and `GetTask` with 0.3 bodies, and echoes a request's id as a string.
"""

import json

from plain_http import Handler


class Librarian(Handler):
    task = None

    def do_GET(self):
        if self.path != "/.well-known/agent-card.json":
            return self.send_error(404)
        skills = [{"id": "lookup", "description": "Finds a book."}]
        self.reply(json.dumps({"name": "Librarian", "url": self.url, "skills": skills}))

    def do_POST(self):
        call = self.read_json()
        if call["method"] == "SendMessage":
            parts = call["params"]["message"]["parts"]
            title = "".join(part["text"] for part in parts if part.get("kind") == "text")
            artifact = {"parts": [{"kind": "text", "text": f"{title} is on shelf 42."}]}
            Librarian.task = {"id": "t1", "status": {"state": "completed"}, "artifacts": [artifact]}
        if call["method"] in ("SendMessage", "GetTask"):
            outcome = {"result": self.task}
        else:
            outcome = {"error": {"code": -32601, "message": "Method not found"}}
        self.reply(json.dumps({"jsonrpc": "2.0", "id": str(call["id"]), **outcome}))


Librarian.serve()
