"""A fitted block-diagonal mixture, and what it says about rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mapmix.arrays import Bools, Floats, Ints, Seed
from mapmix.data.chunks import chunk_by_chunk
from mapmix.data.labels import NO_CLUSTER
from mapmix.data.prepared import PreparedTable
from mapmix.data.reduction import ReducedTable
from mapmix.inference.results import Result
from mapmix.models.block_mixture import BlockMixture, Noise
from mapmix.models.covariance_structure import (
    Spectrum,
    Structure,
    describe,
    direct_sum,
    finest_blocks,
    make_structure,
    spectrum_of,
)
from mapmix.seeds import generator


@dataclass(frozen=True, eq=False, repr=False)
class BlockMixtureFit(Result):
    """A Gaussian mixture with block-diagonal covariances, and the search that chose it.

    Everything is in the data's own units and column positions. ``model`` is the same mixture in
    the modelled columns alone. For a wide table, ``columns`` are its principal components.
    """

    data: PreparedTable
    weights: Floats  # (component,)
    means: Floats  # (component, column)
    covariances: Floats  # (component, column, column); singular if columns were set aside
    block_of_column: Ints  # (column,): an index of block_models, or -1 if set aside
    block_models: tuple[str, ...]
    labels: Ints  # (row,): -1 for a wholly empty row
    log_likelihood: float
    n_parameters: int
    bic: float  # 2 log L - n_parameters log n
    icl: float
    n_iter: int
    converged: bool
    standardize: bool
    equal_weights: bool
    criterion: str
    notes: tuple[str, ...]
    # The hierarchical search at the final responsibilities. As in SciPy's linkage, column j is
    # node j, and merge i makes node i + len(columns).
    merges: Ints  # (merge, 2)
    merge_gains: Floats  # (merge,), in BIC
    # Every model tried, best first; see table().
    tried_n_components: Ints
    tried_models: tuple[str, ...]
    tried_structures: tuple[str, ...]
    tried_log_likelihood: Floats
    tried_n_parameters: Ints
    tried_bic: Floats
    tried_icl: Floats
    tried_status: tuple[str, ...]
    noise: Noise | None = None  # in the modelled columns; ``weights`` divide up the other rows

    @property
    def fitted(self) -> PreparedTable:
        """The table whose columns the parameters refer to: ``data``, unless that is wide."""
        return self.data.of_scores if isinstance(self.data, ReducedTable) else self.data

    @property
    def model(self) -> BlockMixture:
        kept = list(self.fitted.screen.kept)
        blocks = ((map(kept.index, columns), model) for columns, model in self.structure)
        covariances = self.covariances[:, kept][:, :, kept]
        structure = make_structure(blocks)
        return BlockMixture(self.weights, self.means[:, kept], covariances, structure, self.noise)

    @property
    def outliers(self) -> Bools:
        """(row,): whether it is probably noise. It keeps its nearest cluster's label."""
        cells = self.fitted.given.values.take(self.fitted.positions, axis=1)
        return self.model.noise_probability(cells) > 0.5

    @property
    def column_means(self) -> Floats:
        """(component, column): in the user's columns, even if the table is wide."""
        if self.fitted is self.data:
            return self.means
        shares, cells = self.model.evaluate(self.data.values)[0], self.data.given.values
        shares = shares.T * (1.0 if self.data.weights is None else self.data.weights)
        cells = cells[self.data.used]
        with np.errstate(invalid="ignore"):
            return np.asarray(shares @ np.nan_to_num(cells) / (shares @ ~np.isnan(cells)))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.fitted.given.columns

    @property
    def constant_columns(self) -> tuple[int, ...]:
        return self.data.screen.constant

    @property
    def dependent_columns(self) -> tuple[int, ...]:
        return self.data.screen.dependent

    @property
    def n_clusters(self) -> int:
        return len(self.weights)

    @property
    def structure(self) -> Structure:
        """The blocks as fitted, each with its spectral model."""
        return make_structure(
            (np.flatnonzero(self.block_of_column == block).tolist(), model)
            for block, model in enumerate(self.block_models)
        )

    @property
    def blocks(self) -> list[list[int]]:
        """The finest blocks of columns that are independent within clusters."""
        return finest_blocks(self.structure)

    def __repr__(self) -> str:
        clusters = f"{self.n_clusters} cluster{'s' * (self.n_clusters > 1)}"
        clusters += " and noise" if self.noise else ""
        return f"<{clusters}, BIC {self.bic:.1f}: {describe(self.structure, self.columns)}>"

    def table(self) -> Any:
        """A pandas frame of every model tried, best first.

        ``model`` is the one block's model, or "blocks". ``status`` is "fitted"; "stopped early",
        where EM was left because the model could not win; "too few rows", where a component has
        too few to trust its covariance; or "collapsed".
        """
        import pandas as pd

        return pd.DataFrame(
            {
                "n_components": self.tried_n_components,
                "model": self.tried_models,
                "structure": self.tried_structures,
                "log_likelihood": self.tried_log_likelihood,
                "n_parameters": self.tried_n_parameters,
                "bic": self.tried_bic,
                "icl": self.tried_icl,
                "status": self.tried_status,
            }
        )

    def block_spectra(self) -> list[Spectrum]:
        """Volume, shape and orientation of each block in ``structure``, in the data's units."""
        return [spectrum_of(self.covariances, block.columns) for block in self.structure]

    def spectrum(self) -> Spectrum:
        """Volume, shape and orientation of the whole covariance matrices."""
        if not self.structure:
            raise ValueError("no column varies, so there is no covariance to decompose")
        return direct_sum(self.block_spectra())

    @chunk_by_chunk
    def predict_proba(self, X: Any) -> Floats:
        """Membership probabilities of shape (row, component); NaN for a wholly empty row."""
        return self.model.evaluate(self.data.match(X).values)[0]

    @chunk_by_chunk
    def predict(self, X: Any) -> Ints:
        """Each row's most probable component; -1 for a wholly empty row."""
        return labels_from(self.predict_proba(X))

    @chunk_by_chunk
    def outlier_probability(self, X: Any) -> Floats:
        """Each row's probability of being noise; 0 if the mixture has none."""
        return self.model.noise_probability(self.data.match(X).values)

    @chunk_by_chunk
    def score_samples(self, X: Any) -> Floats:
        """The log density of each row's observed cells, in the columns that were modelled."""
        return self.model.evaluate(self.data.match(X).values)[1]

    def sample(self, n_rows: int = 1, seed: Seed = None) -> tuple[Floats, Ints]:
        """Rows drawn from the mixture, and the component of each; -1 for noise."""
        if n_rows < 1:
            raise ValueError(f"the number of rows to draw must be at least 1, not {n_rows}")
        rng = generator(seed)
        labels = rng.choice(self.n_clusters, n_rows, p=self.weights)
        rows, kept = self.means[labels], np.flatnonzero(self.block_of_column >= 0)
        for k, covariance in enumerate(self.covariances):
            # Cov(all, kept) L^-T has the right square, and keeps dependent columns dependent.
            whitener = np.linalg.inv(np.linalg.cholesky(covariance[np.ix_(kept, kept)]))
            normals = rng.standard_normal(((labels == k).sum(), len(kept)))
            rows[labels == k] += normals @ whitener @ covariance[kept]
        if self.noise is not None:
            labels[outlying := rng.random(n_rows) < self.noise.share] = NO_CLUSTER
            covariance = self.covariances[0]
            slopes = np.linalg.solve(covariance[np.ix_(kept, kept)], covariance[kept])
            cells = rng.uniform(self.noise.box[0], self.noise.box[1], (outlying.sum(), len(kept)))
            rows[outlying] = self.means[0] + (cells - self.means[0, kept]) @ slopes
        if isinstance(self.data, ReducedTable):
            rows = self.data.rows_with_scores(rows, rng)
        return rows, labels


def labels_from(probabilities: Floats) -> Ints:
    return np.where(np.isnan(probabilities[:, 0]), NO_CLUSTER, probabilities.argmax(axis=1))
