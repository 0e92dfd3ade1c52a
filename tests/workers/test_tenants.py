"""Tenants and keys in the database, the audit log, and all of it together under load."""

import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import Receiver
from operated import ADMIN, BASE, NEW_KEY, OLD_KEY, Operated, message
from rig import IS_FULL, SECRET, Worker, until

LISTED = "a-listed-key-0123456789"
SIGNING_SECRET = "whsec_dHdlbnR5LWZvdXIgYnl0ZXMgb3Igc28u"


@pytest.fixture
def server(tmp_path, running) -> Operated:
    return running(Operated(tmp_path))


def test_a_stored_tenant_survives_a_restart_and_its_secrets_are_not_stored(server):
    secrets = {"keys": {"ops": LISTED}, "signing_secret": SIGNING_SECRET}
    created = server.add_tenant("acme", card={"name": "${HOME}"}, **secrets)
    settings = server.admin("GET", "tenants/acme")["settings"]
    assert settings == {"agent": "demo", "card": {"name": "${HOME}"}}
    server.admin("PUT", "tenants/acme", settings | {"retention": "1d"})
    server.kill()
    stored = b"".join(file.read_bytes() for file in server.home.glob("taskhold.db*"))
    assert not any(it.encode() in stored for it in (LISTED, SIGNING_SECRET, created["key"]))

    server.start()
    assert server.call("GET", "/acme/.well-known/agent-card.json")[1]["name"] == "${HOME}"
    assert [server.status_for("acme", it) for it in (LISTED, created["key"])] == [200, 200]
    shown = server.admin("PUT", "tenants/acme", settings | {"keys": {"ops": LISTED + "2"}})
    assert shown["hasSigningSecret"]
    assert [server.status_for("acme", it) for it in (LISTED, created["key"])] == [401, 200]


def test_bad_settings_change_nothing_and_name_the_cause(server):
    server.admin("PUT", "tenants/taken", {"agent": "demo", "keys": {"ops": LISTED}})
    for name, settings, cause in [
        ("a", {"agent": "nobody"}, "choose from: demo"),
        ("a", {"agnet": 1}, "`tenants.a.agnet` is not a setting"),
        ("a", {"retention": "hunter2"}, "must be a duration"),
        ("a", {"limits": {"burst": 5}}, "has no effect"),
        ("a", {"keys": {"ops": LISTED}}, "already in use"),
        ("a", {"keys": {"ops": ADMIN}}, "already in use"),
        ("a", {"keys": {"ops": "hunter2"}}, "short enough to guess"),
        ("taken", {"open": True}, "contradicts its `keys`"),
        ("admin", {}, "a path that the server uses"),
        ("a%20b", {}, "must be named with letters"),
        ("default", {}, "in the configuration file"),
    ]:
        refusal = server.refusal("PUT", f"tenants/{name}", {"agent": "demo"} | settings)
        assert cause in refusal
        assert "hunter2" not in refusal
    assert server.admin("GET", "tenants")["total"] == 2
    assert "open to everyone" in server.refusal("POST", "tenants/default/keys", {"caller": "a"})
    assert "a key of the tenant" in server.refuses(BASE.replace(ADMIN, LISTED))


def test_revoking_the_last_key_ends_its_requests_and_opens_nothing(server):
    server.reload(f'{BASE}tenants.acme = {{ agent = "demo", keys.ops = "{LISTED}" }}')
    created = server.admin("POST", "tenants/acme/keys", {"caller": "web"})
    server.reload(f'{BASE}tenants.acme.agent = "demo"')
    with ThreadPoolExecutor() as pool:
        blocking = pool.submit(server.send, "acme", created["key"], "sleep 600000")
        until(lambda: server.admin("GET", "tasks")["tasks"])
        server.admin("DELETE", f"tenants/acme/keys/{created['id']}")
        assert blocking.result()[0] == 401
    assert server.status_for("acme") == 401
    assert server.call("GET", "/tasks", key=created["key"])[0] == 401, "the default tenant is open"


def test_with_no_admin_key_no_key_is_made_and_the_console_says_what_to_set(server):
    keyless = BASE.replace("server.admin_key", "# ")
    server.reload(keyless)
    server.admin("PUT", "tenants/acme", {"agent": "demo"})
    assert server.status_for("acme") == 401
    assert "admin_key" in server.refusal("POST", "tenants/acme/keys", {"caller": "web"})

    server.reload(BASE)
    server.add_tenant("acme")
    server.reload(keyless)
    assert server.call("GET", "/admin/tenants")[0] == 404
    assert b"`admin_key`" in server.open("GET", "/console").read()


def test_the_command_line_manages_tenants_and_the_audit_log_records_it(server):
    server.command("tenants", "put", "acme", "--settings", "-", stdin='{"agent": "demo"}')
    key = server.command("keys", "create", "acme", "web").strip()
    assert server.status_for("acme", key) == 200
    task = server.admin("POST", "tenants/acme/messages", {"text": "ask"})["task"]["id"]
    until(
        lambda: "INPUT_REQUIRED" in server.admin("GET", f"tasks/{task}")["task"]["status"]["state"]
    )
    server.admin("POST", f"tasks/{task}/answer", {"text": "hunter2"})
    assert "erase them first" in server.refusal("DELETE", "tenants/acme/settings")
    server.refusal("DELETE", f"tenants/acme/keys/{key}")
    [listed] = json.loads(server.command("keys", "list", "acme", "--json"))
    server.command("keys", "revoke", "acme", listed["id"])
    server.command("tenants", "remove", "acme", "--erase-tasks")
    server.command("reload")
    assert "acme" not in server.command("tenants", "list")

    log = server.command("audit", "--tenant", "acme", "--json")
    assert key not in log
    assert "hunter2" not in log
    assert [(it["action"], it["outcome"], it.get("detail")) for it in json.loads(log)][::-1] == [
        ("PUT /admin/tenants/{id}", "done", None),
        ("POST /admin/tenants/{id}/keys", "done", f"key={listed['id']} caller=web"),
        ("POST /admin/tenants/{id}/messages", "done", None),
        ("POST /admin/tasks/{id}/answer", "done", None),
        ("DELETE /admin/tenants/{id}/settings", "refused", None),
        ("DELETE /admin/tenants/{id}/keys/{key}", "refused", None),
        ("DELETE /admin/tenants/{id}/keys/{key}", "done", f"key={listed['id']}"),
        ("DELETE /admin/tenants/{id}", "done", "erased=1"),
        ("DELETE /admin/tenants/{id}/settings", "done", None),
    ]
    page = server.admin("GET", f"audit?task={task}&pageSize=1")
    rest = server.admin("GET", f"audit?task={task}&pageToken={page['nextPageToken']}")
    assert [it["peer"] for it in page["entries"] + rest["entries"]] == ["127.0.0.1"] * 2


def test_an_action_that_cannot_be_recorded_does_not_run(server):
    with closing(sqlite3.connect(server.home / "taskhold.db", timeout=20)) as database:
        database.execute("DROP TABLE audit")
    assert server.call("PUT", "/admin/tenants/acme", {"agent": "demo"}, ADMIN)[0] == 503
    assert server.admin("GET", "tenants")["total"] == 1


def test_two_nodes_change_under_load_and_no_other_request_fails(tmp_path, running, database):
    reloads, tenants = (100, 1000) if IS_FULL else (4, 20)
    next_secret = "the worker's next secret"
    worker = running(Worker(tmp_path, "operated_agent:app", WORKER_SECRET_NEXT=next_secret))
    receiver = running(Receiver())

    def config(secret: str, *keys: str) -> str:
        agent = f'agents.mine = {{ kind = "http", url = "{worker.url}", secret = "{secret}" }}'
        return BASE.replace(f'"{OLD_KEY}"', str(list(keys))) + agent

    nodes = [running(Operated(tmp_path / it, config(SECRET, OLD_KEY), database)) for it in "ab"]
    key = nodes[0].add_tenant("shop", agent="mine", signing_secret=SIGNING_SECRET)["key"]
    doomed = nodes[0].admin("POST", "tenants/shop/keys", {"caller": "web"})
    until(lambda: nodes[1].status_for("shop", doomed["key"]) == 200)
    hook = {"taskPushNotificationConfig": {"url": receiver.url}}
    parked = nodes[0].send("shop", key, "ask", **hook)[1]["task"]["id"]

    def subscribe(key: str) -> list:
        return [it.open("GET", f"/shop/tasks/{parked}:subscribe", key=key) for it in nodes]

    kept_streams, doomed_streams = subscribe(key), subscribe(doomed["key"])
    sent, is_over = [], threading.Event()

    def load(node: Operated):
        while not is_over.is_set():
            status, reply = node.send("shop", key, **hook)
            assert status == 200, reply
            assert reply["task"]["status"]["state"] == "TASK_STATE_COMPLETED", reply
            sent.append(reply["task"]["id"])

    def reload_all(config: str):
        for node in nodes:
            node.reload(config)

    def create(node: Operated, numbers: range) -> dict[str, str]:
        return {f"t{it}": node.add_tenant(f"t{it}")["key"] for it in numbers}

    with ThreadPoolExecutor(8) as pool:
        loads = [pool.submit(load, node) for node in nodes]
        try:
            halves = [pool.submit(create, nodes[it], range(it, tenants, 2)) for it in (0, 1)]
            for number in range(reloads):
                limit = f"\ntenants.default.limits.max_streams = {number + 1}"
                nodes[number % 2].reload(config(SECRET, OLD_KEY) + limit)
            created = halves[0].result() | halves[1].result()

            nodes[0].admin("DELETE", f"tenants/shop/keys/{doomed['id']}")
            revoked_at = time.monotonic()
            assert all(b"revoked" in stream.read() for stream in doomed_streams)
            assert [it.status_for("shop", doomed["key"]) for it in nodes] == [401, 401]
            print(f"The key was refused everywhere after {time.monotonic() - revoked_at:.1f} s.")

            reload_all(config(next_secret, OLD_KEY, NEW_KEY))
            reload_all(config(next_secret, NEW_KEY, OLD_KEY))
            # A send that began before the reload may still store a config under the old key.
            begun = len(sent)
            until(lambda: len(sent) > begun + 10 or any(it.done() for it in loads))
            assert nodes[1].admin("POST", "reseal")["resealed"] >= 2
            until(lambda: nodes[1].admin("POST", "reseal")["resealed"] == 0)
            reload_all(config(next_secret, NEW_KEY))
        finally:
            is_over.set()
        for each in loads:
            each.result()

    worker.restart(WORKER_SECRET=next_secret)
    answer = {"message": message("yes", taskId=parked)}
    assert nodes[1].call("POST", "/shop/message:send", answer, key)[0] == 200
    assert all(b"TASK_STATE_COMPLETED" in stream.read() for stream in kept_streams)
    owed, deliveries = {*sent, parked}, iter(receiver)
    while owed:
        delivery = next(deliveries)
        assert delivery.headers["webhook-signature"]
        update = delivery.body.get("statusUpdate", {})
        if update.get("status", {}).get("state") == "TASK_STATE_COMPLETED":
            owed.discard(update["taskId"])

    for node in nodes:
        assert all(node.status_for(name, key) == 200 for name, key in created.items())
        assert "ERROR" not in node.log
    listed = json.loads(nodes[1].command("tenants", "list", "--prefix", "t", "--json"))
    assert [it["id"] for it in listed] == sorted(created)
    print(f"{len(sent)} tasks were sent meanwhile.")
