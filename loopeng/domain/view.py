"""The base of every value that `--json` prints, the API returns and the pages show."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, PlainSerializer

from loopeng.domain.units import show_instant

Instant = Annotated[datetime, PlainSerializer(show_instant)]


class View(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, json_schema_serialization_defaults_required=True
    )
