"""The group level: quality, summaries of people, and contrasts between groups."""
