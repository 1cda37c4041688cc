"""The packaged AAL90 atlas and tissue map, and moving labels between grids."""
