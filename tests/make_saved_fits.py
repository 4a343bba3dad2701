"""Write the files in tests/saved_fits: python tests/make_saved_fits.py

They stand for files that users have saved. Once a format is released, its files are never remade.
"""

from pathlib import Path

import pandas as pd

import mapmix as mm
from mapmix.storage.netcdf import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved_fits" / "version_1"
ROWS = pd.DataFrame({"höhe/m": [0.1, -0.4, 0.6, -0.9, 0.3, 1.1, -0.2, 10.2, 9.5, 10.9, 9.9, 10.5]})


def results():
    model = mm.Mixture(mm.NormalInverseWishart(mu0=5, kappa0=0.01, nu0=5, sigma0=0.5))
    run = {"draws": 20, "tune": 10, "chains": 2, "seed": 1}
    return {
        "posterior": mm.sample(ROWS, model, **run),
        "map": mm.find_map(ROWS, model, seed=1),
        "certificate": mm.certify_map(ROWS, model, seed=1),
        "clustering": mm.cluster(ROWS, model, **run),
        "em": mm.BlockGaussianMixture(2).fit(ROWS).result_,
    }


if __name__ == "__main__":
    folder = FOLDER.with_name(f"version_{FORMAT_VERSION}")
    folder.mkdir(parents=True, exist_ok=True)
    for name, result in results().items():
        mm.save(result, folder / f"{name}.nc")
