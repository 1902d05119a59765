"""What is said in a turn, the same for every runtime.

A turn is a prompt, two tool calls one after the other, and an answer: three model calls in all.
"""

import hashlib

MODEL = "gpt-4o"
ANTHROPIC_MODEL = "claude-sonnet-4-5"
INSTRUCTIONS = "You are a helpful assistant."

TOOL_CALLS_PER_TURN = 2
CALLS_PER_TURN = TOOL_CALLS_PER_TURN + 1
MESSAGES_PER_TURN = 2 * CALLS_PER_TURN

PROMPT_START = "Question "
KEY_CHARS = 22
RESULT_CHARS = 2_000
RESULT_END = "END OF RESULT"
"""How the mock tells a whole result from an error or an excerpt."""
ANSWER_CHARS = 400
ANSWER_CHUNKS = 40
STAMP_CHARS = 16
WARM_UP = "Warm up, please."
"""The prompt of a turn that the paced mock answers at once and does not count."""

_LETTERS = 4 * b"           eeeeeeetttttaaaaooooiiiinnnnssshhhrrrddllcumwfgypbvkx"
"""A character for each byte, about as often as English has it."""


def words(seed: str, length: int) -> str:
    """Text that no other seed gives, so that storing it once or compressing it hides nothing."""
    noise = hashlib.shake_128(seed.encode()).digest(length - 2)
    return f"A{noise.translate(_LETTERS).decode()}."


def stamp(now: float) -> str:
    """A piece of text that holds a reading of `time.monotonic`, a clock that processes share."""
    return f"{now:0{STAMP_CHARS - 1}.6f} "


def prompt(turn: int) -> str:
    return f"{PROMPT_START}{turn:05d}: please look up two things and summarise them."


def arguments(key: str) -> str:
    return f'{{"key":"{key}"}}'


def result(key: str) -> str:
    return words(key, RESULT_CHARS - len(RESULT_END)) + RESULT_END


def payload_bytes(turns: int) -> int:
    """The size of what a session has to keep: prompts, arguments, results and answers."""
    tool_call = len(arguments("")) + KEY_CHARS + RESULT_CHARS
    return turns * (len(prompt(0)) + TOOL_CALLS_PER_TURN * tool_call + ANSWER_CHARS)
