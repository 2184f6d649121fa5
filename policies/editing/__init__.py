"""Changes to the text of a policy that keep its comments."""
