"""The scikit-learn estimator for Bayesian mixtures."""

from typing import Any, Self

from mapmix.estimators.base import Clusterer
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, as_mixture
from mapmix.workflow import cluster


class BayesianClustering(Clusterer):
    """The MAP partition of a Bayesian mixture, which chooses the number of clusters itself.

    This is ``mm.cluster`` as an estimator. Missing cells are taken to be missing at random.

    Parameters
    ----------
    model : Mixture, component or None
        None is Normal clusters of any shape, with a prior learned from the data. Unless this is a
        whole Mixture, the partition prior is ``mm.MFM(mean_m=2)``.
    estimate : "map", "best-visited", "vi" or "binder"
        The partition that labels the rows.
    draws, tune, chains : int
        As in ``mm.sample``.
    n_jobs : int or None
        Workers, as in joblib. The result does not depend on them.
    random_state : int, generator or None
        Seeds the chains and the search.

    Attributes
    ----------
    result_ : Clustering
        The whole result.
    labels_ : array of shape (row,)
        The partition; -1 for a wholly empty row.
    n_clusters_ : int
    probabilities_ : array of shape (row, cluster)
        Each fitted row's posterior probability of each cluster.
    posterior_, map_
        The results of ``mm.sample`` and ``mm.find_map``.
    constant_columns_, dependent_columns_ : list of int
        The columns set aside.
    notes_ : list of str
        What a reader of the result should know, in plain words.

    Examples
    --------
    >>> from mapmix import datasets
    >>> BayesianClustering(random_state=1).fit(datasets.load("faithful")).n_clusters_
    2
    """

    def __init__(
        self,
        model: Mixture | Component | None = None,
        *,
        estimate: str = "map",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.estimate = estimate
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Sample the posterior and search for the MAP partition."""
        settings = self.get_params(deep=False)
        seed = settings.pop("random_state")
        table = self._table_to_fit(X, as_mixture(self.model))
        result = cluster(table, seed=seed, progress=False, **settings)
        self.result_, self.labels_, self.n_clusters_ = result, result.labels, result.n_clusters
        self.probabilities_ = result.probabilities
        self.posterior_, self.map_ = result.posterior, result.best
        self.constant_columns_ = list(result.screen.constant)
        self.dependent_columns_ = list(result.screen.dependent)
        self.notes_ = list(result.notes)
        return self

    @property
    def model_(self) -> Mixture:
        """The model with nothing left out. ``model`` stays as it was given."""
        fitted: Mixture = self.result_.model
        return fitted

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log predictive density of the rows."""
        return float(self.score_samples(X).mean())
