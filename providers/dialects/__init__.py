"""The wire formats that prefixd plans."""

from providers.dialect import Dialect
from providers.dialects.chat.request import Chat
from providers.dialects.messages.request import Messages
from providers.dialects.responses.request import Responses

DIALECTS: tuple[Dialect, ...] = (Chat(), Responses(), Messages())
BY_NAME = {dialect.name: dialect for dialect in DIALECTS}
