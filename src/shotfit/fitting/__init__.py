"""From labelled images, or an authors' checkpoint, to a predictor and a report on it."""
