"""Asking a model: the state, the prompt, ensembles, consensus and the turn budget."""
