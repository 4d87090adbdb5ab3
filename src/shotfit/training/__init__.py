"""What every method builds on: its contract, its features and the one training loop."""
