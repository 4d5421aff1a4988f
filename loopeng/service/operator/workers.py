"""`workers`, `cordon` and `uncordon`."""

from loopeng.domain import views
from loopeng.domain.audit import Action
from loopeng.domain.errors import NotFound
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.run import Actor
from loopeng.domain.text import nearest
from loopeng.service.context import Service
from loopeng.service.monitoring.fleet_status import workers_for
from loopeng.store import audit, kv


def every(service: Service, teams: Teams = ALL_TEAMS) -> list[views.Worker]:
    with service.db.transaction(read_only=True) as db:
        return [views.Worker(**vars(one), state=one.state) for one in workers_for(db, teams)]


def cordon(service: Service, name: str, actor: Actor) -> views.Worker:
    """The worker finishes its runs and claims no more, also after a restart."""
    _find(service, name)
    with service.db.transaction() as db:
        if kv.add(db, kv.CORDON + name, actor.name):
            audit.record(db, actor, Action.CORDON, name)
    return _find(service, name)


def uncordon(service: Service, name: str, actor: Actor) -> views.Worker | None:
    """Returns None for a worker that was cordoned and is not running now."""
    with service.db.transaction() as db:
        if was_cordoned := kv.remove(db, kv.CORDON + name):
            audit.record(db, actor, Action.UNCORDON, name)
    is_gone = was_cordoned and name not in {one.name for one in every(service)}
    return None if is_gone else _find(service, name)


def _find(service: Service, name: str) -> views.Worker:
    known = {one.name: one for one in every(service)}
    if name not in known:
        guess = f" (the nearest is {nearest(name, list(known))!r})" if known else ""
        raise NotFound(f"no worker is named {name!r}{guess}; `loopeng workers` lists them")
    return known[name]
