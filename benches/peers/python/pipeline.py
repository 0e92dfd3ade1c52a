"""The work of `pipeline TEXT`: three steps that cost next to nothing, each on the last's result."""


async def shout(text: str) -> str:
    return text.upper()


async def mirror(text: str) -> str:
    return text[::-1]


async def measure(text: str) -> str:
    return f"{text} {len(text)}"


STEPS = (shout, mirror, measure)
