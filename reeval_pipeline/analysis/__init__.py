"""What a language model writes about results, and the checks that hold it to the evidence."""
