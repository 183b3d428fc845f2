"""The records, and what a new method needs."""

import dataclasses
import json

import numpy as np
import pytest

import jointggm as jg
from jointggm.arrays import SparseStack
from jointggm.data.describing import DesignOptions
from jointggm.estimators.base import parameters
from jointggm.estimators.precision import PrecisionEstimator
from jointggm.models.base import Model, model
from jointggm.models.penalised import PenalisedModel
from jointggm.models.precision import precision_network
from jointggm.registry import ESTIMATORS
from jointggm.results.records import Certificate, Record
from jointggm.runtime.runner import Runner
from jointggm.selection.tuning import Tuning


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_has_the_parameters_and_defaults_of_its_parts(name):
    model_type = ESTIMATORS[name].model_type()
    assert getattr(jg, name).model_type is model_type
    parts = [model_type, DesignOptions, Runner, *([Tuning] if issubclass(model_type, PenalisedModel) else [])]
    fields = [field for part in parts for field in dataclasses.fields(part) if field.init and field.repr]
    expected = {"scale": "group", "correlation": "auto"} | {field.name: field.default for field in fields}
    found = getattr(jg, name)().get_params()
    found.pop("warm_start", None)
    assert found == expected


@model
class RidgeModel(Model):
    ridge: float = 0.1

    def fit(self, summary, team, progress=None, start=None):
        inverses = np.linalg.inv(summary.covariances + self.ridge * np.eye(len(summary.variables)))
        return precision_network(summary, self.record(summary, Certificate(True, 0)), SparseStack.from_dense(inverses))


@parameters
class Ridge(PrecisionEstimator):
    model_type = RidgeModel
    ridge: float = 0.1


def test_a_new_method_is_a_model_and_a_thin_class(small, tmp_path):
    X, y = small
    fitted = Ridge(ridge=0.0).fit(X, y)
    np.testing.assert_allclose(fitted.covariance_[2], np.cov(X[y == 2].T, bias=True))
    assert fitted.score(X, y) > Ridge(ridge=1.0).fit(X, y).score(X, y)
    edges = fitted.bootstrap(X, y, 40).edges()
    assert ((edges["lower"] < edges["weight"]) & (edges["weight"] < edges["upper"])).all()
    jg.write_report(tmp_path / "report.html", fitted.network_)
    assert "21 pairs" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_info_is_the_record_as_json_and_cannot_be_changed(small, name):
    X, y = (part[25:] for part in small)
    network = getattr(jg, name)().fit(X, y).bootstrap(X, y, 3)
    assert Record.from_info(json.loads(json.dumps(network.info))) == network.record
    assert network.info["estimator"] == name
    with pytest.raises(TypeError, match="read-only"):
        network.info["converged"] = False
