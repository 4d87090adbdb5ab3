"""An analysis is a function from a study's results to tables, plots and sheets.

One that needs the model itself also has a measure, whose rows are kept beside the run.
"""
