"""The files that instruct an agent, and the evals that they declare."""
