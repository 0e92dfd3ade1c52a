"""`a2a-sdk` 1.x against a tenant that demands a key."""

import pytest
from a2a.client import A2AClientError, AuthInterceptor, CredentialService
from a2a.types import GetExtendedAgentCardRequest, TaskState

from calls import send
from harness import KEY


class OneKey(CredentialService):
    async def get_credentials(self, security_scheme_name, context):
        return KEY


async def test_the_card_tells_the_client_how_to_present_its_key(connect, acme):
    client = await connect(acme, interceptors=[AuthInterceptor(OneKey())])
    assert (await send(client, "hi")).status.state == TaskState.TASK_STATE_COMPLETED
    card = await client.get_extended_agent_card(GetExtendedAgentCardRequest())
    assert card.description == "For callers with a key."


async def test_a_client_without_the_key_is_refused(connect, acme):
    with pytest.raises(A2AClientError, match=r"401|UNAUTHENTICATED"):
        await send(await connect(acme), "hi")
