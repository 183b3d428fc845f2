"""A paragraph for a paper's methods section, and the works that it cites."""

from typing import Any

from jointggm import __version__
from jointggm.network import Network

_DANAHER = "Danaher, Wang and Witten (2014). The joint graphical lasso for inverse covariance estimation across multiple classes. J. R. Stat. Soc. B 76."
_CHIQUET = "Chiquet, Grandvalet and Ambroise (2011). Inferring multiple graphical structures. Stat. Comput. 21."
_MOHAN = (
    "Mohan, London, Fazel, Witten and Lee (2014). Node-based learning of multiple Gaussian graphical models. JMLR 15."
)
_LIU = "Liu (2013). Gaussian graphical model estimation with false discovery rate control. Ann. Stat. 41."
_BENJAMINI = "Benjamini and Hochberg (1995). Controlling the false discovery rate. J. R. Stat. Soc. B 57."
_ESTIMATORS = {
    "JointGraphicalLasso": ("the joint graphical lasso with the {penalty} penalty", _DANAHER),
    "JointNeighborhoodSelection": (
        "joint neighbourhood selection with {coupling} coupling and the '{rule}' rule",
        _CHIQUET,
    ),
    "MixedNeighborhoodSelection": (
        "mixed neighbourhood selection with the '{rule}' rule",
        "Monti, Anagnostopoulos and Montana (2017). Learning population and subject-specific brain connectivity networks via mixed neighborhood selection. Ann. Appl. Stat. 11.",
    ),
    "Clime": (
        "CLIME",
        "Cai, Liu and Luo (2011). A constrained l1 minimization approach to sparse precision matrix estimation. JASA 106.",
    ),
    "Simule": (
        "SIMULE with ε = {epsilon:g}",
        "Wang, Singh and Qi (2017). A constrained l1 minimization approach for estimating multiple sparse Gaussian or nonparanormal graphical models. Mach. Learn. 106.",
    ),
    "DifferentialClime": (
        "differential CLIME",
        "Zhao, Cai and Li (2014). Direct estimation of differential networks. Biometrika 101.",
    ),
    "DensityRatio": (
        "density ratio estimation with {features} features and a ridge of {ridge:g}",
        "Liu, Quinn, Gutmann, Suzuki and Sugiyama (2014). Direct learning of sparse changes in Markov networks by density ratio estimation. Neural Comput. 26.",
    ),
}
_PENALTY_SOURCES = {"cooperative": _CHIQUET, "perturbed-node": _MOHAN, "co-hub": _MOHAN}
_RULES = {
    "default": "to maximise the likelihood gain of the refitted edges over that expected of noise",
    "aic": "by the AIC of the refitted edges",
    "bic": "by the BIC of the refitted edges",
    "ebic": "by the extended BIC (γ = {gamma:g}) of the refitted edges",
    "cv": "by cross-validation of the refitted edges",
    "stars": "by stability selection (StARS)",
    "n_edges": "to give a set number of edges",
}
_SCALES = {
    "group": "standardised within each group",
    "pooled": "scaled by their pooled standard deviations",
    None: "left in their units",
}
_UNITS = {"rows": "samples", "subjects": "subjects", "blocks": "blocks of consecutive samples"}


def methods(network: Network | None, tests: Network | None, version: str = __version__) -> tuple[str, list[str]]:
    sentences = []
    works = list[str]()

    def cite(work: str) -> str:
        works.append(work)
        return f"[{len(works)}]"

    if network is not None and network.info.get("estimator") in _ESTIMATORS:
        info = dict(network.info)
        name, work = _ESTIMATORS[info["estimator"]]
        sentences += _estimation(
            info, f"{name.format(**info)} {cite(_PENALTY_SOURCES.get(info.get('penalty', ''), work))}"
        )
    if tests is not None:
        info = dict(tests.info)
        sentences.append(
            f"Differences between groups were tested on the partial correlations{' of normal scores' * (info['correlation'] != 'pearson')}, "
            f"estimated by node-wise regression {cite(_LIU)}. P-values came from {info['n_permutations']:,} permutations of "
            f"{'the groups within ' * info['paired']}{_UNITS[info['units']]}, and the false discovery rate was controlled at "
            f"{info['alpha']:g} {cite(_BENJAMINI)}."
        )
    return " ".join([*sentences, f"The analysis used jointggm {version}."]), works


def _estimation(info: dict[str, Any], method: str) -> list[str]:
    penalties = " and ".join(f"λ{n} = {info[f'lambda{n}']:g}" for n in (1, 2) if f"lambda{n}" in info)
    rule = f", chosen {_RULES[info['selection']].format(**info)}" if "selection" in info else ""
    data = (
        f"Variables were {_SCALES[info['scale']]}"
        if info["correlation"] == "pearson"
        else f"Latent correlations were of the {info['correlation']} type"
    )
    sentences = [
        f"{'The difference between the networks was' if 'reference' in info else 'Networks were'} estimated by {method}, at {penalties}{rule}.",
        f"{data}{', after each subject’s series was standardised' * info['series']}{', with covariates regressed out' * info['adjusted']}.",
    ]
    if info.get("refit"):
        sentences.append("The selected edges were refitted without the penalty.")
    if resampling := info.get("bootstrap"):
        sentences.append(
            f"Stability was assessed in {resampling['n_resamples']:,} bootstrap resamples of {_UNITS[resampling['units']]}."
        )
    return sentences
