from contextlib import ExitStack

import pytest

from rig import Node, Worker


@pytest.fixture(params=[True, False], ids=["duplex", "one-way"], scope="module")
def duplex(request) -> bool:
    return request.param


@pytest.fixture
def running():
    """Starts a server or a worker, and kills it after the test."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def worker(tmp_path, running) -> Worker:
    return running(Worker(tmp_path))


@pytest.fixture
def node(tmp_path, running, worker, duplex) -> Node:
    return running(Node(tmp_path, worker.url, duplex=duplex))
