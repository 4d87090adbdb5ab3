"""What differs in a field whose pictures have any number of keywords.

Each module specialises the one of the same name in `project/`.
"""
