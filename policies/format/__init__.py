"""What a policy file may say, and how each value in it is read."""
