"""The types that every layer shares, and that the store keeps."""
