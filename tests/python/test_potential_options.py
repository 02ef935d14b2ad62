"""Models that the real DeePMD-kit makes, with each of its options, against its own results."""

import contextlib
import sys
import zipfile

import numpy as np
import pytest
from made_models import made_file, package, run_on, tree_of, unsigned
from model_cases import COMPILED, ELEMENTS, EXPORTABLE, HEADS, REFUSED, RUNNING, SCRIPTED, TYPE_MAP
from potential_support import (
    PARTS,
    TOLERANCE,
    assert_accurate,
    both_modes,
    every_backend,
    potential,
)
from support import run

import envmat
from envmat._convert import read_arrays

# These take all neighbours in the exportable back end.
SLOTLESS = ("concat_excluded", "strip_one_side", "se_atten_v2", "configurations")
SLOTLESS += ("attention_concat_smooth", "attention_strip")


def files(cases):
    return [f"{name}.{suffix}" for suffix, names in cases.items() for name in names]


def assert_runs_as_in_deepmd(model, path, cut=True, type_map=TYPE_MAP):
    with pytest.warns(RuntimeWarning, match="more neighbours") if cut else contextlib.nullcontext():
        result, expected = run_on(model, f"{path}.npz", [*PARTS, "descriptor"])
    assert result.report.min_distance == pytest.approx(0.5)
    assert bool(result.report.cut_rows) == cut
    assert result.report.max_neighbors > 36  # the sum of sel; the rules for cut rows then differ
    assert model.type_map == tuple(type_map)
    single = path.stem.endswith("float32")
    if path.stem == "zbl_excluded":  # DeePMD-kit's is not the one that its own network gets
        del expected["descriptor"]
    assert_accurate(result, expected, TOLERANCE["mixed" if single else model.precision])


@every_backend
@both_modes
@pytest.mark.parametrize("name", files(RUNNING))
def test_results_are_deepmds(name, precision, backend):
    assert_runs_as_in_deepmd(
        potential(made_file(name), backend, precision=precision), made_file(name)
    )


def other_formats(path):
    made = {".yaml": "zbl" not in path.stem, ".pt": True, ".pth": path.stem in SCRIPTED}
    return [path.with_suffix(suffix) for suffix, there in made.items() if there]


@pytest.mark.parametrize("name", RUNNING["dp"])
def test_other_formats(name):
    for path in other_formats(made_file(f"{name}.dp")):
        assert_runs_as_in_deepmd(potential(path, "reference"), made_file(f"{name}.dp"))


@every_backend
@both_modes
@pytest.mark.parametrize("name", EXPORTABLE)
def test_checkpoints_of_the_exportable_back_end(name, precision, backend):
    path = made_file(f"{name}.exportable.pt")
    model = potential(path, backend, precision=precision)
    assert_runs_as_in_deepmd(model, path, cut=name not in SLOTLESS)


@every_backend
@both_modes
@pytest.mark.parametrize("suffix", [".pth", ".dp"])
def test_compressed_models(suffix, precision, backend):
    path = made_file("compressed.dp")
    model = potential(path.with_suffix(suffix), backend, precision=precision)
    assert_runs_as_in_deepmd(model, path)


@pytest.mark.parametrize(
    "name", ["parameters", "default_fparam", "excluded_pairs", "hybrid_mixed", *SLOTLESS]
)
def test_the_tree_in_a_package(name, tmp_path):
    tree = tree_of(made_file(f"{name}.yaml"))
    model = potential(package(tree, "nlist", tmp_path), "reference")
    assert_runs_as_in_deepmd(model, made_file(f"{name}.dp"))
    if name in SLOTLESS:
        model = potential(package(unsigned(tree), "graph", tmp_path), "reference")
        assert_runs_as_in_deepmd(model, made_file(f"{name}.exportable.pt"), cut=False)
    with pytest.raises(ValueError, match="does not support packages in the form 'new'"):
        envmat.Potential(package(tree, "new", tmp_path))


@every_backend
@both_modes
def test_a_pair_table_with_distant_neighbours_alone(precision, backend):
    """From 4.6 on, `dp --pt` goes back to the table, and the exportable back end does not."""
    jumps = []
    for name in ("far_table.pt", "far_table.exportable.pt"):
        model = potential(made_file(name), backend, precision=precision)
        result, expected = run_on(model, made_file(f"{name}.npz"))
        assert_accurate(result, expected, TOLERANCE[precision])
        jumps.append(abs(result.energy[-1] - result.energy[1]))
    assert jumps[0] > 1 > jumps[1]


@every_backend
@both_modes
def test_a_compiled_package(precision, backend):
    path = made_file(f"{COMPILED}.pt2")
    assert_runs_as_in_deepmd(potential(path, backend, precision=precision), path, cut=False)


@every_backend
@both_modes
def test_a_model_of_all_elements(precision, backend):
    path = made_file("periodic_table.pt")
    model = potential(path, backend, precision=precision)
    assert_runs_as_in_deepmd(model, path, type_map=ELEMENTS)


def test_every_elements_electron_configuration():
    path = made_file("periodic_table.pt")
    expected = np.load(f"{path}.npz")["type_embedding"][:118]
    np.testing.assert_allclose(read_arrays(path)["descriptor.1.values"], expected, atol=1e-14)


def command(*arguments, ok=True):
    return run(sys.executable, "-m", "envmat", *arguments, ok=ok)


def test_a_model_of_all_elements_is_measured_on_a_few(tmp_path):
    path, target = made_file("periodic_table.pt"), tmp_path / "all.envmat"
    assert "types H He Li alone, of 118" in command("convert", path, "-o", target).stdout
    assert target.stat().st_size < 20e6
    printed = command("info", target, "--types", "U,O").stdout
    assert "types O U alone, of 118" in printed
    assert "DPA-1 without attention, rcut 4.3" in printed
    assert (
        "names Xx, which is not a type" in command("info", path, "--types", "Xx", ok=False).stderr
    )


def test_info_describes_each_part_or_says_why_not():
    lines = command("info", made_file("zbl_excluded.dp").with_suffix(".pth")).stdout.splitlines()
    assert lines[: lines.index("")] == [
        "types       O H Na",
        "descriptor  DPA-1 without attention, rcut 4.3, rcut_smth 0.7",
        "sel         30 for all types; a cut row keeps the nearest",
        "embedding   9 > 3 > 6, tanh; axis_neuron 2; type embedding as input",
        "descriptor  the centre's type embedding, 4 numbers",
        "descriptor  se_e2_r, rcut 3.4, rcut_smth 1.1",
        "sel         5 15 4; a cut row keeps the nearest of all types, as in DeePMD-kit's PyTorch "
        "back end",
        "embedding   1 > 3 > 6, tanh",
        "fitting     22 > 8 > 8 > 1, tanh",
        "pair table  gives way to the networks from 0.4 to 2.6, smin_alpha 0.1",
        "trained in  float64",
    ]
    printed = command("info", made_file("attention.dp")).stdout
    assert "descriptor  DPA-1, rcut 4.3" in printed
    assert "attention   2 x 5; not smooth; attn_dotr" in printed
    message = command("info", made_file("lmax.dp"), ok=False).stderr
    assert "lmax.dp: envmat does not support DPA-1 with lmax above 1" in message


def test_a_head_of_a_multi_task_checkpoint(tmp_path):
    path, target = made_file("heads.pt"), tmp_path / "head.envmat"
    with pytest.raises(ValueError, match="the heads water, salt; .* `envmat convert --head`"):
        envmat.Potential(path)
    for head in HEADS:
        command("convert", path, "--head", head, "-o", target)
        assert_runs_as_in_deepmd(potential(target, "reference"), path.with_name(head))
    with pytest.raises(ValueError, match="the heads water, salt"):
        read_arrays(path, "oil")
    for other in (made_file("se_e3.dp"), *other_formats(made_file("se_e3.dp"))):
        with pytest.raises(ValueError, match="no heads"):
            read_arrays(other, "water")


@pytest.mark.parametrize(
    ("file", "known"),
    [
        ("many_options.pth", b"set_davg_zero"),
        ("many_options.pth", b"use_timestep"),
        ("many_options.pt", b"rcond"),
        ("many_options.pt", b"out_std"),
        ("hybrid_mixed.pth", b"numb_descrpt"),
        ("hybrid_mixed.pth", b"scaling_factor"),
        ("hybrid_mixed.pth", b"padding"),
        ("hybrid_mixed.pt", b"attn_dotr"),
        ("zbl.pth", b"tab_file"),
        ("zbl.pth", b"zbl_weight"),
        ("zbl.exportable.pt", b"out_std"),
    ],
)
def test_an_unknown_attribute_option_or_tensor_is_refused(file, known, tmp_path):
    with (
        zipfile.ZipFile(made_file("heads.pt").with_name(file)) as source,
        zipfile.ZipFile(tmp_path / "edited", "w") as edited,
    ):
        for name in source.namelist():
            edited.writestr(name, source.read(name).replace(known, known.upper()))
    with pytest.raises(ValueError, match=f"does not support the option '{known.decode().upper()}'"):
        envmat.Potential(tmp_path / "edited")


@pytest.mark.parametrize("name", REFUSED)
def test_other_models_are_refused_by_name(name):
    for path in [made_file(f"{name}.dp"), *other_formats(made_file(f"{name}.dp"))]:
        with pytest.raises(ValueError, match=f"(?i)does not support.*{REFUSED[name][1]}"):
            envmat.Potential(path)


@pytest.mark.filterwarnings("ignore:atoms have more")
def test_parameters_may_be_shared():
    model = envmat.Potential(made_file("parameters.dp"))
    frames = [
        np.load(f"{made_file('parameters.dp')}.npz")[key] for key in ("coord", "atype", "cell")
    ]
    fparam, aparam = [0.5, -1], np.linspace(-1, 1, 81).reshape(27, 3)
    assert (model.nfparam, model.naparam) == (2, 3)
    for shared in (aparam, aparam[0]):
        full = {"fparam": [fparam] * 3, "aparam": np.broadcast_to(shared, (3, 27, 3))}
        energy = model(*frames, fparam=fparam, aparam=shared).energy
        np.testing.assert_allclose(energy, model(*frames, **full).energy, rtol=1e-13)
    with pytest.raises(ValueError, match="fparam"):
        model(*frames, aparam=aparam)
    with pytest.raises(ValueError, match=r"aparam has shape \(3, 27\)"):
        model(*frames, fparam=fparam, aparam=aparam.T)
    with pytest.raises(envmat.FrameError) as raised:
        model(*frames, fparam=[fparam, [np.nan, 0], fparam], aparam=aparam)
    assert raised.value.frame == 1
