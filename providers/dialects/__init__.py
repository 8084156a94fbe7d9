"""The wire formats that prefixd plans."""

from providers.dialect import Dialect
from providers.dialects.chat.request import Chat
from providers.dialects.converse.request import Converse
from providers.dialects.gemini.request import Gemini
from providers.dialects.messages.request import Messages
from providers.dialects.responses.request import Responses

DIALECTS: tuple[Dialect, ...] = (Chat(), Responses(), Messages(), Converse(), Gemini())
BY_NAME = {dialect.name: dialect for dialect in DIALECTS}
