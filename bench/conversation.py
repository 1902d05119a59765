"""What is said in a turn, the same for every runtime.

A turn is a prompt, two tool calls one after the other, and an answer: three model calls in all.
"""

import hashlib

MODEL = "gpt-4o"
INSTRUCTIONS = "You are a helpful assistant."

TOOL_CALLS_PER_TURN = 2
CALLS_PER_TURN = TOOL_CALLS_PER_TURN + 1
MESSAGES_PER_TURN = 2 * CALLS_PER_TURN

KEY_CHARS = 22
RESULT_CHARS = 2_000
RESULT_END = "END OF RESULT"
"""How the mock tells a whole result from an error or an excerpt."""
ANSWER_CHARS = 400
ANSWER_CHUNKS = 40

_LETTERS = 4 * b"           eeeeeeetttttaaaaooooiiiinnnnssshhhrrrddllcumwfgypbvkx"
"""A character for each byte, about as often as English has it."""


def words(seed: str, length: int) -> str:
    """Text that no other seed gives, so that storing it once or compressing it hides nothing."""
    noise = hashlib.shake_128(seed.encode()).digest(length - 2)
    return f"A{noise.translate(_LETTERS).decode()}."


def prompt(turn: int) -> str:
    return f"Question {turn:05d}: please look up two things and summarise them."


def arguments(key: str) -> str:
    return f'{{"key":"{key}"}}'


def result(key: str) -> str:
    return words(key, RESULT_CHARS - len(RESULT_END)) + RESULT_END


def payload_bytes(turns: int) -> int:
    """The size of what a session has to keep: prompts, arguments, results and answers."""
    tool_call = len(arguments("")) + KEY_CHARS + RESULT_CHARS
    return turns * (len(prompt(0)) + TOOL_CALLS_PER_TURN * tool_call + ANSWER_CHARS)
