"""Adapters of scikit-learn's classifiers. Its import takes a second, so it is deferred."""

import abc
import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from attrs.validators import ge

from fexframe.components import declare_fitted_field
from fexframe.data import Array
from fexframe.errors import format_suggestion


@attrs.define(eq=False)
class _Adapter(metaclass=abc.ABCMeta):
    fitted_estimator: Any = declare_fitted_field()

    @property
    def score_kind(self) -> str:
        return "probabilities"

    @abc.abstractmethod
    def _build_estimator(self, features: Array) -> Any:
        """Return an unfitted estimator for (samples, d) `features`."""

    def fit(self, features: Array, labels: Sequence[str]) -> None:
        class_indices = np.unique(labels, return_inverse=True)[1]
        self.fitted_estimator = self._build_estimator(features).fit(features, class_indices)

    def scores(self, features: Array) -> Array:
        estimator = self.fitted_estimator
        if hasattr(estimator, "predict_proba"):
            return np.asarray(estimator.predict_proba(features))
        if hasattr(estimator, "decision_function"):
            margins = estimator.decision_function(features)
            return np.stack([-margins, margins], 1) if margins.ndim == 1 else np.asarray(margins)
        return np.asarray(np.eye(len(estimator.classes_))[estimator.predict(features)])


@attrs.define(eq=False)
class Lda(_Adapter):
    """Linear discriminant analysis with Ledoit-Wolf shrinkage. Scores are probabilities."""

    def _build_estimator(self, features: Array) -> Any:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        if features.shape[1] > max(len(features), 500):  # the covariance would not fit in memory
            return LinearDiscriminantAnalysis()
        return LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")


@attrs.define(eq=False)
class Forest(_Adapter):
    """Extremely randomised trees. A score is the class's fraction of their votes.

    Attributes:
        trees: The number of trees.
        seed: The random seed of their splits.
    """

    trees: int = attrs.field(default=200, validator=ge(1))
    seed: int = attrs.field(default=0, validator=ge(0))

    def _build_estimator(self, features: Array) -> Any:
        from sklearn.ensemble import ExtraTreesClassifier

        return ExtraTreesClassifier(self.trees, random_state=self.seed)


@attrs.define(eq=False)
class Sklearn(_Adapter):
    """Any scikit-learn classifier. Its `random_state` is 0 by default.

    Attributes:
        estimator: Its class name, such as "LogisticRegression".
        options: Its parameters.
        standardise: Scale each feature to zero mean and unit variance first.
    """

    estimator: str = "LogisticRegression"
    options: Mapping[str, Any] = attrs.Factory(dict)
    standardise: bool = True

    def __attrs_post_init__(self) -> None:
        self._create_classifier()

    @property
    def score_kind(self) -> str:
        if hasattr(classifier := self._create_classifier(), "predict_proba"):
            return "probabilities"
        return "margins" if hasattr(classifier, "decision_function") else "votes"

    def _build_estimator(self, features: Array) -> Any:
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        classifier = self._create_classifier()
        return make_pipeline(StandardScaler(), classifier) if self.standardise else classifier

    def _create_classifier(self) -> Any:
        name, classes = self.estimator.rpartition(".")[2], _list_classifier_classes()
        if name not in classes:
            raise ValueError(
                f"scikit-learn has no classifier '{name}'; {format_suggestion(name, classes)}"
            )
        parameters = inspect.signature(classes[name]).parameters
        for key in self.options:
            if key not in parameters:
                raise ValueError(
                    f"{name} has no parameter '{key}'; {format_suggestion(key, parameters)}"
                )
        defaults = {"random_state": 0} if "random_state" in parameters else {}
        return classes[name](**{**defaults, **self.options})


@functools.cache
def _list_classifier_classes() -> dict[str, type]:
    from sklearn.utils import all_estimators

    return dict(all_estimators("classifier"))
