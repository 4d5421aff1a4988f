"""The four main figures. The pages, the digest and `/metrics` all count them in this way.

A run counts when it ends. A dry run never counts.
"""

from pydantic import Field, computed_field

from loopeng.domain.run import CORRECTIONS, Intervention
from loopeng.domain.view import View


class Figures(View):
    runs: int = Field(description="Successes and failures.")
    successes: int
    cost_usd: float = Field(description="Of all runs, whatever their outcome.")
    costed_runs: int = Field(description="Runs that succeeded, failed or spent money.")
    gate_failures: int = Field(description="One for each check that failed an attempt.")
    interventions: dict[str, int] = Field(description="By kind.")

    @computed_field  # type: ignore[prop-decorator]  # mypy allows no decorator on a property
    @property
    def cost_per_run_usd(self) -> float | None:
        return self.cost_usd / self.costed_runs if self.costed_runs else None

    @property
    def success_rate(self) -> str:
        """A rounded percentage, which is 0% or 100% only if that is exact."""
        if not self.runs:
            return "-"
        rounded = (200 * self.successes + self.runs) // (2 * self.runs)
        return f"{min(max(rounded, self.successes > 0), 100 - (self.successes < self.runs)):d}%"

    @property
    def approvals(self) -> int:
        return self.interventions.get(Intervention.APPROVE, 0)

    @property
    def corrections(self) -> int:
        return sum(self.interventions.get(kind, 0) for kind in CORRECTIONS)

    @property
    def other_interventions(self) -> int:
        return sum(self.interventions.values()) - self.approvals - self.corrections
