"""Running evals against an agent, and saving each attempt as a trace."""
