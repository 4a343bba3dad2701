"""The scikit-learn estimator for Bayesian mixtures."""

from typing import Any, Self

from mapmix.data.chunks import is_chunked
from mapmix.data.resampling import as_numbers
from mapmix.data.treatments.choosing import Kinds
from mapmix.data.weights import read_weighting
from mapmix.estimators.base import Clusterer
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture
from mapmix.models.priors.partition_priors import PartitionPrior
from mapmix.workflow import cluster


class BayesianClustering(Clusterer):
    """The groups of a Bayesian mixture, which chooses their number itself.

    This is ``mm.cluster`` as an estimator. Missing cells are taken to be missing at random.

    Parameters
    ----------
    model : Mixture, component, partition prior or None
        Without a family, each column is treated as its kind requires. Without a partition prior,
        that is ``mm.MFM(mean_m=2)``.
    kinds : dict, str or None
        Overrides some columns' kinds, or those of all, as in ``mm.cluster``.
    n_clusters : int or None
        Exactly this many groups. None is the most probable number.
    subset : int, False or None
        The rows on which a long table's posterior is sampled, as in ``mm.cluster``.
    estimate : "groups", "map", "best-visited", "vi" or "binder"
        What labels the rows. A group is one cluster or several; the rest are partitions into
        the model's own clusters.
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
        Each row's likeliest group; -1 for a wholly empty row.
    n_clusters_ : int
    probabilities_ : array of shape (row, group)
        Each fitted row's posterior probability of each group.
    n_clusters_posterior_ : Series
        The probability of each number of groups.
    outliers_ : array of shape (row,)
        Whether it is a stray or background noise. It still has its nearest group's label.
    posterior_, map_
        The results of ``mm.sample`` and ``mm.find_map``.
    constant_columns_, dependent_columns_ : list of int
        The columns set aside.
    kinds_ : dict
        What each column was taken for.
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
        model: Mixture | Component | PartitionPrior | None = None,
        *,
        kinds: Kinds = None,
        n_clusters: int | None = None,
        subset: int | bool | None = None,
        estimate: str = "groups",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.kinds = kinds
        self.n_clusters = n_clusters
        self.subset = subset
        self.estimate = estimate
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        known: Any = None,
        together: Any = None,
    ) -> Self:
        """Sample the posterior and find the groups and the MAP partition.

        ``weights`` are relative, as a survey's are, and ``counts`` are numbers of copies.
        ``sample_weight`` is counts if it is small whole numbers or a histogram's, or else weights.
        ``known`` and ``together`` are as in ``mm.cluster``. As in any clusterer, y is ignored.
        """
        settings = self.get_params(deep=False) | {"weights": weights, "counts": counts}
        seed = settings.pop("random_state")
        with self._fitting(X):
            if sample_weight is not None and is_chunked(X):
                settings["weights"] = sample_weight  # which is refused, without gathering X
            elif sample_weight is not None:
                found = read_weighting(as_numbers(X), weights, counts, sample_weight)
                settings["weights" if found.relative else "counts"] = found.values
            result = cluster(
                X, known=known, together=together, seed=seed, progress=False, **settings
            )
        self.result_, self.labels_, self.n_clusters_ = result, result.labels, result.n_clusters
        self.probabilities_ = result.probabilities
        self.posterior_, self.map_ = result.posterior, result.best
        self.constant_columns_ = list(result.screen.constant)
        self.dependent_columns_ = list(result.screen.dependent)
        self.kinds_, self.notes_ = result.kinds, list(result.notes)
        return self

    @property
    def model_(self) -> Mixture:
        """The model with nothing left out. ``model`` stays as it was given."""
        fitted: Mixture = self.result_.model
        return fitted

    @property
    def n_clusters_posterior_(self) -> Any:
        return self.result_.n_clusters_posterior

    @property
    def outliers_(self) -> Any:
        return self.result_.outliers

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log predictive density of the rows."""
        return float(self.score_samples(X).mean())
