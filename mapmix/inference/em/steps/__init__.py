"""One run of EM, compiled: expectation and maximisation in turn, over tiles of rows."""
