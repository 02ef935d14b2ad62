"""Runs the command within the test's process, which is quick, and reads inputs as it does."""

import contextlib
import io
import json
import signal
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np


def envmat(*arguments):
    from envmat._cli import main

    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["envmat", *map(str, arguments)]),
        mock.patch.object(signal, "getsignal"),  # so that the command leaves pytest's handlers
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        status = main()
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


def stat(*arguments, status=0):
    done = envmat("stat", *arguments, "--json")
    assert done.status == status, done.err
    return json.loads(done.out)


def refusal(*arguments):
    done = envmat(*arguments)
    assert done.status == 1
    return done.err


def read(path, content=None, types=None, atoms=1000, borrowed=False, elements="", **options):
    """Writes the file if there is `content`. Gives single frames, messages, and type names."""
    from envmat._datasets import sources
    from envmat._datasets.frames import Frames, Warnings
    from envmat._datasets.reading import Reading
    from envmat._datasets.type_map import TypeMap

    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    warnings, type_map = Warnings(), TypeMap(types and types.split(), borrowed, elements.split())
    reading = Reading(type_map, warnings, **{"counts_only": True} | options)
    found = list(sources.read([path], reading, atoms))
    frames = [frame for each in found if isinstance(each, Frames) for frame in each.each()]
    labels = reading.types.labels()
    return SimpleNamespace(
        frames=frames,
        numbers=[frame.first for frame in frames],
        errors="\n".join(str(each) for each in found if not isinstance(each, Frames)),
        warnings="\n".join(warnings.all),
        labels=" ".join(labels),
        species=frames and " ".join(labels[kind] for kind in frames[0].atype),
    )


def assert_frame(found, coord, cell, species=None, pbc=(True, True, True)):
    assert not found.errors
    (frame,) = found.frames
    np.testing.assert_allclose(frame.coord, coord, rtol=0, atol=1e-12)
    np.testing.assert_allclose(frame.cell[0], cell, rtol=0, atol=1e-12)
    assert tuple(frame.pbc[0]) == pbc and species in (None, found.species)
