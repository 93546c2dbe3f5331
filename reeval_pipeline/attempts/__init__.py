"""What an agent did, in the shapes that graders and judges look at."""
