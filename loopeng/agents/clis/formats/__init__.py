"""The formats in which a CLI may speak to its model. None is translated into another."""

from loopeng.agents.clis.formats.base import ApiFormat
from loopeng.agents.clis.formats.chat import Chat
from loopeng.agents.clis.formats.messages import Messages
from loopeng.agents.clis.formats.responses import Responses

FORMATS: dict[str, type[ApiFormat]] = {"messages": Messages, "responses": Responses, "chat": Chat}
