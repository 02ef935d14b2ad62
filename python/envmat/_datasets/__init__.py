"""A module for each format; `sources` finds the inputs and streams their frames."""
