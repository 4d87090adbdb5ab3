"""The papers' protocols: from a grid of settings to runs, tables and plots."""
