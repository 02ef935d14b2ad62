"""Dipoles, polarisabilities, densities of states and properties in Python, against DeePMD-kit."""

import pickle

import head_cases as cases
import numpy as np
import pytest
from deepmd_c_client import frames
from graph_support import Graph
from head_support import assert_within, made
from head_support import backend as backend
from head_support import models as models
from made_models import as_yaml, package, tree_of, unsigned
from potential_support import TOLERANCE, both_modes, shared_model
from support import need_gpu

from envmat import Potential, Property
from envmat.ase import Calculator
from envmat.infer import DeepEval, DeepPot, DeepPotential
from envmat.infer.deep_dipole import DeepDipole
from envmat.infer.deep_dos import DeepDOS
from envmat.infer.deep_polar import DeepPolar
from envmat.infer.deep_property import DeepProperty
from envmat.infer.deep_tensor import DeepTensor

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FULL = ("value", "force", "virial", "atom_value", "atom_virial")
# Each file, with the one that DeePMD-kit's results are for.
FILES = {f"{n}.{s}": f"{n}.pt" for n in (*cases.PYTORCH, *cases.DPA4C) for s in ("pt", "dp")}
FILES |= {f"{name}.pth": f"{name}.pt" for name in cases.SCRIPTED}
FILES |= {f: f for f in (f"{name}.exportable.pt" for name in cases.EXPORTABLE)}
FILES |= {f: f for f in (f"{n}.pb" for n in (*cases.GRAPHS, f"{cases.COMPRESSED}_compressed"))}
SINGLE = ("polar_unshifted.pt", "polar_full.pb")  # whose results DeePMD-kit has rounded


def check(path, results, tolerance, **options):
    expected, model = dict(np.load(f"{results}.npz")), DeepEval(path, **options)
    frame = [expected.pop(name) for name in ("coord", "cell", "atype")]
    more = {name: expected.pop(name) for name in ("fparam", "aparam") if name in expected}
    if isinstance(model, DeepTensor):
        found = dict(zip(FULL, model.eval_full(*frame, atomic=True, **more), strict=True))
        for name, atomic in {"atom_value": True, "value": False}.items():
            alone = model.eval(*frame, atomic=atomic, **more)
            assert_within(alone, expected[name], tolerance)
            # A GPU takes the neighbours in the order in which it finds them.
            assert options["backend"] == "cuda" or np.array_equal(alone, found[name])
    else:
        found = dict(zip(("value", "atom_value"), model.eval(*frame, True, **more), strict=True))
        assert len(model.eval(*frame, **more)) == 1
    if "dpa3" in results.name and "atom_virial" in expected:  # DeePMD-kit shares it out otherwise
        del expected["atom_virial"]
        assert_within(found["atom_virial"].sum(2), expected["virial"], tolerance)
    for name, values in expected.items():
        assert_within(found[name], values, tolerance)


def check_file(name, backend, precision):
    tolerance = TOLERANCE["mixed" if FILES[name] in SINGLE else precision]
    check(made(name), made(FILES[name]), tolerance, backend=backend, precision=precision)


@pytest.mark.parametrize("name", FILES)
def test_every_option_and_format_on_the_reference(name):
    check_file(name, "reference", "float64")


@both_modes
@pytest.mark.parametrize("name", FILES)
def test_every_option_and_format(name, backend, precision):
    check_file(name, backend, precision)


@pytest.mark.parametrize("name", cases.EXPORTABLE)
def test_files_of_the_exportable_back_end_have_slots(name, backend, tmp_path):
    tree = unsigned(tree_of(made(f"{name}.dp")))
    for file in (as_yaml(tree, tmp_path), package(tree, "nlist", tmp_path)):
        check(file, made(f"{name}.exportable.pt"), 1e-7, backend=backend)


@both_modes
@pytest.mark.parametrize(
    ("name", "kind"), [("pbtio3_dipole", DeepDipole), ("water_polar", DeepPolar)]
)
def test_published_models(name, kind, backend, precision):
    path = shared_model(name)
    expected = np.load(path.with_name("expected.npz"))
    model = kind(path, backend=backend, precision=precision)
    frame = expected["coord"], expected["cell"], expected["atype"].ravel()
    names = "property", "property_force", "property_virial", "atom_property"
    found = dict(zip(names, model.eval_full(*frame, atomic=True), strict=False))
    for key in names if kind is DeepDipole else names[-1:]:  # DeePMD-kit 0.x gave no more
        assert_within(found[key], expected[key].reshape(found[key].shape), TOLERANCE[precision])


def test_a_conversion_from_tensorflow_is_the_same_model_or_is_refused():
    given = np.load(made("dipole.pb.npz"))
    loose = given["coord"][0], given["atype"], given["cell"][0]
    trained, converted = (Property(made(f))(*loose) for f in ("dipole.pb", "dipole.from_pb.dp"))
    assert_within(converted.value, trained.value, 1e-6)
    with pytest.raises(ValueError, match="a polarisability.*changed the model.*original .pb"):
        Property(made("polar.from_pb.dp"))


@pytest.mark.parametrize("name", ["dipole", "polar", "dos"])
def test_a_graph_that_does_more_to_its_values_is_refused(name, tmp_path):
    graph = Graph(made(f"{name}.pb"))
    graph.insert(graph.nodes["o_atom_dos" if name == "dos" else f"o_{name}"].input[0], "Square")
    with pytest.raises(ValueError, match="does not support the graph's node .inserted"):
        Property(graph.save(tmp_path))


def test_each_kind_gets_its_class(models):
    kinds = {"energy": DeepPot, "dipole": DeepDipole, "polar": DeepPolar, "dos": DeepDOS}
    for name, kind in (kinds | {"gap": DeepProperty}).items():
        model = DeepPotential(models / f"{name}.envmat")
        assert type(model) is type(pickle.loads(pickle.dumps(model))) is kind
    assert (model.get_var_name(), model.task_dim, model.get_intensive()) == ("gap", 2, True)
    assert DeepTensor(models / "polar.envmat").get_sel_type() == [0, 2]
    assert DeepDOS(models / "dos.envmat").numb_dos == 6


@pytest.mark.parametrize(
    ("door", "name", "words"),
    [
        (Potential, "dipole", "gives a dipole, and not an energy; run it with Property"),
        (Calculator, "polar", "gives a polarisability, and not an energy"),
        (lambda path: Calculator(Property(path)), "dos", "gives a density of states, and not an"),
        (
            lambda path: Potential([path.with_stem("energy"), path]),
            "gap",
            "gap.envmat gives a prop",
        ),
        (DeepPot, "dipole", "gives a dipole, and not an energy"),
        (DeepDipole, "polar", "gives a polarisability, and not a dipole"),
        (DeepTensor, "dos", "and not a dipole or a polarisability"),
        (Property, "energy", "gives an energy, and not a dipole.*run it with Potential"),
    ],
)
def test_a_model_of_the_wrong_kind_is_named(models, door, name, words):
    with pytest.raises(ValueError, match=words):
        door(models / f"{name}.envmat")


@pytest.mark.parametrize("name", ["dipole", "polar", "gap"])
def test_derivatives_by_positions_and_by_the_cell(models, name, backend):
    model, (coord, atype, cell) = Property(models / f"{name}.envmat", backend=backend), frames(2)
    random, step = np.random.default_rng(0), 1e-5
    way, strain = random.normal(size=coord.shape), random.normal(size=(3, 3))
    strain += strain.T

    def slope(change):
        ends = [
            model(coord + change(coord) * s, atype, cell + change(cell) * s) for s in (step, -step)
        ]
        return (ends[0].value - ends[1].value) / (2 * step)

    found = model(coord, atype, cell, outputs=["force", "virial", "atom_virial"])
    moved = slope(lambda x: way if x is coord else np.zeros(x.shape))
    assert_within(-np.einsum("fika,fia->fk", found.force, way), moved, 1e-6)
    assert_within(
        -np.einsum("fkab,ab->fk", found.virial, strain), slope(lambda x: x @ strain), 1e-6
    )
    assert_within(found.atom_virial.sum(1), found.virial, 1e-12)
    assert model(coord, atype, cell).force is None


def test_unequal_frames_of_many_types_are_as_each_alone(models, backend):
    model, (coord, atype, cell) = Property(models / "many.envmat", backend=backend), frames(4)
    parts = [(coord[k, : 27 - k], atype[: 27 - k] + 3 * k, cell[k]) for k in range(4)]
    outputs = ["atom_value", "force"]
    joined = [np.concatenate(arrays) for arrays in list(zip(*parts, strict=True))[:2]]
    whole = model(*joined, cell, natoms=[27, 26, 25, 24], outputs=outputs)
    each = [model(*part, outputs=outputs) for part in parts]
    assert_within(whole.value, np.array([one.value for one in each]), 1e-7)
    for name in outputs:
        expected = np.concatenate([getattr(one, name) for one in each])
        assert_within(getattr(whole, name), expected, 1e-7)


def test_deep_eval_takes_a_gpu_if_there_is_one(models):
    need_gpu()
    assert DeepEval(models / "dipole.envmat").potential._place(None) == ("cuda", 0)


def test_tensors_give_tensors(models, backend):
    torch = pytest.importorskip("torch")
    model, given = Property(models / "gap.envmat"), frames(2)
    found = model(*(torch.as_tensor(array, device=backend) for array in given), outputs=["force"])
    assert found.force.device.type == backend
    expected = Property(models / "gap.envmat", backend=backend)(*given, outputs=["force"])
    assert_within(found.force.cpu().numpy(), expected.force, 1e-12)
