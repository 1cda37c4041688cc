"""The paper's experiments, on public data. docs/paper.md has the results."""
