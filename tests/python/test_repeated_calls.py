"""A call like an earlier one skips the checks. It must give what a first call gives."""

import copy
import weakref

import numpy as np
import pytest
from support import WATER, assert_close, host, water
from toy_models import lattice, toy_model

from envmat import EnvMat, Potential, _batch

PBC = [True, True, False]


@pytest.fixture
def checks(monkeypatch):
    """Has an entry for each batch that was checked."""
    original, seen = _batch.Batch.__init__, []
    monkeypatch.setattr(
        _batch.Batch, "__init__", lambda *a, **k: seen.append(None) or original(*a, **k)
    )
    return seen


FORMS = {
    "in place": lambda put, x, t, c: dict(coord=put(x), atype=put(t), cell=put(c)),
    "host arrays": lambda put, x, t, c: dict(coord=put(x), atype=t, cell=c, pbc=PBC),
    "one frame": lambda put, x, t, c: dict(coord=put(x[0]), atype=put(t), cell=put(c[0])),
    "converted": lambda put, x, t, c: dict(
        coord=put(np.dstack([x, x]).astype("f4"))[..., 3:],
        atype=put(t.astype("i2")),
        cell=put(c[0]),
        pbc=put(np.array(PBC)),
    ),
    "unequal": lambda put, x, t, c: dict(
        coord=put(x[0]), atype=put(t), cell=put(c), natoms=np.array([10, 17])
    ),
    "candidates": lambda put, x, t, c: dict(
        coord=put(x[0, :4]),
        atype=put(t[:4]),
        nghost=2,
        candidates=(put(np.array([0, 1, 2])), put(2 + t[:2])),
    ),
}


def frames(seed):
    coord, cell = lattice(2, seed)
    return coord, (np.arange(27, dtype="i4") + seed) % 2, cell


@pytest.mark.parametrize("form", FORMS)
def test_the_matrix_and_its_derivatives(form, put, checks):
    op = EnvMat(4.5, 0.5, [20, 20], dstd=np.full((2, 40, 4), 0.5))

    def results(op, seed):
        out = op(**FORMS[form](put, *frames(seed)))
        forces = op.forces(out, out.em)
        return out.em, out.nlist, forces.force, forces.virial, op.forces_grad(out, forces.force)

    found = [results(op, seed) for seed in range(3)]
    assert len(checks) == 1
    for seed, arrays in enumerate(found):
        for ours, right in zip(arrays, results(copy.deepcopy(op), seed), strict=True):
            assert_close(ours, right, 1e-5 if form == "converted" else 1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ntypes", [2, 6])
def test_a_potential(form, ntypes, put, checks, tmp_path):
    model = Potential(toy_model(tmp_path / "m.envmat", ntypes, nfparam=1, naparam=2))

    def call(model, seed):
        parameters = {"fparam": put(np.array([seed / 4])), "aparam": put(np.array([1.0, seed]))}
        return model(**FORMS[form](put, *frames(seed)), **parameters)

    found = [call(model, seed) for seed in (0, 2, 1)]
    assert len(checks) == (1 if ntypes == 2 else 2)  # other types, for the last
    for seed, result in zip((0, 2, 1), found, strict=True):
        right = call(copy.deepcopy(model), seed)
        assert_close(result.energy, right.energy)
        assert_close(result.force, right.force)
        assert result.report == right.report


def test_values_that_change_in_place(put):
    op, (coord, atype, cell) = EnvMat(4.5, 0.5, [20, 20]), frames(0)
    natoms, flags = np.array([10, 17]), np.ones((2, 3), "i4")
    for pbc in (flags, put(flags.copy())):
        for count, flag in ((10, 1), (10, 0), (20, 0), (10, 1)):
            natoms[:], pbc[...] = (count, 27 - count), flag
            given = put(coord[0]), atype, cell, pbc
            ours, right = (each(*given, natoms=natoms) for each in (op, copy.deepcopy(op)))
            assert_close(ours.em, right.em)
            assert_close(
                op.forces(ours, ours.em).virial, copy.copy(op).forces(right, ours.em).virial
            )


def test_what_differs_is_checked_again():
    op, (coord, atype, cell) = EnvMat(**WATER), water(1)
    out = op(coord, atype, cell, out=op(coord, atype, cell))
    transposed = coord.transpose(0, 2, 1).copy().transpose(0, 2, 1)
    frozen = coord.copy()
    frozen.flags.writeable = False
    for same in (transposed, coord.astype(">f8"), frozen, frozen):
        assert_close(op(same, atype, cell).em, out.em)
    with pytest.raises(ValueError, match="nghost"):
        op(coord, atype, cell, nghost=0.0)
    with pytest.raises(ValueError, match="atype holds"):
        op(coord, atype.astype("f4"), cell)
    out.em.flags.writeable = False
    with pytest.raises(ValueError, match="writable"):
        op(coord, atype, cell, out=out)


def test_no_array_is_kept(put, tmp_path):
    op, model = EnvMat(4.5, 0.5, [20, 20]), Potential(toy_model(tmp_path / "m.envmat", 2))
    for _ in range(2):
        given = [put(a) for a in frames(0)]
        out = op(*given)
        arrays = [*given, out.em, op.forces(out, out.em).force, model(*given).force]
        watched = [weakref.ref(array) for array in arrays]
        del given, out, arrays
        assert all(ref() is None for ref in watched)


def test_wait_reports_on_the_latest_call(put):
    op = EnvMat(6, 0.5, [1])
    for distance, dtype in ((2, "f8"), (3, "f4"), (4, "f8"), (5, "f4")):
        op(put(np.array([[0, 0, 0], [distance, 0, 0]], dtype)), np.zeros(2, int), wait=False)
        assert op.wait().min_distance == distance


@pytest.mark.parametrize("inference", [False, True])
def test_new_tensors_are_like_those_of_torch_empty(put, inference, tmp_path):
    torch = pytest.importorskip("torch")
    op, model = EnvMat(4.5, 0.5, [20, 20]), Potential(toy_model(tmp_path / "m.envmat", 2))
    coord, atype, cell = frames(0)
    if not isinstance(put(coord), torch.Tensor):
        pytest.skip("not PyTorch")
    for natoms in (27, 27, 0):
        given = put(coord[0, :natoms]), put(atype[:natoms]), put(cell[0])
        with torch.inference_mode(inference):
            for ours in (op(*given).em_deriv, op(*given).nlist, model(*given).energy):
                like = torch.empty(ours.shape, dtype=ours.dtype, device=given[0].device)
                assert (ours.stride(), ours.device) == (like.stride(), like.device)
                assert ours.is_inference() == inference


def test_autograd_sees_that_out_was_written_again():
    torch = pytest.importorskip("torch")
    op, given = EnvMat(**WATER), [torch.as_tensor(a) for a in water(1)]
    out = op(*given, out=op(*given))
    loss = (out.em * torch.ones((), requires_grad=True)).sum()
    assert host(op(*given, out=out).em).any()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
