"""The parts of the CF conventions that station files and grids share."""
