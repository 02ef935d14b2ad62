import concurrent.futures
import copy
import gc
import multiprocessing
import pickle
import signal
import sys
import threading
import weakref

import numpy as np
import pytest
from support import (
    CASES,
    WATER,
    assert_close,
    candidate_rows,
    host,
    load_case,
    need_gpu,
    run,
    water,
    with_ghosts,
)

from envmat import EnvMat, FrameError, _c

SLOT_OUTPUTS = ("em", "em_deriv", "rij", "sw", "nlist", "shift")


@pytest.mark.parametrize("name", CASES)
def test_cases(name, put):
    settings, pbc, a = load_case(name)
    op = EnvMat(**settings, davg=a["davg"], dstd=a["dstd"])
    coord = put(a["coord"])
    out = op(coord, put(a["atype"]), put(a["cell"]), pbc, outputs=SLOT_OUTPUTS)
    for output in SLOT_OUTPUTS:
        assert type(getattr(out, output)) is type(coord)
        assert_close(getattr(out, output), a[output])
    for em_deriv in (out.em_deriv, None):
        out.em_deriv = em_deriv
        forces = op.forces(out, put(a["net_deriv"]))
        for result in ("force", "virial", "atom_virial"):
            assert_close(getattr(forces, result), a[result])
        gradient = op.forces_grad(out, put(a["grad_force"]), put(a["grad_virial"]))
        assert_close(gradient, a["grad_net_deriv"])


def test_batch_shapes_precision_and_report(put):
    coord, atype, cell = water(3)
    right = EnvMat(**WATER, backend="reference")(coord.astype("f4"), atype, cell)
    out = EnvMat(**WATER)(put(coord.astype("f4")), atype.tolist(), cell)
    assert tuple(out.em_deriv.shape) == (3, 192, 138, 4, 3) and out.sw is None
    assert host(out.em).dtype == np.float32
    assert_close(out.em, right.em, 1e-5)
    assert out.report == right.report
    used = right.nlist >= 0
    counts = used[..., :46].sum(2).max(), used[..., 46:].sum(2).max()
    assert out.report.max_neighbors_by_type == counts
    assert out.report.min_distance == pytest.approx(np.linalg.norm(right.rij[used], axis=1).min())


def test_arrays_are_used_in_place_and_buffers_again(put):
    coord, atype, cell = map(put, water(2))
    op = EnvMat(**WATER)
    out = op(coord, atype, cell, outputs=["em", "nlist"])
    em, allocations = out.em, op.counters.allocations
    assert all(out._source[1].arrays[n] is a for n, a in {"coord": coord, "cell": cell}.items())
    coord[0, 0, 0] += 0.1
    assert op(coord, atype, cell, out=out) is out and out.em is em and out.rij is None
    assert_close(em, EnvMat(**WATER)(host(coord), host(atype), host(cell)).em)
    assert op.counters.allocations == allocations > 0
    assert op.counters.bytes_to_device == op.counters.bytes_to_host == 0
    with pytest.raises(ValueError, match=r"out\.em must be .* shape \(1, 192, 138, 4\)"):
        op(coord[:1], atype, cell[:1], out=out)


def test_strided_arrays_are_converted(put):
    coord, atype, cell = water(2)
    xyzq = put(np.concatenate([coord, np.full((2, 192, 1), np.nan)], axis=2))
    skewed = cell + [[0, 0, 0], [1, 0, 0], [0, 2, 0]]
    transposed = put(skewed.swapaxes(1, 2).copy()).swapaxes(1, 2)
    out = EnvMat(**WATER)(xyzq[..., :3], put(atype.astype(np.int64)), transposed)
    assert_close(out.em, EnvMat(**WATER)(coord, atype, skewed).em)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i4", "u4", "i8", "u8"])
def test_integer_widths_and_byte_orders(dtype):
    coord, atype, cell = water(1)
    odd = np.frombuffer(b"x" + coord.tobytes(), offset=1).reshape(coord.shape)
    right = EnvMat(**WATER)(coord, atype, cell).em
    for given in (coord.astype(">f8"), np.asfortranarray(coord), odd, coord.tolist()):
        assert (EnvMat(**WATER)(given, atype.astype(dtype), cell[0]).em == right).all()


def test_wide_integers_do_not_wrap_around(put):
    coord, op = put(np.eye(2, 3)), EnvMat(**WATER)
    with pytest.raises(FrameError, match="atom 1: its type"):
        op(coord, put(np.array([0, 2**32])))
    with pytest.raises(FrameError, match="not an atom of the frame"):
        op(coord, [0, 1], candidates=([0, 1, 1], put(np.array([2**32 + 1]))))
    with pytest.raises(ValueError, match="sel"):
        EnvMat(6, 0.5, [2**32 + 4])


def test_frames_of_different_sizes(put):
    coord, atype, cell = water(3)
    sizes, pbc = [192, 0, 60], [[True] * 3, [False] * 3, [True, False, True]]
    op = EnvMat(**WATER)
    flat = put(np.concatenate([coord[0], coord[2, :60]]))
    out = op(flat, np.concatenate([atype, atype[:60]]), cell, pbc, natoms=sizes)
    last = op(coord[2, :60], atype[:60], cell[2], pbc[2])
    assert_close(out.em[192:], last.em)
    assert_close(op.forces(out, out.em).virial[2], op.forces(last, last.em).virial)


def test_candidates_ghosts_and_slots(put):
    (coord,), atype, (cell,) = water(1)
    op = EnvMat(**WATER)
    periodic = op(put(coord), atype, cell, outputs=SLOT_OUTPUTS)
    again = op(put(coord), atype, cell, nlist=periodic.nlist, shift=periodic.shift)
    assert_close(again.em, periodic.em)

    extended, types, owner = with_ghosts(coord, atype, cell, 7)
    rows = candidate_rows(extended, 192, 7)
    flat = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
    out = op(put(extended), types, nghost=len(types) - 192, candidates=flat)
    assert_close(out.em.sum(1), periodic.em.sum(1))
    folded = np.zeros((192, 3))
    np.add.at(folded, owner, host(op.forces(out, out.em, deterministic=True).force))
    assert_close(folded, op.forces(periodic, periodic.em, results=["force"]).force)


def test_statistics(put):
    coord, atype, cell = water(4)
    op = EnvMat(**WATER)
    out = op(put(coord[:2]), atype, cell[:2], outputs=["statistics"])
    sums = out.statistics + 0
    sums += op(put(coord[2:]), atype, cell[2:], out=out).statistics
    davg, dstd = map(host, op.finish_statistics(sums))
    em = op(coord, atype, cell).em[:, atype == 1]
    assert davg[1, 7] == pytest.approx([em[..., 0].mean(), 0, 0, 0])
    assert dstd[1, 7, :2] == pytest.approx([em[..., 0].std(), em[..., 1:].std()], rel=1e-6)


def test_a_fault_names_its_frame_and_spares_the_others(put):
    coord, atype, cell = water(3)
    coord[1, 5] = coord[1, 9]
    op = EnvMat(**WATER)
    with pytest.raises(FrameError, match="frame 1, atom 5") as caught:
        op(put(coord), atype, cell, outputs=["em", "frame_status"])
    fault = caught.value
    assert (fault.frame, fault.atom, fault.other_atom) == (1, 5, 9)
    assert host(fault.outputs.frame_status).tolist() == [0, fault.status, 0]
    sound = op(put(coord[2]), atype, cell[2])
    assert_close(fault.outputs.em[2], sound.em)
    assert sound.report.min_distance > 0.9
    assert pickle.loads(pickle.dumps(FrameError("text"))).args == ("text",)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"coord": np.zeros((2, 576))}, "coord has shape"),
        ({"coord": np.zeros((2, 192, 3), complex)}, "coord holds complex"),
        ({"atype": np.zeros(191, int)}, "atype has shape"),
        ({"atype": np.zeros(192)}, "atype holds float64"),
        ({"cell": np.zeros((3, 3, 3))}, "cell has shape"),
        ({"cell": None, "pbc": True}, "no cell"),
        ({"pbc": (True, False)}, "pbc has shape"),
        ({"natoms": [192, 192]}, "natoms"),
        ({"nghost": 193}, "nghost"),
        ({"outputs": ["forces"]}, "no output 'forces'"),
    ],
)
def test_bad_input(change, message):
    given = dict(zip(("coord", "atype", "cell"), water(2), strict=True))
    with pytest.raises(ValueError, match=message):
        EnvMat(**WATER)(**given | change)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"rcut_smth": 7}, "rcut_smth"),
        ({"sel": 120}, "needs ntypes"),
        ({"sel": [4.5, 3]}, "sel takes whole numbers"),
        ({"ntypes": 3}, "sel has 2 entries"),
        ({"selection": "nearest"}, "selection"),
        ({"backend": "hip"}, "backend"),
        ({"davg": np.zeros((138, 2, 4))}, "davg has shape"),
    ],
)
def test_bad_parameters(change, message):
    with pytest.raises(ValueError, match=message):
        EnvMat(**WATER | change)


def test_no_frames_and_no_atoms(put):
    op = EnvMat(6, 0.5, 10, ntypes=2)
    for shape in ((0, 5), (2, 0)):
        out = op(put(np.zeros((*shape, 3))), np.zeros(shape, int), np.eye(3) * 9)
        assert tuple(op.forces(out, out.em).force.shape) == (*shape, 3)


def test_threads_share_an_operator():
    coord, atype, cell = water(16)
    op = EnvMat(**WATER)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda k: op(coord[k], atype, cell[k]).em, range(16)))
    assert (np.stack(parts) == op(coord, atype, cell).em).all()


def test_the_gil_is_released():
    frames, op = water(16), EnvMat(**WATER, backend="reference")
    em = op(*frames, outputs=["em"])
    em.em[...] = np.nan
    worker = threading.Thread(target=lambda: op(*frames, out=em))
    worker.start()
    half_done = False
    while worker.is_alive():
        half_done |= not np.isnan(em.em[0, 0, 0, 0]) and np.isnan(em.em[-1, -1, 0, 0])
    assert half_done


def total(op):
    return op(*water(8)).em.sum()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_children_and_pickles():
    op = EnvMat(**WATER, threads=4, dstd=np.full((2, 138, 4), 2))
    right = total(op)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(total, [op, op]).get(timeout=120) == [right, right]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda out: pickle.loads(pickle.dumps(out))])
@pytest.mark.parametrize("form", ["equal", "unequal", "candidates"])
def test_copied_outputs_serve_for_forces(put, form, clone):
    coord, atype, cell = water(2)
    op = EnvMat(**WATER, dstd=np.full((2, 138, 4), 2))
    if form == "equal":
        out = op(put(coord), atype, cell)
    elif form == "unequal":
        out = op(put(coord[0]), atype, cell, natoms=[100, 92])
    else:
        out = op(put(coord[0, :3]), atype[:3], candidates=([0, 2, 3, 3], [1, 2, 0]))
    right, report, copied = op.forces(out, out.em), out.report, clone(out)
    del out
    assert copied.report == report
    assert_close(op.forces(copied, copied.em).force, right.force)
    assert_close(clone(right).virial, right.virial, 0)


def describe(op, spoil):
    coord, atype, cell = water(2)
    coord[1, 7] += np.nan if spoil else 0
    return op(coord, atype, cell)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_results_and_faults_come_back_from_a_pool():
    op = EnvMat(**WATER)
    right = describe(op, False)
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        out, fault = (
            pool.submit(describe, op, False).result(),
            pool.submit(describe, op, True).exception(),
        )
    assert_close(op.forces(out, out.em).force, op.forces(right, right.em).force)
    assert isinstance(fault, FrameError) and (fault.status, fault.frame, fault.atom) == (30, 1, 7)
    assert "frame 1, atom 7" in str(fault) and (fault.outputs.em[0] == right.em[0]).all()


def test_a_caught_fault_frees_its_arrays_at_once():
    gc.disable()
    try:
        try:
            describe(EnvMat(**WATER), True)
        except FrameError as fault:
            em = weakref.ref(fault.outputs.em)
        assert em() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("exception", [KeyboardInterrupt, TimeoutError])
@pytest.mark.parametrize("during", ["envmat_compute", "envmat_wait"])
@pytest.mark.parametrize("distance", [1, 0])
def test_an_interrupted_call_is_in_no_report(put, monkeypatch, exception, during, distance):
    op, original = EnvMat(6, 0.5, [1]), getattr(_c.library, during)

    def pair(r):
        return op(put(np.array([[0.0, 0, 0], [r, 0, 0]])), [0, 0])

    def interrupted(*arguments):
        if during == "envmat_compute":
            original(*arguments)
        raise exception

    for after, expected in ((lambda: pair(3).report, 3), (op.wait, np.inf)):
        with monkeypatch.context() as patch, pytest.raises(exception):
            patch.setattr(_c.library, during, interrupted)
            pair(distance)
        assert after().min_distance == expected


def test_a_real_signal():
    frames, op = water(64), EnvMat(**WATER, backend="reference")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        while True:
            op(*frames, outputs=["nlist"])
    signal.signal(signal.SIGALRM, previous)
    assert op([[0, 0, 0], [3, 0, 0]], [0, 0]).report.max_neighbors == 1


def test_a_refusal_leaves_earlier_calls_in_the_report():
    op, pair = EnvMat(6, 0.5, [1]), ([[0, 0, 0], [3, 0, 0]], [0, 0])
    op(*pair, wait=False)
    with pytest.raises(ValueError, match="cell"):
        op(*pair, np.eye(3) * 9, candidates=([0, 1, 2], [1, 0]))
    assert op.wait().min_distance == 3


def test_plans_are_made_only_on_the_gpu_that_is_used(monkeypatch):
    """A stand-in for a machine with two GPUs, which runs their plans on the CPU."""
    original, devices = _c.library.envmat_plan_create, []

    def create(params, plan, error):
        if params._obj.backend == _c.BACKENDS["cuda"]:
            if params._obj.device >= 2:
                error._obj.status = _c.NO_DEVICE
                return _c.NO_DEVICE
            devices.append(params._obj.device)
            params._obj.backend = params._obj.device = 0
        return original(params, plan, error)

    monkeypatch.setattr(_c.library, "envmat_plan_create", create)
    monkeypatch.setattr("envmat._engine.count_gpus", lambda: 2)
    op = EnvMat(**WATER, backend="cuda")
    op.wait()
    op.finish_statistics(np.zeros((2, 5)))
    assert devices == []
    op = pickle.loads(pickle.dumps(EnvMat(**WATER, device=1)))
    out = op(*water(1))
    op.forces(out, out.em)
    assert set(devices) == {1}
    with pytest.raises(RuntimeError):
        EnvMat(**WATER, device=2)
    with pytest.raises(ValueError, match="backend is 'cpu'"):
        EnvMat(**WATER, backend="cpu", device=0)
    with pytest.raises(ValueError, match="rcut_smth"):
        EnvMat(6, 7, [1], backend="cuda")


def test_a_workspace_with_unreported_calls_is_not_dropped(monkeypatch):
    monkeypatch.setattr("envmat._engine.Engines.MOST", 1)
    op, (coord, atype, cell) = EnvMat(**WATER), water(1)
    op(coord, atype, cell, wait=False)
    first = op._engines.latest
    op(coord.astype(np.float32), atype, cell)
    assert first in op._engines.made.values()


def test_a_pickle_of_a_later_release_is_refused():
    with pytest.raises(ValueError, match="later release"):
        EnvMat(**WATER).__setstate__({"_format": 99})


def test_import_needs_only_numpy():
    code = "import sys; before = {*sys.modules}; import envmat; print(*{*sys.modules} - before)"
    loaded = {name.split(".")[0] for name in run(sys.executable, "-c", code).stdout.split()}
    assert loaded - sys.stdlib_module_names == {"envmat", "numpy"}


@pytest.mark.parametrize("choice", [{"backend": "cuda"}, {"device": 0}])
def test_host_arrays_on_the_gpu(choice):
    need_gpu()
    op = EnvMat(**WATER, **choice)
    assert_close(op(*water(2)).em, EnvMat(**WATER)(*water(2)).em)
    assert op.counters.bytes_to_host > 0


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_calls_follow_the_current_stream(framework):
    need_gpu()
    xp, torch = pytest.importorskip(framework), pytest.importorskip("torch")
    place = {"device": "cuda"} if framework == "torch" else {}
    coord, atype, cell = (xp.asarray(array, **place) for array in water(2))
    op, late = EnvMat(**WATER), coord * np.nan
    out = op(coord, atype, cell)
    right, stream = host(out.em), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)  # work on any other stream would see NaN
    with torch.cuda.stream(stream) if place else xp.cuda.ExternalStream(stream.cuda_stream):
        late[...] = coord
        assert op(late, atype, cell, out=out, wait=False).report is None
        assert op.wait().max_neighbors > 0
        assert (host(out.em) == right).all()
        late[1, 3] = np.nan
        op(late, atype, cell, out=out, wait=False)
        with pytest.raises(FrameError, match="frame 1, atom 3"):
            op.wait()
