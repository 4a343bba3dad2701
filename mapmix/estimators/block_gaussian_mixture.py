"""The scikit-learn estimator for block-diagonal Gaussian mixtures."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mapmix.arrays import Bools, Floats, Ints
from mapmix.block_clustering import fit_block_mixture
from mapmix.data.table import default_names
from mapmix.estimators.base import Clusterer
from mapmix.inference.em.given import given_mixture
from mapmix.inference.em.result import BlockMixtureFit


class BlockGaussianMixture(Clusterer):
    """A Gaussian mixture in which blocks of columns are independent within each cluster.

    It chooses the number of clusters, the blocks and each block's covariance model by BIC. With
    ``blocks="single", standardize=False`` its models are mclust's. Missing cells are marginalised.

    Parameters
    ----------
    n_components : int, range or None
        The numbers of components to try. None starts with 1 to 9, and widens as needed.
    blocks : "search", "single" or lists of columns
        The partition of the columns, by position or name.
    covariance : str, list of str or None
        A spectral model such as "VVV"; with lists of columns, one for each block; otherwise the
        models to choose among. None means all 14.
    standardize : bool
        Whether models such as "equal shape" refer to standardised columns, which makes the clusters
        independent of the columns' units. Results are in the data's own units either way.
    equal_weights : bool
        Whether all components have weight 1 / K.
    criterion : "bic", "icl" or "plain-bic"
        "bic" allows for copied rows, few rows, missing cells and thin components; "plain-bic" takes
        the largest BIC found, whatever it is. "icl" is "bic" with a charge for overlap.
    noise : bool or None
        Whether outliers get a uniform component. None leaves it to the criterion.
    init : labels or None
        Starting labels, which are then the only start. With ``noise=True``, -1 starts as noise.
    n_init : int
        Random starts to add to the usual ones, none of which is random.
    tol : float
        EM stops when the log likelihood gains less than this a row. 0 runs ``max_iter`` iterations.
    max_iter : int
        The most iterations in one run of EM.
    n_jobs : int or None
        Workers, as in joblib. The result does not depend on them.
    random_state : int, generator or None
        Seeds the random starts and ``sample``.
    progress : bool
        Whether a long search shows a progress bar.

    Attributes
    ----------
    result_ : BlockMixtureFit
        The whole result, with the table of models tried and the spectral decompositions.
    labels_ : array of shape (row,)
        Each row's most probable component; -1 for a wholly empty row.
    outliers_ : array of shape (row,)
        Whether each row went to the noise component. It keeps its nearest cluster's label.
    n_clusters_, weights_, means_, covariances_
        The mixture, largest component first. For a wide table it is a mixture of the principal
        components that ``result_.columns`` names; ``column_means_`` is in the user's columns.
    log_likelihood_, n_parameters_, bic_, icl_
        BIC is 2 log L - k log n, so that larger is better.
    blocks_ : list of lists of int
        The finest blocks of columns that are independent within clusters.
    structure_ : list of (columns, model)
        The blocks as fitted, each with its spectral model.
    constant_columns_, dependent_columns_ : list of int
        The columns set aside.
    notes_ : list of str
        What a reader of the result should know, in plain words.

    Examples
    --------
    >>> from mapmix import datasets
    >>> BlockGaussianMixture().fit(datasets.load("iris")).n_clusters_
    3
    """

    result_: BlockMixtureFit

    def __init__(
        self,
        n_components: Any = None,
        *,
        blocks: Any = "search",
        covariance: Any = None,
        standardize: bool = True,
        equal_weights: bool = False,
        criterion: str = "bic",
        noise: bool | None = None,
        init: Any = None,
        n_init: int = 0,
        tol: float = 1e-8,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.blocks = blocks
        self.covariance = covariance
        self.standardize = standardize
        self.equal_weights = equal_weights
        self.criterion = criterion
        self.noise = noise
        self.init = init
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
    ) -> Self:
        """Fit and select.

        ``weights`` are relative, as a survey's are, and ``counts`` are numbers of copies.
        ``sample_weight`` is counts if it is small whole numbers or a histogram's, or else weights.
        """
        settings = self.get_params(deep=False) | {"weights": weights, "counts": counts}
        settings["seed"] = settings.pop("random_state")
        with self._fitting(X):
            return self._adopt(fit_block_mixture(X, sample_weight=sample_weight, **settings))

    @classmethod
    def from_result(cls, result: BlockMixtureFit) -> Self:
        """The fitted estimator for a result, such as one loaded from a file."""
        estimator = cls(
            standardize=result.standardize,
            equal_weights=result.equal_weights,
            criterion=result.criterion,
        )
        names = result.data.given.columns
        estimator.n_features_in_ = len(names)
        if names != default_names(len(names)):
            estimator.feature_names_in_ = np.array(names, dtype=object)
        return estimator._adopt(result)

    @classmethod
    def from_parameters(
        cls, weights: Any, means: Any, covariances: Any, columns: Sequence[str] | None = None
    ) -> Self:
        """A mixture that predicts, scores, samples and is saved as if it had been fitted.

        ``means`` is (component, column), and a frame's names are kept. ``covariances`` has a matrix
        for each component, or one for all.
        """
        return cls.from_result(given_mixture(weights, means, covariances, columns))

    def _adopt(self, result: BlockMixtureFit) -> Self:
        self.result_, self.labels_, self.n_clusters_ = result, result.labels, result.n_clusters
        self.weights_, self.means_ = result.weights, result.means
        self.covariances_ = result.covariances
        self.log_likelihood_, self.n_parameters_ = result.log_likelihood, result.n_parameters
        self.bic_, self.icl_ = result.bic, result.icl
        self.blocks_, self.structure_ = result.blocks, list(result.structure)
        self.constant_columns_ = list(result.constant_columns)
        self.dependent_columns_ = list(result.dependent_columns)
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        self.notes_ = list(result.notes)
        return self

    @property
    def model(self) -> Any:
        """The fitted mixture, as in ``result_``."""
        return self.result_.model

    @property
    def outliers_(self) -> Bools:
        return self.result_.outliers

    @property
    def column_means_(self) -> Floats:
        return self.result_.column_means

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows."""
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def sample(self, n_samples: int = 1) -> tuple[Floats, Ints]:
        """Rows drawn from the mixture, and the component of each; -1 for noise."""
        check_is_fitted(self)
        return self.result_.sample(n_samples, self.random_state)
