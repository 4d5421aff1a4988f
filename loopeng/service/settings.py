"""Settings from environment variables. `run`, `up` and a cluster differ only in these."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import platformdirs
import sqlalchemy as sa

from loopeng.domain.errors import Invalid


@dataclass(frozen=True)
class Settings:
    home: Path
    database_url: str
    broker_url: str | None  # None means the embedded broker
    lease: timedelta
    sandbox: str
    cache_bytes: int
    token: str | None = field(repr=False)
    metrics_token: str | None = field(repr=False)
    url: str | None  # where people reach the pages

    @classmethod
    def read(cls, environ: Mapping[str, str] = os.environ) -> "Settings":
        def given(name: str) -> str | None:
            return environ.get(f"LOOPENG_{name}", "").strip() or None

        home = Path(given("HOME") or platformdirs.user_data_dir("loopeng")).expanduser().resolve()
        embedded = sa.URL.create("sqlite", database=str(home / "loopeng.db")).render_as_string()
        broker = given("BROKER_URL")
        if broker and not broker.startswith(("redis://", "rediss://")):
            raise Invalid("LOOPENG_BROKER_URL is wrong; write redis://HOST:PORT/0, or unset it")
        return cls(
            home=home,
            database_url=given("DATABASE_URL") or embedded,
            broker_url=broker,
            lease=timedelta(
                seconds=_number("LEASE_SECONDS", given("LEASE_SECONDS") or "30", 1, 3600)
            ),
            cache_bytes=int(_number("CACHE_GB", given("CACHE_GB") or "20", 0, 100_000) * 1e9),
            token=given("TOKEN"),
            metrics_token=given("METRICS_TOKEN"),
            url=(given("URL") or "").rstrip("/") or None,
            sandbox=(given("SANDBOX") or "auto").lower(),
        )


def _number(name: str, text: str, least: float, most: float) -> float:
    with contextlib.suppress(ValueError):
        if least <= float(text) <= most:
            return float(text)
    raise Invalid(f"LOOPENG_{name} is {text!r}; give a number from {least} to {most}")
