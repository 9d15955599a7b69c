"""What every method stands on: the estimator base, validation, rows, coordinates, jobs and checkpoints."""
