"""For a test's ASGI app that picks another agent for each request."""

from taskhold._app import UNDER_TEST


def unshared(scope: dict) -> dict:
    """Each attempt then has a request of its own, and each wait ends in a replay."""
    return scope | {UNDER_TEST: True}
