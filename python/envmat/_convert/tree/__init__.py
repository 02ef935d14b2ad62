"""Opens the files that hold, or can be turned into, the tree that DeePMD-kit 3 serialises."""
