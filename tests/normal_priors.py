"""Six rows, with each partition prior and each of the three Normal priors."""

import numpy as np

import mapmix as mm

ROWS = np.array([[-2.1, 1.2], [-1.7, 0.4], [-0.4, -1], [0.1, -0.3], [0.6, -1.5], [1.9, 1.1]])
PRIORS = [
    mm.CRP(0.7),
    mm.CRP(mm.Gamma(2, 1)),
    mm.PitmanYor(0.5, 0.3),
    mm.FiniteDirichlet(3, 0.8),
    mm.MFM(1.0, 3),
]


def components(d):
    sigma0, psi0 = np.array([[1, 0.2], [0.2, 0.8]])[:d, :d], np.array([[3, -1], [-1, 2]])[:d, :d]
    return {
        "Normal": mm.Normal(0.2, psi0, sigma0),
        "NIG": mm.NormalInverseGamma(0.2, psi0, sigma0, beta0=1.5),
        "NIW": mm.NormalInverseWishart(0.2, 0.2, 1.5, sigma0),
    }
