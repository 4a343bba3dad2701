from . import datasets as datasets
from .analysis import plots as plots
