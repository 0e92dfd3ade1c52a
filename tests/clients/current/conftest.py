"""Connects `a2a-sdk` 1.x the way its users do: from the agent card, once per binding."""

from contextlib import AsyncExitStack

import grpc
import pytest
from a2a.client import ClientConfig, create_client


@pytest.fixture(params=["JSONRPC", "HTTP+JSON", "GRPC"], ids=["jsonrpc", "rest", "grpc"])
async def connect(request):
    async with AsyncExitStack() as clients:

        async def connect(url, *, interceptors=None, streaming=False, **config):
            config = ClientConfig(
                streaming=streaming,
                supported_protocol_bindings=[request.param],
                grpc_channel_factory=grpc.aio.insecure_channel,
                **config,
            )
            return await clients.enter_async_context(await create_client(url, config, interceptors))

        yield connect


@pytest.fixture
async def client(connect, server):
    return await connect(server.url)


@pytest.fixture
async def streamer(connect, server):
    return await connect(server.url, streaming=True)
