"""The ways that data sets lie on disk. Each layout is a function of a `Source`."""
