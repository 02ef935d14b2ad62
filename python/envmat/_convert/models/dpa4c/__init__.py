"""DPA4C: moments of amplitudes that all pairs of types take from one set of radial functions."""
