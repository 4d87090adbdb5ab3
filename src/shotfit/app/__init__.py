"""The local server of `shotfit teach`. It parses, calls the project, and shows the result."""
