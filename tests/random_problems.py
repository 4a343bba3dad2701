"""Seeded small clustering problems, across the families and partition priors."""

import numpy as np

import mapmix as mm

PARTITION_PRIORS = (
    mm.CRP(),
    mm.CRP(8),
    mm.CRP(mm.Gamma(1, 1)),
    mm.PitmanYor(1, 0.5),
    mm.FiniteDirichlet(3, 2),
    mm.MFM(),
    mm.FiniteDirichlet(6, 30),
)
FAMILIES = ("Normal", "NormalInverseGamma", "NormalInverseWishart")
# Every family and number of columns for which T has at most two dimensions.
PLANAR = (*((family, 1) for family in FAMILIES), ("Normal", 2))


def random_rows(rng, n_rows, n_columns, tied):
    """Up to four groups, from well apart to indistinguishable. Tied rows lie on a grid."""
    centres = rng.normal(size=(4, n_columns)) * rng.choice([0, 2, 5])
    spreads = rng.choice([0.3, 1, 2], size=(4, 1))
    groups = rng.integers(4, size=n_rows)
    X = centres[groups] + spreads[groups] * rng.normal(size=(n_rows, n_columns))
    step = rng.choice([0.1, 0.5, 1])
    return np.round(X / step) * step if tied else X


def random_component(rng, family):
    sigma0, firmness = rng.choice([0.05, 0.3, 1]), rng.choice([0.5, 3])
    if family == "NormalInverseWishart":
        return mm.NormalInverseWishart(mu0=0, kappa0=0.1, nu0=firmness, sigma0=sigma0)
    extra = {"beta0": firmness} if family == "NormalInverseGamma" else {}
    return getattr(mm, family)(mu0=0, psi0=9, sigma0=sigma0, **extra)


def random_problem(seed, fewest, most, kinds=PLANAR):
    """Consecutive seeds go through every kind and partition prior. Half have tied rows."""
    rng = np.random.default_rng(seed)
    family, n_columns = kinds[seed // len(PARTITION_PRIORS) % len(kinds)]
    X = random_rows(rng, rng.integers(fewest, most + 1), n_columns, tied=rng.random() < 0.5)
    prior = PARTITION_PRIORS[seed % len(PARTITION_PRIORS)]
    return X, mm.Mixture(random_component(rng, family), prior)
