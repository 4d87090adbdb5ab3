"""Telling by their pixels whether two files show one picture, or one burst of frames."""
