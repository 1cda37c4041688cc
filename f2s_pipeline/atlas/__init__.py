"""The packaged AAL90 atlas and tissue map, other atlases, and moving labels between grids."""
