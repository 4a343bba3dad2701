"""What results mean: separability, diagnostics, summaries, comparisons and plots."""
