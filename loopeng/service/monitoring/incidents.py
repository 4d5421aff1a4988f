"""Finds the fleet's incidents, and sends one notice when each begins and one when it ends."""

from dataclasses import replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain import incident_text, incidents
from loopeng.domain.fleet import Fleet
from loopeng.domain.incidents import LONG_QUEUE, Facts, Incident, Scope
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.service.context import Service
from loopeng.service.monitoring import notify
from loopeng.store import claims, kv, loops, outages, provider_faults, symptoms, workers
from loopeng.store import incidents as records
from loopeng.store.database import now
from loopeng.store.incidents import IncidentRecord

_BEAT_TIMEOUT = timedelta(seconds=30)


def facts_of(db: sa.Connection, fleet: Fleet, at: datetime) -> Facts:
    failing, beat = outages.every(db), kv.get(db, kv.BEAT)
    is_beating = beat is not None and at - beat.at < _BEAT_TIMEOUT
    return Facts(
        symptoms=symptoms.current(db, at, failing),
        outages=failing,
        provider_faults=provider_faults.in_fleet(db),
        workers=workers.alive(db),
        urls={name: repo.url for name, repo in fleet.repos.items()},
        long_queues=_long_queues(db, ALL_TEAMS, at),
        lacks_beat=not is_beating and loops.soonest_due(db) is not None,
    )


def for_teams(db: sa.Connection, facts: Facts, fleet: Fleet, teams: Teams, at: datetime) -> Facts:
    """Leaves out the repositories of other teams."""
    if teams.is_all:
        return facts
    urls = {name: repo.url for name, repo in fleet.repos.items() if repo.owner in teams}
    faults = facts.provider_faults.items()
    return replace(
        facts,
        symptoms=[one for one in facts.symptoms if urls.get(one.loop.repo) == one.loop.url],
        outages={repo: outage for repo, outage in facts.outages.items() if repo in urls},
        provider_faults={loop: fault for loop, fault in faults if loop.repo in urls},
        urls=urls,
        long_queues=_long_queues(db, teams, at) if facts.long_queues else (),
        tells_of_workers=False,
    )


def _long_queues(db: sa.Connection, teams: Teams, at: datetime) -> set[str]:
    return {one.pool for one in claims.startable(db, teams) if at - one.since > LONG_QUEUE}


def in_fleet(facts: Facts) -> list[Incident]:
    own = [symptom for symptom in facts.symptoms if symptom.is_in_fleet]
    return incidents.find(replace(facts, symptoms=own))


def announce(service: Service) -> None:
    """Any number of workers may call this at once."""
    with service.db.transaction(read_only=True) as db:
        at, fleet, known = now(db), service.fleet(db), records.every(db)
        found = _with_teams(db, fleet, at)
    for key, (incident, team) in found.items():
        record = known.get(key)
        if incident.is_covered or (record and record.is_announced):
            continue
        is_due = incident.is_due(record.since if record else at, at)
        if is_due or not record:
            with service.db.transaction() as db:
                records.add(db, _record_of(key, incident, team, at))
                if is_due and records.mark_announced(db, key):
                    notify.incident_began(service, db, incident, team)
    for key, record in known.items():
        if key not in found or (found[key][0].is_covered and not record.is_announced):
            with service.db.transaction() as db:
                if records.remove(db, key) and _is_still_in_fleet(db, fleet, record):
                    notify.incident_ended(service, db, record.recovery, record.team)


def _with_teams(
    db: sa.Connection, fleet: Fleet, at: datetime
) -> dict[str, tuple[Incident, str | None]]:
    """Returns each incident by its key, with the team to tell. None is the fleet's `notify`.

    A team with its own `notify` is told what it would be if it had the fleet to itself. A cause
    that is wider than a repository also goes to the fleet's.
    """
    facts, told = (
        facts_of(db, fleet, at),
        [name for name in fleet.teams if fleet.teams[name].notify],
    )
    found: dict[str, tuple[Incident, str | None]] = {
        one.key: (one, None) for one in in_fleet(facts)
    }
    for team in told if found else ():
        for one in in_fleet(for_teams(db, facts, fleet, Teams.of([team]), at)):
            found[one.key if one.signal else f"{one.key} for {team}"] = one, team
    return found


def _record_of(key: str, incident: Incident, team: str | None, at: datetime) -> IncidentRecord:
    about = incident.symptoms[0] if incident.signal else None
    return IncidentRecord(
        key=key,
        team=team,
        since=at,
        recovery=incident_text.titles_of(incident)[1],
        repo=about.loop.repo if about else None,
        loop_id=about.loop_id if about and incident.scope is Scope.LOOP else None,
    )


def _is_still_in_fleet(db: sa.Connection, fleet: Fleet, record: IncidentRecord) -> bool:
    if record.loop_id:
        return loops.get(db, record.loop_id).in_fleet
    return record.repo is None or record.repo in fleet.repos
