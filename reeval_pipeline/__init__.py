"""Grade coding agents' traces with checks and model judges, and measure the judge."""
