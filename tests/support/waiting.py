import time

_LONGEST_REST = 0.5


def eventually(condition, seconds=120, about=str, every=0.05):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    asked = time.monotonic()
    until = asked + seconds
    while not (value := condition()):
        assert time.monotonic() < until, f"still not so after {seconds} s\n{about()}"
        # A costly check is made less often, or it would take a core from what it waits for.
        time.sleep(max(every, min(4 * (time.monotonic() - asked), _LONGEST_REST)))
        asked = time.monotonic()
    return value
