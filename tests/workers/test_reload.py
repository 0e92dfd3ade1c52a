"""The config file is read again while the server runs."""

import datetime
import signal
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import Receiver
from operated import ADMIN, BASE, NEW_KEY, OLD_KEY, Operated, message
from rig import SECRET, until

ONE, TWO = "the-first-key-0123456789", "the-second-key-0123456789"


def acme(*keys: str) -> str:
    return f'{BASE}\ntenants.acme = {{ agent = "demo", keys.web = {list(keys)} }}\n'


@pytest.fixture
def server(tmp_path, running) -> Operated:
    return running(Operated(tmp_path, acme(ONE)))


def test_sighup_reloads_and_an_open_connection_sees_the_change(server):
    connection = server.connect()
    assert server.call("GET", "/acme/tasks", key=ONE, on=connection)[0] == 200
    (server.home / "key").write_text(f"{TWO}\n")
    server.write(acme("${file:key}").replace(ADMIN, ONE))
    server.process.send_signal(signal.SIGHUP)

    until(lambda: server.call("GET", "/acme/tasks", key=TWO, on=connection)[0] == 200)
    assert server.call("GET", "/acme/tasks", key=ONE, on=connection)[0] == 401
    assert server.call("GET", "/admin/audit", key=ADMIN, on=connection)[0] == 401
    [entry] = server.call("GET", "/admin/audit", key=ONE)[1]["entries"]
    assert entry["action"] == "SIGHUP"


def test_a_bad_file_changes_nothing_and_names_the_cause(server):
    for config, cause in [
        (acme(TWO) + "oops", "taskhold.toml:8: this is not valid TOML"),
        (acme(TWO) + 'tenants.b.agent = "nobody"', "`tenants.b.agent` names no agent"),
        (acme(TWO) + "server.max_running = 7", "`server.max_running` has a change that needs a"),
        (acme("${file:lost}"), "lost, which cannot be read"),
        (BASE + 'tenants.acme.agent = "demo"', "would lose its authentication"),
        (acme(TWO).replace(OLD_KEY, NEW_KEY), "drops a key that is still needed"),
        ("", "`tenants` is missing"),
    ]:
        assert cause in server.refuses(config)
        assert [server.status_for("acme", key) for key in (ONE, TWO, None)] == [200, 401, 401]
    (server.home / "taskhold.toml").unlink()
    assert "cannot read" in server.refusal("POST", "reload")


def test_a_reload_ends_only_the_streams_of_the_key_that_it_removes(server):
    server.reload(acme(ONE, TWO))
    task = server.send("acme", ONE, "ask")[1]["task"]["id"]
    removed, kept = [
        server.open("GET", f"/acme/tasks/{task}:subscribe", key=it) for it in (ONE, TWO)
    ]
    server.reload(acme(TWO))
    assert b"revoked" in removed.read()

    server.call("POST", "/acme/message:send", {"message": message("Ada", taskId=task)}, TWO)
    assert b"TASK_STATE_COMPLETED" in kept.read()


def test_the_tasks_of_a_removed_agent_wait_until_it_is_back(server, worker):
    with_agent = (
        f'{acme(ONE)}agents.mine = {{ kind="http", url="{worker.url}", secret="{SECRET}" }}'
    )
    server.reload(with_agent)
    key = server.add_tenant("shop", agent="mine")["key"]
    task = server.send("shop", key, "greet")[1]["task"]["id"]
    # The subscriber keeps the task in memory, where it must not go on using the removed agent.
    stream = server.open("GET", f"/shop/tasks/{task}:subscribe", key=key)

    server.reload(acme(ONE))
    answer = {"message": message("Ada", taskId=task), "configuration": {"returnImmediately": True}}
    assert server.call("POST", "/shop/message:send", answer, key)[0] == 200
    until(lambda: server.admin("GET", f"tasks/{task}")["activity"]["kind"] == "agentMissing")
    assert server.admin("GET", "tenants/shop")["agentMissing"]
    assert (server.status_for("shop", key), server.send("shop", key)[0]) == (200, 503)

    server.reload(with_agent)
    assert b"TASK_STATE_COMPLETED" in stream.read()


def test_schedules_and_the_push_policy_follow_the_file(server):
    schedule = 'schedules.tick = { every = "1s", message = "hello" }'
    server.reload(acme(ONE).replace("127.0.0.0/8", "10.0.0.0/8") + schedule)
    with Receiver() as receiver:
        assert server.send("acme", ONE, taskPushNotificationConfig={"url": receiver.url})[0] == 400
    until(lambda: server.admin("GET", "tasks?tenant=default")["tasks"])
    server.reload(acme(ONE))
    assert server.admin("GET", "schedules") == {"schedules": []}


def test_a_secret_key_is_dropped_only_after_a_reseal(server):
    def with_keys(*keys: str) -> str:
        return acme(ONE).replace(f'"{OLD_KEY}"', str(list(keys)))

    with Receiver() as receiver:
        hook = {"url": receiver.url}
        task = server.send("acme", ONE, "ask", taskPushNotificationConfig=hook)[1]["task"]["id"]
        server.reload(with_keys(NEW_KEY, OLD_KEY))
        assert "drops a key that is still needed" in server.refuses(with_keys(NEW_KEY))
        assert server.command("reseal") == "Secrets encrypted again: 1\n"
        server.reload(with_keys(NEW_KEY))
        configs = server.call("GET", f"/acme/tasks/{task}/pushNotificationConfigs", key=ONE)[1]
        assert configs["configs"][0]["url"] == receiver.url


def write_certificate(server: Operated) -> str:
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now = datetime.datetime.now(datetime.UTC)
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now)
    pem = serialization.Encoding.PEM
    certificate = unsigned.sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (server.home / "both.pem").write_bytes(certificate + private)
    return certificate.decode()


def test_a_renewed_certificate_is_served_after_a_reload(tmp_path, running):
    server = Operated(tmp_path, BASE + 'server.tls = { cert = "both.pem", key = "both.pem" }')
    first = write_certificate(server)
    address = ("127.0.0.1", int(running(server).url.rpartition(":")[2]))
    second = write_certificate(server)
    assert ssl.get_server_certificate(address) == first
    server.process.send_signal(signal.SIGHUP)
    until(lambda: ssl.get_server_certificate(address) == second)
