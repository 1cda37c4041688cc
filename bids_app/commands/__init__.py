"""One module per command. Each has a `run` that returns the exit status."""

DONE, SOME_FAILED, COULD_NOT_START = 0, 1, 2
