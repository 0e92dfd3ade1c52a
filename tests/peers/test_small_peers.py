"""The commands against peers that speak only a little of the protocol."""

from command import TASK_FAILED


def test_toolnexus_shows_its_skills(toolnexus):
    assert "Finds a book." in toolnexus.text("card")


def test_toolnexus_is_polled_until_it_answers(toolnexus):
    assert toolnexus.text("send", "Dune") == "You said: Dune\n"


def test_a_toolnexus_task_is_followed_by_a_later_command(toolnexus):
    task = toolnexus.text("send", "Emma", "--no-wait").strip()
    assert toolnexus.text("tasks", "watch", task) == "You said: Emma\n"
    assert "You said: Emma" in toolnexus.text("tasks", "get", task)


def test_a_failed_toolnexus_task_fails_the_command(toolnexus):
    assert "The shelf fell." in toolnexus.complaint("send", "fail", status=TASK_FAILED)


def test_what_toolnexus_cannot_do_is_reported(toolnexus):
    task = toolnexus.text("send", "Emma", "--no-wait").strip()
    assert "Method not found" in toolnexus.complaint("tasks", "cancel", task)


def test_a_card_of_three_fields_is_enough(minimal):
    card = minimal.text("card")
    assert all(text in card for text in ("Librarian", minimal.url, "lookup", "Finds a book."))


def test_a_task_with_no_context_time_or_artifact_id_is_read(minimal):
    assert minimal.text("send", "Dune") == "Dune is on shelf 42.\n"
    assert "Dune is on shelf 42." in minimal.text("tasks", "get", "t1")
    assert minimal.text("tasks", "watch", "t1") == "Dune is on shelf 42.\n"
