import weakref

import numpy as np
import pytest
from support import CASES, WATER, assert_close, load_case, need_gpu, water

from envmat import EnvMat, FrameError

torch = pytest.importorskip("torch")

from envmat.torch import env_mat, search  # noqa: E402


@pytest.fixture(params=["cpu", "cuda"])
def put(request):
    if request.param == "cuda":
        need_gpu()
    return lambda array: torch.as_tensor(array, device=request.param)


@pytest.mark.parametrize("name", CASES)
def test_cases(name, put):
    settings, pbc, a = load_case(name)
    coord, cell = (put(a[key][None]).requires_grad_() for key in ("coord", "cell"))
    frames = coord, put(a["atype"]), cell, pbc
    settings |= {"davg": put(a["davg"]), "dstd": put(a["dstd"])}
    out = env_mat(*frames, **settings)
    for key, value in out._asdict().items():
        assert_close(value[0], a[key])

    searched = ("rcut", "sel", "ntypes", "selection")
    slots = search(*frames, **{key: settings[key] for key in searched})
    assert torch.equal(slots.nlist, out.nlist) and torch.equal(slots.shift, out.shift)
    from_slots = env_mat(*frames, **settings, **slots._asdict())
    net_deriv = put(a["net_deriv"][None])
    by_coord, by_cell = torch.autograd.grad(from_slots.em, (coord, cell), net_deriv)
    assert_close(-by_coord[0], a["force"])
    assert_close(-(by_coord.mT @ coord + by_cell.mT @ cell)[0], a["virial"])
    only_coord = env_mat(coord, frames[1], cell.detach(), pbc, **settings)
    assert_close(-torch.autograd.grad(only_coord.em, coord, net_deriv)[0][0], a["force"])


def small(put, variant):
    """A function of coordinates and cell, and a place to evaluate it."""
    random = np.random.default_rng(5)
    cell = np.eye(3) * 3.4 + random.uniform(-0.3, 0.3, (2, 3, 3))
    grid = np.array([[0, 0, 0], [0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]])
    coord = (grid + random.uniform(-0.1, 0.1, (2, 4, 3))) @ cell
    settings = {"rcut": 2.9, "rcut_smth": 1.0, "sel": [3, 4]} | {
        "full": {},
        "radial": {"radial_only": True, "protection": 0.1, "pbc": (True, False, True)},
        "mixed": {"sel": 7, "ntypes": 2, "exponential": True, "rcut_smth": 2.7},
        "ghosts": {"nghost": 2},
        "one cell": {},
    }[variant]
    norms = put(random.uniform(0.5, 1, (2, 2, 7, 1 if variant == "radial" else 4)))
    atype = put([[0, 1, 1, 0], [1, 0, -1, 1]])

    def function(coord, cell=None):
        return env_mat(coord, atype, cell, davg=norms[0], dstd=norms[1], **settings)[:3]

    given = {"ghosts": [coord], "one cell": [coord, cell[0]]}.get(variant, [coord, cell])
    return function, [put(array).requires_grad_() for array in given]


@pytest.mark.parametrize("variant", ["full", "radial", "mixed", "ghosts", "one cell"])
def test_gradcheck_and_gradgradcheck(put, variant):
    function, inputs = small(put, variant)
    # Sums by atomic additions differ in their last bits between runs.
    options = {"nondet_tol": 1e-12, "fast_mode": inputs[0].is_cuda}
    assert torch.autograd.gradcheck(function, inputs, **options)
    assert torch.autograd.gradgradcheck(function, inputs, **options)


def test_a_third_derivative_is_refused(put):
    function, (coord, cell) = small(put, "full")
    value = function(coord, cell)[0]
    for _ in range(2):
        (value,) = torch.autograd.grad(value.square().sum(), coord, create_graph=True)
    with pytest.raises(NotImplementedError, match="twice"):
        value.sum().backward()


def test_opcheck(put):
    coord, atype, cell = map(put, water(2))
    frames = coord[:, :12].clone().requires_grad_(), atype[:12], cell.requires_grad_(), None
    settings = 0, 5.0, 0.5, 0.0, [3, 5], 2, 0, False, False, False
    ops, dstd = torch.ops.envmat, put(np.full((2, 8, 4), 0.5))
    with torch.no_grad():
        em, rij, sw, nlist, shift = ops.env_mat(*frames, None, dstd, None, None, *settings)
    saved = rij, nlist, frames[1], dstd
    live = [tensor.clone().requires_grad_() for tensor in (rij, em, rij, sw)]
    for op, tensors in (
        (ops.search, frames),
        (ops.env_mat, (*frames, None, dstd, None, None)),
        (ops.env_mat, (*frames, dstd, None, nlist, shift)),
        (ops.force, (*saved, em)),
        (ops.backward, (live[0], *saved[1:], *live[1:])),
        (ops.double_backward, (*saved, em, sw, rij)),
    ):
        torch.library.opcheck(op.default, (*tensors, *settings))


def test_compile(put):
    def energy(coord, atype, cell):
        slots = search(coord, atype, cell, rcut=6.0, sel=[46, 92])
        out = env_mat(coord, atype, cell, **WATER, nlist=slots.nlist, shift=slots.shift)
        return out.em.square().sum() + out.sw.sum()

    compiled = torch.compile(energy, fullgraph=True)
    for nframes in (2, 3):
        coord, atype, cell = map(put, water(nframes))
        live = coord.requires_grad_(), cell.requires_grad_()
        values = [function(coord, atype, cell) for function in (compiled, energy)]
        assert_close(*values)
        for pair in zip(*(torch.autograd.grad(value, live) for value in values), strict=True):
            assert_close(*pair)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", ["make_fx", "jit"])
def test_a_trace_holds_the_operators(put, tracer):
    """Ordinary calls go past the dispatcher; a trace of those would replay without the kernels."""
    from torch.fx.experimental.proxy_tensor import make_fx

    coord, atype, cell = map(put, water(2))

    def function(coord):
        em = env_mat(coord, atype, cell[0], **WATER).em
        return torch.autograd.grad(em.square().sum(), coord)[0] if tracer == "make_fx" else em

    first, second = (frame[None].clone().requires_grad_() for frame in coord)
    traced = make_fx(function)(first) if tracer == "make_fx" else torch.jit.trace(function, first)
    assert_close(traced(second), function(second))


@pytest.mark.filterwarnings("ignore:.*performance drop")
def test_batched_gradients(put):
    function, (coord, cell) = small(put, "full")
    em = function(coord, cell.detach())[0]
    weights = put(np.random.default_rng(2).normal(size=(3, *em.shape)))
    each = [torch.autograd.grad(em, coord, w, retain_graph=True)[0] for w in weights]
    together = torch.autograd.grad(em, coord, weights, is_grads_batched=True)[0]
    assert_close(together, torch.stack(each))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_a_force_and_virial_loss_trains(put, dtype):
    coord, atype, cell = map(put, water(1))
    coord, cell = coord.to(dtype).requires_grad_(), cell.to(dtype).requires_grad_()

    def predict(weights):
        s = env_mat(coord, atype, cell, **WATER).em[..., 0]
        energy = weights[0] * s.sum() + weights[1] * s.square().sum()
        by_coord, by_cell = torch.autograd.grad(energy, (coord, cell), create_graph=True)
        return by_coord, (by_coord.mT @ coord + by_cell.mT @ cell) / 192

    truth, weights = put([0.3, -0.7]).to(dtype), put([1.0, 1.0]).to(dtype).requires_grad_()
    labels = [label.detach() for label in predict(truth)]
    optimizer = torch.optim.LBFGS([weights], line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = sum((p - t).square().mean() for p, t in zip(predict(weights), labels, strict=True))
        value.backward(inputs=[weights])
        return value

    optimizer.step(loss)
    assert_close(weights, truth, 1e-3)


def test_a_call_like_an_earlier_one_reads_its_own_tensors(put):
    """Its structs are used again, though not for tensors that only have the same shapes."""
    coord, atype, cell = water(8)
    op, random = EnvMat(**WATER, backend="reference"), np.random.default_rng(3)
    layouts = [
        put,
        put,
        lambda a: put(a.swapaxes(0, -1).copy()).transpose(0, -1),
        lambda a: torch._neg_view(put(-a)),
        lambda a: put(a.astype(np.int16 if a.dtype.kind == "i" else a.dtype)),
        lambda a: put(a.astype(np.int64 if a.dtype.kind == "i" else a.dtype)),
        put,
    ]
    for k, lay_out in enumerate(layouts):
        frames = coord[k : k + 2], np.stack([np.roll(atype, k), atype]), cell[k : k + 2]
        right = op(*frames)
        net_deriv = random.normal(size=right.em.shape)
        x, types, box = map(lay_out, frames)
        em = env_mat(x.requires_grad_(), types, box, **WATER).em
        assert_close(em, right.em)
        (gradient,) = torch.autograd.grad(em, x, lay_out(net_deriv))
        assert_close(-gradient, op.forces(right, net_deriv).force)


def test_no_tensor_is_kept_after_a_call(put):
    coord, atype, cell = map(put, water(5))
    em = env_mat(coord.requires_grad_(), atype, cell, **WATER).em
    (gradient,) = torch.autograd.grad(em.sum(), coord)
    watched = [weakref.ref(tensor) for tensor in (coord, atype, cell, em, gradient)]
    del coord, atype, cell, em, gradient
    assert [ref() for ref in watched] == [None] * 5


def test_faults_and_bad_arguments(put):
    coord, atype, cell = map(put, water(2))
    with pytest.raises(ValueError, match="detached"):
        env_mat(coord, atype, cell, **WATER, dstd=put(np.ones((2, 138, 4))).requires_grad_())
    with pytest.raises(ValueError, match="coord must be"):
        env_mat(coord.half(), atype, cell, **WATER)
    with pytest.raises(FrameError, match="frame 0, atom 0"):
        env_mat(coord, atype.long() + 2**32, cell, **WATER)
    coord[1, 7, 2] = np.inf
    with pytest.raises(FrameError, match="frame 1, atom 7"):
        env_mat(coord, atype, cell, **WATER)


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_data_loader_workers():
    coord, atype, cell = map(torch.as_tensor, water(16))

    def collate(frames):
        return search(coord[frames], atype, cell[frames], rcut=6.0, sel=[46, 92]).nlist

    right = collate(list(range(16)))
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
    loader = torch.utils.data.DataLoader(range(16), 8, collate_fn=collate, **options)
    assert torch.equal(torch.cat(list(loader)), right)
