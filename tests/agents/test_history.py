import json
import re
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from loopeng.agents.history import History
from loopeng.agents.reply import Reply, ToolCall
from loopeng.domain.budget import Bill

TEXTS = st.builds(str.__mul__, st.sampled_from(["word ", "é", " ", "a,"]), st.integers(0, 900))


def tokens(history):
    """A tokenizer with tokens of very different lengths."""
    text = json.dumps(history.messages, ensure_ascii=False)
    return len(re.findall(r"[a-z]+| +|.", text))


@given(st.lists(st.tuples(TEXTS, TEXTS, st.booleans(), st.integers(0, 3)), max_size=12))
def test_max_tokens_stays_an_upper_bound_after_any_shortening_or_bill(turns):
    history = History([])
    history.add({"role": "user", "content": "The task."})
    for number, (argument, output, is_billed, cuts) in enumerate(turns):
        call = ToolCall(str(number), "bash", json.dumps({"command": argument}))
        bill = Bill(Decimal(0), tokens(history)) if is_billed else None
        history.add_reply(Reply("", (call,), False, bill))
        history.add({"role": "tool", "tool_call_id": call.id, "content": output})
        for _ in range(cuts):
            history.shorten()
        assert tokens(history) <= history.max_tokens
    while history.shorten():
        assert tokens(history) <= history.max_tokens
    assert [message["role"] for message in history.messages] == ["user", "assistant", "tool"][
        : 1 + 2 * bool(turns)
    ]
