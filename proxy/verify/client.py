"""Ask the user's own provider. Only the answer is read: no tool that it names is run."""

from planners.calibration import reconcile_usage
from proxy.errors import CallFailed
from proxy.upstream.dispatch import Dispatcher
from proxy.upstream.standalone import find_key, own_client
from proxy.verify.actions import Action, action_in
from proxy.verify.answers import Cost, SavedAnswer
from proxy.verify.trials import Ask, cost_of

# The request itself is at fault, so asking again would not help.
_REFUSALS = ("invalid", "overflow", "too_large", "stale_reasoning", "late_system", "role_order")
_NOT_FOUND = 404  # the address or the model is wrong, whatever the prompt


class ProviderClient:
    """Sends each request to the upstream that would serve it, with that upstream's key."""

    def __init__(self, dispatcher: Dispatcher, timeout: float) -> None:
        self._dispatcher, self._timeout = dispatcher, timeout

    async def send(self, ask: Ask) -> SavedAnswer:
        """Raises `CallFailed` for a failure that says nothing about the prompt."""
        upstream, dialect = ask.sample.upstream, ask.prompt.dialect
        client = own_client(
            self._dispatcher, upstream, dialect.name, ask.sample.call.model, find_key(upstream)
        )
        try:
            body = await client.post(dialect.path, dialect.write(ask.prompt), ask.headers, self._timeout)
        except CallFailed as error:
            if (
                not (failure := error.failure)
                or failure.kind not in _REFUSALS
                or failure.status == _NOT_FOUND
            ):
                raise
            return SavedAnswer(
                key=ask.key, action=Action(refusal=failure.message or failure.kind), cost=Cost()
            )
        reply = dialect.replies.read(body)
        if not reply.complete:
            raise CallFailed(f"{upstream.name} gave no whole answer in the `{dialect.name}` dialect")
        usage = reconcile_usage(reply, ask.prompt.tokens)
        action = action_in(dialect.reply_parts(body))
        return SavedAnswer(key=ask.key, action=action, cost=cost_of(ask.sample.profile, usage))
