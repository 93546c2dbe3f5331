"""The models that can judge, and how to reach them."""
