"""Growth policies. `tree.grow_policy=NAME` is the class `Policy` of the file NAME.py here."""
