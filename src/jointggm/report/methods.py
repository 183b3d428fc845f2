"""A paragraph for a paper's methods section, and the works that it cites."""

from jointggm import __version__, citations
from jointggm.registry import ESTIMATORS
from jointggm.results.network import Network
from jointggm.results.records import DataRecord, PosteriorRecord, Record, SearchRecord, Settings

_RULES = {
    "aic": "by the AIC of the refitted edges",
    "bic": "by the BIC of the refitted edges",
    "ebic": "by the extended BIC (γ = {gamma:g}) of the refitted edges",
    "cv": "by cross-validation of the refitted edges",
    "stars": "by stability selection (StARS)",
    "n_edges": "to give a set number of edges",
}
_DEFAULT_RULES = {
    "expected F1": "to maximise the F1 score expected under a spike-and-slab posterior with a learned prior",
    "false discoveries": "by the score statistic of the edges, less a Benjamini–Hochberg penalty",
    None: "to maximise the likelihood gain of the refitted edges over that expected of noise",  # Saved by 0.1.
}
_SCALES = {
    "group": "standardised within each group",
    "pooled": "scaled by their pooled standard deviations",
    None: "left in their units",
}
_MEASUREMENTS = {
    "counts": "Counts were replaced by their expected log expression under a negative binomial model, given depth.",
    "compositions": "Compositions were replaced by log abundances, with each sample's unknown total imputed.",
}
_UNITS = {"rows": "samples", "subjects": "subjects", "blocks": "blocks of consecutive samples"}


class _References(list[str]):
    def cite(self, work: str) -> str:
        """Its number in brackets, after a space. Nothing if there is no work."""
        if not work:
            return ""
        self.append(work)
        return f" [{len(self)}]"


def methods(network: Network | None, tests: Network | None, version: str = __version__) -> tuple[str, list[str]]:
    references = _References()
    sentences = [] if network is None else _estimation(network.record, references)
    if tests is not None:
        sentences.append(_testing(tests.record, references))
    return " ".join([*sentences, f"The analysis used jointggm {version}."]), list(references)


def _estimation(record: Record, references: _References) -> list[str]:
    settings = record.settings
    if settings is None or record.data is None or settings.estimator not in ESTIMATORS:
        return []
    name, work = ESTIMATORS[settings.estimator].model_type().describe(record.parameters)
    subject = "Networks were" if record.contrast is None else "The difference between the networks was"
    sentences = [
        f"{subject} estimated by {name}{references.cite(work)}{_penalties(settings, record.search)}.",
        *_measurement(record.data),
        _preparation(record.data, settings, record.posterior),
    ]
    if record.posterior is not None:
        sentences.append(_selection(record.posterior))
    if settings.refit:
        sentences.append("The selected edges were refitted without the penalty.")
    if (bootstrap := record.bootstrap) is not None:
        units = _UNITS[bootstrap.units]
        sentences.append(f"Stability was assessed in {bootstrap.n_resamples:,} bootstrap resamples of {units}.")
    return sentences


def _penalties(settings: Settings, search: SearchRecord | None) -> str:
    values = " and ".join(f"{name.replace('lambda', 'λ')} = {value:g}" for name, value in settings.penalties().items())
    if not values:
        return ""
    if search is None:
        return f", at {values}"
    if search.selection == "default":
        return f", at {values}, chosen {_DEFAULT_RULES[search.target]}"
    return f", at {values}, chosen {_RULES[search.selection].format(gamma=search.gamma)}"


def _measurement(data: DataRecord) -> list[str]:
    kinds = [data.data_type] if isinstance(data.data_type, str) else list(data.data_type.values())
    return [sentence for kind, sentence in _MEASUREMENTS.items() if kind in kinds]


def _preparation(data: DataRecord, settings: Settings, posterior: PosteriorRecord | None) -> str:
    if posterior is not None and posterior.is_robust:
        clauses = [
            "Variables were replaced by their normal scores within each group, and outlying samples weighted down"
        ]
    elif data.correlation == "pearson":
        clauses = [f"Variables were {_SCALES[settings.scale]}"]
    else:
        clauses = [f"Latent correlations were of the {data.correlation} type"]
    if data.series:
        clauses.append("after each subject’s series was standardised")
    if data.level == "between":
        clauses.append("after each subject’s samples were averaged")
    if data.adjusted:
        clauses.append("with covariates regressed out")
    if data.hidden:
        clauses.append(f"conditional on hidden factors ({data.hidden}) from a factor analysis")
    return ", ".join(clauses) + "."


def _selection(posterior: PosteriorRecord) -> str:
    if posterior.fdr is None:
        rule = f"with a posterior probability of at least {posterior.min_probability:g}"
    else:
        rule = f"up to a Bayesian false discovery rate of {posterior.fdr:g}"
    return (
        f"Edges were kept {rule}, from {posterior.n_chains} chains. Their weights are posterior means given the edge."
    )


def _testing(record: Record, references: _References) -> str:
    test = record.test
    assert test is not None
    assert record.data is not None
    scores = "" if record.data.correlation == "pearson" else " of normal scores"
    within = "the groups within " if test.paired else ""
    return (
        f"Differences between groups were tested on the partial correlations{scores}, estimated by node-wise "
        f"regression{references.cite(citations.LIU_2013)}. P-values came from {test.n_permutations:,} permutations of "
        f"{within}{_UNITS[test.units]}, and the false discovery rate was controlled at "
        f"{test.alpha:g}{references.cite(citations.BENJAMINI)}."
    )
