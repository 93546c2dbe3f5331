"""The local page on which a person reviews verdicts and labels a sample of them."""
