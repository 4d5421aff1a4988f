"""Whether an issue is still one to work on. Its run may have waited for days."""

from loopeng.domain.item import Item
from loopeng.domain.run import Cause, Halt
from loopeng.service.runs.jobs import RunSpec
from loopeng.service.runs.lease import Lease
from loopeng.store import suppressed_items


def vet(lease: Lease, item: Item, number: int, order: RunSpec) -> None:
    forge, items = order.source.forge, order.loop.items
    if not forge.is_open(number):
        raise Halt(Cause.ISSUE_CLOSED, f"issue {number} has been closed")
    if not (item.is_listed and items and items.issues):
        return  # an event's author was asked about, and its text is that of the moment
    # Through a template, anyone can label an issue of their own. And anyone can edit one later.
    labeling = forge.labeling(number, items.issues.label)
    if not labeling or not forge.may_write(labeling.by):
        raise Halt(Cause.ISSUE_UNTRUSTED, f"whoever labelled issue {number} has no write access")
    vouched = lease.write(
        lambda db: suppressed_items.vouch(db, lease.claim.loop_id, item, labeling.id)
    )
    if vouched != item.version and not forge.may_write(item.author):
        remedy = "label it again to vouch for the new text"
        raise Halt(
            Cause.ISSUE_UNTRUSTED, f"issue {number} was edited after it was labelled; {remedy}"
        )
