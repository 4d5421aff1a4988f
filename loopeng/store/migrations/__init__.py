"""Brings a database up to the schema of this version."""

from pathlib import Path

import sqlalchemy as sa

from loopeng.domain.errors import ActionRequired

LATEST = "0007"  # stated here, so that a command need not import Alembic to check the schema
_LOCK = 0x6C6F6F70


def revision(db: sa.Connection) -> str | None:
    """Returns the schema's version, or None for a database that loopeng has never used."""
    if not sa.inspect(db).has_table("alembic_version"):
        return None
    found: str | None = db.execute(sa.text("SELECT version_num FROM alembic_version")).scalar()
    if found and not (found.isdigit() and found <= LATEST):
        raise ActionRequired(f"the schema ({found}) is not this version's; upgrade loopeng")
    return found


def upgrade(db: sa.Connection) -> None:
    if db.dialect.name == "postgresql":
        db.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))  # two may start at once
    revision(db)
    # Imported after the SET above: on a busy machine this can exceed the idle timeout.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
