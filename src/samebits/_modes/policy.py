"""What a block does with an operator that has no reproducible version."""

import dataclasses
import json
from collections.abc import Iterable


def plain_name(name: str) -> str:
    """One spelling for "aten::lgamma", "aten.lgamma" and "lgamma"."""
    return name.replace("::", ".").removeprefix("aten.")


@dataclasses.dataclass(frozen=True)
class Policy:
    strict: bool = True
    allow: frozenset[str] = frozenset()  # plain names

    @classmethod
    def of(cls, strict: bool, allow: Iterable[str] = ()) -> "Policy":
        """From the arguments of `reproducible`."""
        if callable(strict):
            raise TypeError("reproducible is called to make a decorator. Write @sb.reproducible().")
        names = [allow] if isinstance(allow, str) or not isinstance(allow, Iterable) else [*allow]
        for name in names:
            if not isinstance(name, str):
                raise TypeError(
                    f"allow takes the names of operators, and got {name!r}. Give each as the "
                    'refusal prints it, for example allow=["aten.lgamma"].'
                )
        return cls(bool(strict), frozenset(map(plain_name, names)))

    @classmethod
    def from_json(cls, text: str) -> "Policy":
        return cls.of(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps({"strict": self.strict, "allow": sorted(self.allow)})

    def allows(self, *names: str) -> bool:
        return not self.allow.isdisjoint(map(plain_name, names))


def strictest(policies: Iterable[Policy]) -> Policy:
    """The policy that refuses whatever one of these does."""
    policies = list(policies)
    deciding = [policy for policy in policies if policy.strict] or policies
    return Policy(deciding[0].strict, frozenset.intersection(*(p.allow for p in deciding)))
