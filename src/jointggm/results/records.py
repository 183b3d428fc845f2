"""What a result says about how it was made, as typed records, and their flat JSON form."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from typing import Any, NoReturn, Self


@dataclass(frozen=True)
class Decision:
    """Something that the user left open, and the data settled."""

    option: str  # The parameter that overrides it.
    value: Any
    evidence: str

    def __str__(self) -> str:
        return f"{self.evidence} `{self.option}` overrides this."


@dataclass(frozen=True)
class DataRecord:
    n_samples: Mapping[str, float]  # By group.
    n_effective: Mapping[str, float]
    correlation: str
    series: bool  # Whether each subject was centred and scaled on its own.
    adjusted: bool  # For covariates.
    level: str | None = None  # With subjects: "within", "between" or "total".
    data_type: str | Mapping[str, str] = "continuous"
    hidden: int = 0  # The number of hidden factors that were adjusted for.
    decisions: tuple[Decision, ...] = ()
    design_cautions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    estimator: str
    scale: str | None
    lambda1: float | None = None
    lambda2: float | None = None
    refit: bool = False

    def penalties(self) -> dict[str, float]:
        named = {"lambda1": self.lambda1, "lambda2": self.lambda2}
        return {name: value for name, value in named.items() if value is not None}


@dataclass(frozen=True)
class Certificate:
    """How near the weights are to the optimum of the problem that gave them. A method leaves out what it lacks."""

    converged: bool
    n_iter: int
    dual_gap: float | None = None
    error_bound: float | None = None
    primal_infeasibility: float | None = None
    dual_infeasibility: float | None = None
    positive_definite: bool | None = None
    indefinite_groups: tuple[Any, ...] | None = None


@dataclass(frozen=True)
class Contrast:
    """Marks a network whose one layer is a difference: case minus reference."""

    case: Any
    reference: Any
    denominator: Any = None  # Of a density ratio, if that is not the reference.
    effective_sample_size: float | None = None  # Of the denominator's rows, under the importance weights.


@dataclass(frozen=True, kw_only=True)
class PathPoint:
    lambda1: float | None = None
    lambda2: float | None = None
    branch: int
    n_edges: int | None
    criterion: float | None
    converged: bool
    chosen: bool
    note: str


@dataclass(frozen=True)
class SearchRecord:
    selection: str
    path: tuple[PathPoint, ...]
    gamma: float | None = None
    target: str | None = None  # What the default rule maximised.


@dataclass(frozen=True, kw_only=True)
class PosteriorRecord:
    """How the edges were drawn from their probabilities, and how far the sampler can be trusted."""

    min_probability: float | None = None
    fdr: float | None = None
    expected_false_edges: float  # Among those selected. A pair counts once for each group that has it.
    agreement: float  # The share of the likely edges of half the chains that the other half selects.
    n_chains: int
    is_robust: bool  # Whether it took normal scores and allowed for heavy tails.
    prior: Mapping[str, Any]  # What was learned about the network as a whole.


@dataclass(frozen=True)
class Bootstrap:
    n_resamples: int
    n_failed: int
    level: float
    units: str


@dataclass(frozen=True)
class PermutationTest:
    alpha: float
    n_permutations: int
    units: str
    paired: bool
    p_value: float
    n_pairs: int
    n_differences: int
    baseline: int | None = None  # The position of the reference group.


@dataclass(frozen=True)
class Record:
    """All records of one result. Those that do not apply to it are None."""

    weight: str = "partial correlation"  # What the weights measure.
    notes: tuple[str, ...] = ()
    data: DataRecord | None = None
    settings: Settings | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)  # The method's own, by their public names.
    certificate: Certificate | None = None
    contrast: Contrast | None = None
    search: SearchRecord | None = None
    posterior: PosteriorRecord | None = None
    bootstrap: Bootstrap | None = None
    test: PermutationTest | None = None

    @property
    def all_notes(self) -> list[str]:
        """What was decided for the user, and then the notes."""
        decisions = {decision.evidence: str(decision) for decision in self.data.decisions} if self.data else {}
        return [*decisions.values(), *(note for note in self.notes if note not in decisions)]

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def to_info(self) -> dict[str, Any]:
        """One flat JSON object."""
        info = {"weight": self.weight, "notes": to_json(self.notes)}
        for name in _FLATTENED:
            info |= to_json(getattr(self, name)) or {}
        info |= to_json(self.parameters)
        info |= {name: to_json(getattr(self, name)) for name in _NESTED if getattr(self, name) is not None}
        return _ReadOnly(info)

    @classmethod
    def from_info(cls, info: Mapping[str, Any]) -> Self:
        """The inverse of `to_info`. The keys that no record claims are the method's parameters."""
        rest = dict(info)
        parts = {name: _take(kind, rest) for name, kind in _FLATTENED.items()}
        parts |= {name: kind(**rest.pop(name)) for name, kind in _NESTED.items() if name in rest}
        weight = rest.pop("weight", cls.weight)
        notes = tuple(rest.pop("notes", ()))
        return cls(weight, notes, parameters=rest, **parts)


_FLATTENED: dict[str, Any] = {
    "data": DataRecord,
    "settings": Settings,
    "certificate": Certificate,
    "contrast": Contrast,
    "search": SearchRecord,
    "test": PermutationTest,
}
_NESTED: dict[str, Any] = {"posterior": PosteriorRecord, "bootstrap": Bootstrap}
_LISTS_OF_RECORDS = {"decisions": Decision, "path": PathPoint}


def to_json(value: Any) -> Any:
    """Records become objects, without the fields that are at their defaults."""
    if is_dataclass(value):
        members = [(member, getattr(value, member.name)) for member in fields(value)]
        return {member.name: to_json(own) for member, own in members if own != member.default}
    if isinstance(value, Mapping):
        return {key: to_json(own) for key, own in value.items()}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    return value


def _take(kind: Any, info: dict[str, Any]) -> Any:
    """Move a record's keys out of `info`. None if one that it needs is absent."""
    if any(member.name not in info for member in fields(kind) if member.default is MISSING):
        return None
    values = {member.name: info.pop(member.name) for member in fields(kind) if member.name in info}
    for name, value in values.items():
        if name in _LISTS_OF_RECORDS:
            values[name] = tuple(_LISTS_OF_RECORDS[name](**item) for item in value)
        elif isinstance(value, list):
            values[name] = tuple(value)
    return kind(**values)


class _ReadOnly(dict[str, Any]):
    """A dict, so that `json.dumps` takes it, which `types.MappingProxyType` is not."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("`info` is a read-only view. Copy it with dict().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
