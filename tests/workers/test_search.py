"""Finding tasks, paging through them, and commands for all the tasks of a filter."""

from urllib.parse import urlencode

import pytest

from format_1.stores import Postgres
from rig import ConfiguredNode, until

CONFIG = f'server.secret_key = "{"5e" * 32}"'


@pytest.fixture(params=["sqlite", "postgres"])
def node(request, tmp_path, running):
    node = ConfiguredNode(tmp_path, CONFIG)
    if request.param == "postgres":
        node.flags[1] = request.getfixturevalue("database")
    return running(node)


def page(node, **query) -> dict:
    return node.admin(f"tasks?{urlencode(query)}")


def found(node, words: str, **query) -> list[str]:
    return [task["id"] for task in page(node, q=words, **query)["tasks"]]


def test_a_task_is_found_by_its_words_and_its_id_until_it_is_erased(node):
    order = node.send("Where is ORDER #A-1042, Größe M? 東京都", {"data": {"sku": 777}}).at_rest()
    long = node.send("filler " * 20_000 + "needle").at_rest()
    asking = node.send("ask").answer("Zebediah").at_rest()

    typed = ["a-1042", "1042 order", "größe", "gro\u0308ße", "\uff21-1042", "東京", "777"]
    for words in [*typed, order.id[:24], order.id[-8:]]:
        assert found(node, words) == [order.id], words
    assert found(node, "needle") == [long.id]
    assert found(node, "ask zebediah") == [asking.id]
    assert found(node, "1042", tenant="default", state="TASK_STATE_COMPLETED") == [order.id]
    assert found(node, "1042", tenant="other") == []
    for syntax in ["1042 OR needle", "104*", "1042 | needle", "NOT 1042", "%", "'", '"', "\0"]:
        assert found(node, syntax) == [], syntax
    assert found(node, '"1042" & (order:') == [order.id]

    node.http("DELETE", f"/admin/tasks/{asking.id}")
    assert found(node, "zebediah") == []
    node.process.terminate()
    node.process.wait()
    assert all(b"ebediah" not in file.read_bytes() for file in node.home.glob("taskhold.db*"))


def test_a_search_on_postgres_reads_every_span_of_its_index_newest_first(tmp_path, running):
    store, node = Postgres(tmp_path), ConfiguredNode(tmp_path, CONFIG)
    node.flags[1] = store.url
    running(node)
    newest_first = []
    for number in [16_382, 16_383, 16_384, 100_000]:
        store.execute(f"ALTER TABLE words ALTER number RESTART WITH {number}")
        newest_first.insert(0, node.send(f"parcel {number}").at_rest().id)
        assert found(node, "parcel") == newest_first
    assert found(node, "parcel 16383") == [newest_first[2]]
    assert found(node, "#6") == []


def test_a_page_knows_its_place_and_the_present_total(node):
    tasks = [node.send("ask").at_rest() for _ in range(8)]
    for query in [{"state": "TASK_STATE_INPUT_REQUIRED"}, {"q": "ask"}]:
        pages = [page(node, pageSize=3, **query)]
        while token := pages[-1]["nextPageToken"]:
            pages.append(page(node, pageSize=3, pageToken=token, **query))
        assert [(it["offset"], it["totalSize"]) for it in pages] == [(0, 8), (3, 8), (6, 8)]
        assert len({task["id"] for it in pages for task in it["tasks"]}) == 8
        back = page(node, pageSize=3, pageToken=pages[2]["previousPageToken"], **query)
        assert (back["tasks"], back["previousPageToken"]) == (pages[1]["tasks"], "")

    asking = {"state": "TASK_STATE_INPUT_REQUIRED", "pageSize": 3}
    token = page(node, **asking)["nextPageToken"]
    for task in tasks[:4]:
        task.cancel()
    second = page(node, pageToken=token, **asking)
    assert (second["offset"], len(second["tasks"]), second["totalSize"]) == (3, 1, 4)

    node.kill()
    node.start()
    periods = node.admin("overview")["finished"]
    assert sum(it["states"]["TASK_STATE_CANCELED"] for it in periods) == 4
    assert page(node, state="TASK_STATE_CANCELED", since=periods[0]["at"])["totalSize"] == 4


def test_a_command_for_many_takes_only_the_tasks_that_its_preview_counted(node):
    asking = [node.send("ask").at_rest() for _ in range(3)]
    node.send("fail").at_rest()
    preview = node.admin("bulk/cancel", {"filter": {}})
    assert preview["tasks"] == 3
    until(lambda: node.admin("overview")["now"] > preview["asOf"])
    later = node.send("ask").at_rest()

    done = node.admin("bulk/cancel", {"filter": {}, "asOf": preview["asOf"]})
    assert done == {"done": 3, "refused": [], "nextPageToken": ""}
    assert [task.state() for task in [*asking, later]] == ["CANCELED"] * 3 + ["INPUT_REQUIRED"]

    with pytest.raises(AssertionError, match="is blank"):
        node.admin("bulk/cancel", {"filter": {"q": " "}})

    request = {"filter": {"q": "fail"}}
    preview = node.admin("bulk/retry", request)
    assert preview["tasks"] == 1
    assert node.admin("bulk/retry", request | {"asOf": preview["asOf"]})["done"] == 1
    until(lambda: page(node, state="TASK_STATE_FAILED")["totalSize"] == 2)
