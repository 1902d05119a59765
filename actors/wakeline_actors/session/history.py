"""The whole conversation of a session, whatever has since left the model's context."""

from wakeline_actors.model.messages import AssistantMessage, Results, ToolMessage, UserMessage
from wakeline_actors.session.loading import apply_stored
from wakeline_actors.session.state import SessionState
from wakeline_journal.protocol import Journal, read_all

Said = UserMessage | AssistantMessage | ToolMessage


async def read_history(journal: Journal, session: str) -> list[Said]:
    state, history = SessionState(), list[Said]()
    conversation = state.conversation
    async for page in read_all(journal, session):
        for entry in page:
            messages, known = conversation.messages, len(conversation.messages)
            apply_stored(state, entry.record, session)
            for message in messages[known:]:  # a rewrite makes a new list, and leaves this one
                history += message.results if isinstance(message, Results) else (message,)
    if state.run and state.run.step:
        history += state.run.step.reply, *[call.result for call in state.calls if call.result]
    return history
