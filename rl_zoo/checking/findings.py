"""What a check of an env has found."""

import textwrap
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    # With an error, training fails or its result is wrong. With a warning, it may learn badly.
    level: Literal["error", "warning"]
    topic: str
    problem: str
    advice: str


@dataclass
class Checkup:
    """The facts and the findings about one env. Printed, it is the output of `rl-zoo check`."""

    facts: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether none of the findings is an error."""
        return all(finding.level != "error" for finding in self.findings)

    def __repr__(self) -> str:
        lines = [f"{name + ':':<14}{fact}" for name, fact in self.facts.items()] + [""]
        for level, topic, problem, advice in sorted(self.findings, key=lambda finding: finding.level):
            lines += [f"{level} ({topic}): {problem}", textwrap.indent(advice, "    ")]
        return "\n".join(lines + ["No mistakes were found."] * (not self.findings))
