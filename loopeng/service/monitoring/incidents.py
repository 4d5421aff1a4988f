"""Finds the fleet's incidents, and sends one notice when each begins and one when it ends."""

from dataclasses import replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain import incident_text, incidents
from loopeng.domain.fleet import Fleet
from loopeng.domain.incidents import Facts, Incident, Scope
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
        long_queues={
            one.pool for one in claims.startable(db) if at - one.since > incidents.LONG_QUEUE
        },
        lacks_beat=not is_beating and loops.soonest_due(db) is not None,
    )


def in_fleet(facts: Facts) -> list[Incident]:
    own = [symptom for symptom in facts.symptoms if symptom.is_in_fleet]
    return incidents.find(replace(facts, symptoms=own))


def announce(service: Service) -> None:
    """Any number of workers may call this at once."""
    with service.db.transaction(read_only=True) as db:
        at, fleet, known = now(db), service.fleet(db), records.every(db)
        found = {one.key: one for one in in_fleet(facts_of(db, fleet, at))}
    for key, incident in found.items():
        record = known.get(key)
        if incident.is_covered or (record and record.is_announced):
            continue
        is_due = incident.is_due(record.since if record else at, at)
        if is_due or not record:
            with service.db.transaction() as db:
                records.add(db, _record_of(incident, at))
                if is_due and records.mark_announced(db, key):
                    notify.incident_began(service, db, incident)
    for key, record in known.items():
        if key not in found or (found[key].is_covered and not record.is_announced):
            with service.db.transaction() as db:
                if records.remove(db, key) and _is_still_in_fleet(db, fleet, record):
                    notify.incident_ended(service, db, record.recovery)


def _record_of(incident: Incident, at: datetime) -> IncidentRecord:
    about = incident.symptoms[0] if incident.signal else None
    return IncidentRecord(
        key=incident.key,
        since=at,
        recovery=incident_text.titles_of(incident)[1],
        repo=about.loop.repo if about else None,
        loop_id=about.loop_id if about and incident.scope is Scope.LOOP else None,
    )


def _is_still_in_fleet(db: sa.Connection, fleet: Fleet, record: IncidentRecord) -> bool:
    if record.loop_id:
        return loops.get(db, record.loop_id).in_fleet
    return record.repo is None or record.repo in fleet.repos
