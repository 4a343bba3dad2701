"""The one prepared table, which everything else takes."""
