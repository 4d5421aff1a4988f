"""Parts of an alert's summary, as templates that both Prometheus and Grafana expand.

They use no variable such as `$labels`, which Grafana may take for one of the environment.
"""

from collections.abc import Mapping

from loopeng.domain.faults import Party, Trouble
from loopeng.domain.incident_text import CAUSES

VALUE = ".Value"  # of the alert's query. Grafana has another name for it

NUMBER = f'{{{{ printf "%.0f" {VALUE} }}}}'
RATIO = f'{{{{ printf "%.1f" {VALUE} }}}}'
DOLLARS = f'{{{{ printf "%.2f" {VALUE} }}}} dollars'
SHARE = f"{{{{ humanizePercentage {VALUE} }}}}"
SPAN = f"{{{{ humanizeDuration {VALUE} }}}}"
BYTES = f"{{{{ humanize1024 {VALUE} }}}}B"


def label(name: str) -> str:
    return f"{{{{ .Labels.{name} }}}}"


def if_label(name: str, text: str, otherwise: str = "") -> str:
    return _choice(f".Labels.{name}", text, otherwise)


def if_figure(text: str, otherwise: str = "") -> str:
    """A value of zero is no figure. Grafana also expands a summary when there is no value."""
    return _choice(VALUE, text, otherwise)


def if_figure_below(limit: float, text: str, otherwise: str) -> str:
    return if_figure(_choice(f"lt {VALUE} {limit:.1f}", text, otherwise), otherwise)


def _choice(condition: str, text: str, otherwise: str) -> str:
    rest = f"{{{{ else }}}}{otherwise}" if otherwise else ""
    return f"{{{{ if {condition} }}}}{text}{rest}{{{{ end }}}}"


def _in_words(name: str, meanings: Mapping[str, str], if_absent: str = "") -> str:
    """A label's meaning. A value that a later version has added is shown as it is."""
    cases = "{{ else ".join(f'if eq . "{value}" }}}}{words}' for value, words in meanings.items())
    known = f"{{{{ {cases}{{{{ else }}}}{{{{ . }}}}{{{{ end }}}}"
    rest = f"{{{{ else }}}}{if_absent}" if if_absent else ""
    return f"{{{{ with .Labels.{name} }}}}{known}{rest}{{{{ end }}}}"


_PARTIES: dict[str, str] = {
    Party.PROVIDER: "the model",
    Party.REPOSITORY: "the repository",
    Party.WORKER: "the worker",
}
_CAUSE = _in_words("cause", CAUSES)
TROUBLE = _in_words("cause", {trouble: trouble.meaning for trouble in Trouble}, "fails")
_FAULT = f"{_in_words('fault', _PARTIES)} {TROUBLE}"

# Endings of a sentence, which are empty if the cause is unknown.
BECAUSE_OF_CAUSE = if_label("cause", f": {_CAUSE}")
BECAUSE_OF_FAULT = if_label("fault", f": {_FAULT}")
BECAUSE_OF_EITHER = if_label("fault", f": {_FAULT}", BECAUSE_OF_CAUSE)
CHECK = if_label("check", f" (the check {label('check')})")
