"""`PolicySearch`: a linear law with tiles on top, searched on the return itself."""
