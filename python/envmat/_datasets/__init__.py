"""Reads data sets: a module for each format, and `sources`, which streams the inputs' frames.

NumPy parses the numbers, h5py the HDF5 files, and ASE gives elements and units. The text formats'
layouts are read here, because ASE 3.30 misreads common files without a word: it drops a lower-case
`lattice`, takes a box line with two spaces for a length of 1, cuts a dump's or a POSCAR's atoms at
a wrong count, and reads the title H2O as H O O. It also takes only elements as names, and cannot
go on after a damaged frame.
"""
