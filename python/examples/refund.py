"""A refund that waits for approval. Run it with `uvicorn refund:app --port 9000`."""

import os

import taskhold


def price_of(order: str) -> int:
    return 10 * len(order)  # Query your database here. A plain function runs in a thread.


@taskhold.agent(secret=os.environ["WORKER_SECRET"])
async def app(task: taskhold.Task) -> None:
    order = task.message.text
    euros = await task.step("look up", price_of, order)

    answer = await task.ask("approve", f"Refund {euros} euros for {order}?", timeout=24 * 3600)
    if answer is None or answer.text != "yes":
        raise taskhold.Reject("The refund was not approved.")

    async def pay() -> str:
        return f"payment {task.idempotency_key}"  # Give the key to your payment service.

    receipt = await task.step(taskhold.Step("pay", retries=3), pay)
    await task.emit("receipt", f"Refunded {euros} euros with {receipt}")
