"""Parses a schedule, and computes when it is due."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from loopeng.domain.units import parse_duration

_EPOCH = datetime.fromtimestamp(0, UTC)
_SECOND = timedelta(seconds=1)
_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORMS = 'write five cron fields as in "0 3 * * *", or @daily, or "every 15m"'


@dataclass(frozen=True)
class Schedule:
    rule: str | timedelta
    zone: ZoneInfo

    @classmethod
    @lru_cache(maxsize=1024)
    def parse(cls, text: str, timezone: str = "UTC") -> "Schedule":
        """Raises ValueError unless the schedule will fire."""
        written = " ".join(text.lower().split())
        if written.startswith("every "):
            period = parse_duration(written.removeprefix("every "))
            if period % _SECOND:
                raise ValueError(f"{text!r} is finer than a second; use whole seconds")
            return cls(period, ZoneInfo(timezone))
        cron = _ALIASES.get(written, written)
        if len(cron.split()) != 5:  # cronsim would read a sixth field as seconds
            raise ValueError(f"{text!r} is not a schedule; {_FORMS}")
        try:
            next(CronSim(cron, _EPOCH))
        except (CronSimError, StopIteration) as error:
            why = str(error).lower() or "no such date"
            raise ValueError(f"{text!r} would never fire ({why}); {_FORMS}") from None
        return cls(cron, ZoneInfo(timezone))

    def next_after(self, instant: datetime) -> datetime:
        if isinstance(self.rule, timedelta):
            return _EPOCH + ((instant - _EPOCH) // self.rule + 1) * self.rule
        # In the repeated hour at the end of summer time, cronsim can return a past time.
        times = (at.astimezone(UTC) for at in CronSim(self.rule, instant.astimezone(self.zone)))
        return next(at for at in times if at > instant)

    def upcoming(self, instant: datetime, number: int) -> list[datetime]:
        return [instant := self.next_after(instant) for _ in range(number)]

    def latest(self, due: datetime, now: datetime) -> datetime:
        """The last scheduled time from `due` to `now`. One run then covers all the missed times."""
        # Search back in growing steps, so that a year of downtime is not read minute by minute.
        span = _SECOND
        while now - span > due and self.next_after(now - span) > now:
            span *= 4
        time = due if now - span <= due else self.next_after(now - span)
        while (following := self.next_after(time)) <= now:
            time = following
        return time
