"""From files to pixels and labels, and from predictions back to files."""
