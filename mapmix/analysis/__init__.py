"""What results mean: separability, diagnostics, summaries, comparisons and plots."""

from mapmix.analysis import plots as plots
