"""Small real data sets, with their credits.

faithful   272 eruptions of the Old Faithful geyser: duration and the wait until the next, in
           minutes. Azzalini & Bowman (1990), Applied Statistics 39; as in R's datasets package.
galaxies   Velocities of 82 galaxies in km/s. Postman, Huchra & Geller (1986), Astronomical Journal
           92; Roeder (1990), JASA 85; as in R's MASS, whose 78th value, 26690, is a typo for 26960.
acidity    The log acid-neutralising capacity of 155 lakes. Crawford (1994), JASA 89; as in mclust.
iris       Four measurements of 150 flowers. Anderson (1935), Fisher (1936); from scikit-learn.
wine       Thirteen chemical measurements of 178 wines. Forina et al., PARVUS; from scikit-learn.
"""

from importlib.resources import files
from typing import Any

import pandas as pd

NAMES = ("faithful", "galaxies", "acidity", "iris", "wine")
_FROM_SCIKIT_LEARN = ("iris", "wine")


def load(name: str) -> pd.DataFrame:
    """The measurements of one of ``NAMES``.

    >>> load("faithful").shape
    (272, 2)
    """
    if name not in NAMES:
        raise ValueError(f"there is no data set {name!r}; choose from {', '.join(NAMES)}")
    if name in _FROM_SCIKIT_LEARN:
        return _from_scikit_learn(name).data
    with (files(__name__) / f"{name}.csv").open() as file:
        return pd.read_csv(file)


def classes(name: str) -> pd.Series:
    """The original authors' classification of the rows of iris or wine."""
    if name not in _FROM_SCIKIT_LEARN:
        raise ValueError(f"only iris and wine have known classes, not {name!r}")
    bunch = _from_scikit_learn(name)
    return pd.Series(bunch.target_names[bunch.target], name="class")


def _from_scikit_learn(name: str) -> Any:
    import sklearn.datasets

    return getattr(sklearn.datasets, f"load_{name}")(as_frame=True)
