"""The model APIs that an agent CLI may use. The proxy never translates between them."""

from loopeng.agents.clis.formats.base import ApiFormat
from loopeng.agents.clis.formats.chat import Chat
from loopeng.agents.clis.formats.messages import Messages
from loopeng.agents.clis.formats.responses import Responses

FORMATS: dict[str, type[ApiFormat]] = {"messages": Messages, "responses": Responses, "chat": Chat}
