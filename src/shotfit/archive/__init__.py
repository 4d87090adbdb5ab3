"""What an archive's owner does with predictions: review them, file the images, find more."""
