"""The Flavor document.

The docstrings and descriptions of the models here are published in the JSON Schema.
"""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from reconciler.model.objects import HOSTNAME_LABEL
from reconciler.specs.amounts import Prices
from reconciler.specs.documents.queue import PlatformDocument
from reconciler.specs.fields import LabelKey
from reconciler.specs.names import Labels, is_key, is_label_value
from reconciler.specs.problems import Invalid, Problem, quoted, refuse
from reconciler.specs.validation import Model

MAX_RULES = 16
"""The most labels, tolerations or levels that a Flavor may have. The first two go into every stamp and pod."""


class FlavorToleration(Model):
    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = Field(None, description="Default: all.")

    @model_validator(mode="after")
    def _would_be_accepted(self) -> Self:
        """The API server would refuse every pod that got a bad toleration, so its rules are applied here."""
        if not self.key and self.operator != "Exists":
            raise ValueError("has no key. Add the key of the taint")
        if self.key and not is_key(self.key):
            raise Invalid([Problem(("key",), f"key {quoted(self.key)} is not valid. Write it like nvidia.com/gpu")])
        if self.value and self.operator == "Exists":
            raise Invalid([Problem(("value",), "operator Exists takes no value. Remove one of them")])
        if self.value and not is_label_value(self.value):
            raise Invalid([Problem(("value",), 'value is not valid. Use up to 63 of A-Z, a-z, 0-9 and "-_."')])
        return self


def _with_values(labels: object) -> object:
    """Refuse a label with no value. Elsewhere that counts as left out, which here would take in other nodes."""
    if isinstance(labels, dict):
        blank = (str(key) for key, value in labels.items() if value is None)
        refuse(
            Problem((key,), f"the label {quoted(key)} has no value. Add the one that its nodes have") for key in blank
        )
    return labels


def _finest_first(levels: list[str]) -> list[str]:
    for index, level in enumerate(levels):
        if level in levels[:index]:
            raise Invalid([Problem((index,), f"the level {level} is listed twice. Remove one")])
        if level == HOSTNAME_LABEL and index > 0:
            raise Invalid([Problem((index,), f"topologyLevels go from the finest to the coarsest. Put {level} first")])
    return levels


class FlavorSpec(Model):
    node_selector: Annotated[Labels, BeforeValidator(_with_values)] = Field(
        max_length=MAX_RULES, description="The labels of its nodes. {} means every node."
    )
    tolerations: list[FlavorToleration] = Field(
        default_factory=list, max_length=MAX_RULES, description="Given to its pods, for the taints of its nodes."
    )
    topology_levels: Annotated[list[LabelKey], AfterValidator(_finest_first)] = Field(
        default_factory=list,
        max_length=MAX_RULES,
        description="Node labels, the finest first, like a rack and a block.",
    )
    prices: Prices = Field(default_factory=dict, description="For one unit of each resource, per hour.")


class FlavorDocument(PlatformDocument):
    """A type of node, for which queues can have quota of their own."""

    kind: Literal["Flavor"]
    spec: FlavorSpec
