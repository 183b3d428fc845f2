"""The path that every fit takes, from Python and from the command line.

table ──describe──▶ Sample ──prepare──▶ Summary ──Model.fit──▶ Network
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jointggm import options
from jointggm.arrays import Floats
from jointggm.data.describing import DesignOptions, describe, with_whole_rows
from jointggm.data.design import Design, Factors, Sample
from jointggm.data.matrices import summarise_covariances
from jointggm.data.preparation import Preparation, prepare
from jointggm.data.summary import Summary
from jointggm.errors import InputError
from jointggm.models.base import Model
from jointggm.models.linear_program import LinearProgramModel
from jointggm.models.penalised import PenalisedModel
from jointggm.results.network import Network
from jointggm.runtime.runner import Runner
from jointggm.runtime.threads import Progress, Team
from jointggm.selection.bootstrap import with_stability
from jointggm.selection.resampling import Rows
from jointggm.selection.tuning import Tuning, tune


class Fit(NamedTuple):
    """What a fit leaves behind."""

    model: Model  # With all that was chosen from the data filled in.
    network: Network
    path: list[Network | None]  # The network at each point of the search.
    labels: np.ndarray  # Of the groups, as the user gave them.
    means: Floats | None  # (K, p) None unless new rows need only be centred on them and scaled.
    fingerprint: Floats  # Of the data.
    factors: Factors | None  # With a score for each of the user's rows.


@dataclass(frozen=True, eq=False)
class Analysis:
    """All that the user asked for, checked."""

    model: Model
    design: DesignOptions
    preparation: Preparation
    tuning: Tuning

    @classmethod
    def of(cls, model_type: type[Model], parameters: Mapping[str, Any], seed: int) -> Self:
        """Each part takes the public parameters that are named after its fields."""
        parameters = {**parameters, "random_state": seed}
        model = options.gather(model_type, parameters)
        return cls(
            model,
            options.gather(DesignOptions, {**parameters, "is_exact": _is_exact(model, parameters)}),
            Preparation.of(parameters),
            options.gather(Tuning, parameters),
        )

    def describe(
        self, X: Any, y: Any = None, subjects: Any = None, covariates: Any = None, depth: Any = None
    ) -> Sample:
        sample = describe(X, y, subjects, covariates, depth, self.design)
        return with_whole_rows(sample) if self.model.needs_whole_rows else sample

    def summarise(self, sample: Sample, team: Team) -> Summary:
        return self.model.usable(prepare(sample, self.preparation, team))

    def fit(self, sample: Sample, runner: Runner, last: Network | None = None) -> Fit:
        """`last` is an earlier result to start from, if it suits."""
        with runner.working("Fitting") as (team, progress):
            summary = self.summarise(sample, team)
            return self._fit(Rows(sample, self.summarise), summary, last, runner, team, progress)

    def fit_covariances(self, covariances: Any, n_samples: Any, runner: Runner, last: Network | None = None) -> Fit:
        if self.preparation.correlation != "pearson":
            raise InputError("`correlation` says how to treat rows, and does not apply to ready-made matrices.")
        if self.design.hidden != 0:
            raise InputError(
                "`hidden` needs the rows themselves. For ready-made matrices, use the latent graphical lasso."
            )
        if self.design.data_type not in ("auto", "continuous"):
            raise InputError("`data_type` says how to treat rows, and does not apply to ready-made matrices.")
        with runner.working("Fitting") as (team, progress):
            summary = summarise_covariances(covariances, n_samples, self.design.order, self.preparation.scale)
            return self._fit(None, self.model.usable(summary), last, runner, team, progress)

    def fit_path(self, X: Any, y: Any, lambdas: Iterable[float], runner: Runner) -> list[Network]:
        """A linear program's network at each value of λ1."""
        assert isinstance(self.model, LinearProgramModel)
        values = np.array([options.number("lambda1", value) for value in lambdas])
        if not len(values):
            raise InputError("A path needs at least one value of `lambda1`.")
        sample = describe(X, y, given=replace(self.design, is_exact=True))
        descending = np.argsort(-values, kind="stable")
        with runner.working("Fitting") as (team, progress):
            networks = self.model.fit_path(self.summarise(sample, team), values[descending], team, progress)
        return [networks[n] for n in np.argsort(descending)]

    def bootstrap(self, fit: Fit, sample: Sample, n_resamples: int, level: float, runner: Runner) -> Network:
        n_resamples = options.count("n_resamples", n_resamples, least=2)
        level = options.share("level", level)
        network = replace(fit.network, mean_precision=None)  # It may travel to a cluster.
        with runner.working("Resampling") as (team, progress):
            summary = self.summarise(sample, team)
            if not _was_fitted_to(fit, summary):
                raise InputError("The bootstrap needs the data, subjects, covariates and settings of the last fit.")
            return with_stability(
                fit.model,
                Rows(sample, self.summarise),
                summary,
                network,
                n_resamples=n_resamples,
                level=level,
                seed=runner.seed,
                checkpoints=runner.checkpoints("bootstrap", self, sample.contents, network.weights, n_resamples),
                team=team,
                progress=progress,
            )

    def _fit(
        self, rows: Rows | None, summary: Summary, last: Network | None, runner: Runner, team: Team, progress: Progress
    ) -> Fit:
        model = self.model.settled(summary)
        if isinstance(model, PenalisedModel) and None in model.penalties.values():
            data = (summary.source, summary.n_samples, summary.variables) if rows is None else rows.sample.contents
            checkpoints = runner.checkpoints("search", self, data)
            model, network, path = tune(model, self.tuning, rows, summary, checkpoints, team, progress)
        elif self.tuning.n_edges is not None:
            raise InputError("`n_edges` chooses the penalties, so leave `lambda1` out.")
        else:
            network = model.fit(summary, team, progress, last if _is_fit_start(last, summary) else None)
            path = [network]
        if isinstance(model, PenalisedModel) and self.tuning.refit:
            network = _refitted(model, summary, network, team)
        means = summary.means if summary.is_affine else None
        return Fit(
            model, network, path, summary.groups.labels, means, summary.fingerprint(), factors_of(summary.design)
        )


def factors_of(design: Design | None) -> Factors | None:
    if design is None or design.factors is None:
        return None
    return design.factors._replace(scores=design.given_rows(design.factors.scores))


def _is_exact(model: Model, parameters: Mapping[str, Any]) -> bool:
    """Given penalties, a named correlation and no scaling each ask for one program on the values as they are."""
    has_penalty = isinstance(model, PenalisedModel) and any(value is not None for value in model.penalties.values())
    return has_penalty or parameters.get("correlation", "auto") != "auto" or parameters.get("scale", "group") is None


def _refitted(model: PenalisedModel, summary: Summary, network: Network, team: Team) -> Network:
    """The refit has its own certificate, and keeps the record of how its edges were chosen."""
    refitted = model.refit(summary, network, team)
    record = refitted.record
    assert record.settings is not None
    assert record.certificate is not None
    record = replace(
        record,
        notes=network.record.notes,
        search=network.record.search,
        settings=replace(record.settings, refit=True),
        certificate=replace(record.certificate, converged=refitted.converged and network.converged),
    )
    return replace(refitted.with_differences_of(network), record=record)


def _was_fitted_to(fit: Fit, summary: Summary) -> bool:
    fingerprint = summary.fingerprint()
    recorded = fit.network.record.data
    assert recorded is not None
    return (
        summary.variables == fit.network.variables
        and summary.record.n_samples == recorded.n_samples
        and np.allclose(fingerprint, fit.fingerprint, rtol=1e-6, atol=1e-6 * np.abs(fingerprint[:, :-1]).mean())
    )


def _is_fit_start(last: Network | None, summary: Summary) -> bool:
    """Whether an earlier result is of the same variables and groups, in about the same units."""
    if last is None or last.variables != summary.variables or len(last.groups) != summary.n_groups:
        return False
    is_in_like_units = np.abs(np.log(summary.scales / last.node_values["scale"])).max() <= 1.0
    return bool(is_in_like_units and (last.node_values["precision"] * summary.variances).min() >= 0.1)
