"""Small models that give no energy, for make_heads.py and the tests of its files."""

import dpa3_cases as dpa3
import dpa4c_cases
import graph_cases as tf
from model_cases import DESCRIPTOR, EXCLUDED, FLOAT32, SHORT, model, of, part

DIPOLE, POLAR = {"type": "dipole"}, {"type": "polar"}
DOS = {"type": "dos", "numb_dos": 5}
PROPERTY = {"type": "property", "property_name": "gap", "task_dim": 2}
FULL, SCALES = {"fit_diag": False}, {"scale": [0.5, 2.0, 3.0]}
LAYERS = {"attn_layer": 1, "attn": 5}

# NAME.pt of `dp --pt`, and NAME.dp
PYTORCH = {
    "dipole": model({}, DIPOLE | {"numb_fparam": 2}, atom_exclude_types=[1]),
    "dipole_hybrid": of(DESCRIPTOR | SHORT, part("se_atten_v2", **LAYERS), fitting=DIPOLE),
    "polar": model({"exclude_types": EXCLUDED}, POLAR | SCALES, atom_exclude_types=[2]),
    "polar_full": of(part("se_atten"), fitting=POLAR | FULL | {"scale": 1.7}),
    "polar_unshifted": model(FLOAT32, POLAR | FLOAT32 | {"shift_diag": False}),
    "dos": of(part("se_e3"), fitting=DOS | {"numb_aparam": 1}),
    "property": of(part("se_atten_v2"), fitting=PROPERTY | {"dim_case_embd": 2}),
    "intensive": model(
        {}, PROPERTY | {"intensive": True, "distinguish_types": False}, atom_exclude_types=[0]
    ),
    "dpa3_dipole": dpa3.model(dpa3.EXAMPLE, dpa3.SILUT, DIPOLE, atom_exclude_types=[1]),
    "dpa3_polar": dpa3.model(dpa3.DYNAMIC | {"sequential_update": True}, {}, POLAR | FULL | SCALES),
    "dpa3_dos": dpa3.model({"nlayers": 2}, {}, DOS | {"numb_fparam": 1}),
    "dpa3_property": dpa3.model(
        dpa3.SMOOTH, {"concat_output_tebd": True}, PROPERTY | {"intensive": True}
    ),
}
SCRIPTED = ("dipole", "polar", "polar_full", "dos", "intensive", "dpa3_dipole")  # as .pth too
EXPORTABLE = ("dipole", "polar", "dos", "property", "dpa3_property")  # as NAME.exportable.pt too
# NAME.pt of `dp --pt-expt`, and NAME.dp
DPA4C = {
    "dpa4c_dos": dpa4c_cases.model(fitting=DOS, atom_exclude_types=[2]),
    "dpa4c_property": dpa4c_cases.model(fitting=PROPERTY | {"intensive": True}),
}

TWO = {"sel_type": [0, 2]}
# NAME.pb
GRAPHS = {
    "dipole": tf.model(tf.FULL, fitting=DIPOLE | TWO),
    "dipole_attention": tf.model(tf.SMOOTH | LAYERS, fitting=DIPOLE | TWO),
    "dipole_hybrid": tf.model(tf.FULL | tf.ONE_SIDE, tf.FULL | SHORT, fitting=DIPOLE),
    "polar": tf.model(tf.FULL | tf.ONE_SIDE, fitting=POLAR | {"sel_type": [1, 2]} | SCALES),
    "polar_full": tf.model(
        tf.FULL | tf.ONE_SIDE | tf.SINGLE, fitting=POLAR | FULL | tf.SINGLE | {"shift_diag": False}
    ),
    "polar_mixed": tf.model(tf.MIXED, fitting=POLAR | FULL | TWO | SCALES),
    "dos": tf.model(tf.RADIAL | tf.ONE_SIDE, fitting=DOS | tf.PARAMETERS),
    "dos_mixed": tf.model(tf.MIXED, fitting=DOS),
}
COMPRESSED = "dipole"  # as NAME_compressed.pb too
CONVERTED = ("dipole", "polar")  # as NAME.from_pb.dp too
