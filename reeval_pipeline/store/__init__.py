"""The journal, the DuckDB file folded from it, and content-addressed blobs."""
