"""What the estimators of a difference between two groups have in common."""

from typing import Any

from sklearn.utils import ClassifierTags, Tags

from jointggm.arrays import Floats
from jointggm.estimators.base import parameters
from jointggm.estimators.penalised import PenalisedEstimator


@parameters
class DifferenceEstimator(PenalisedEstimator):
    """An estimator whose network has one layer, named "CASE minus REFERENCE" in the user's own labels."""

    reference: Any = None

    @property
    def delta_(self) -> Floats:
        """Ω_case − Ω_reference, on the fitted scale."""
        return self._built("delta", lambda network: network.stack().to_dense()[0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags
