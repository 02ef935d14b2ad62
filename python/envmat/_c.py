"""envmat.h for ctypes, which releases the GIL in each call. A test checks the layouts."""

import ctypes as c
from importlib import resources
from typing import Any

# After `pip install -e`, the library is not in the folder of this file.
library = c.CDLL(str(resources.files(__package__) / "libenvmat.so"))
library.envmat_version.restype = c.c_char_p
VERSION: str = library.envmat_version().decode()

DTYPES = {"float64": 1, "float32": 2, "int32": 3, "int64": 4}
SELECTIONS = {"by_type": 0, "pooled": 1, "mixed": 2}
BACKENDS = {"cpu": 0, "cuda": 1, "reference": 2}
MODES = {"float64": 0, "mixed": 1}
MODE_AS_TRAINED = 2
TEXT = 5
MEMORY_DEVICE = 3
BAD_INPUT, OUT_OF_MEMORY, BAD_FILE, FIRST_FRAME_FAULT = (10, 11, 19), (12, 13), 20, 30
NO_DEVICE, UNSUPPORTED, BAD_TYPE = 15, 16, 31
STATISTICS_WIDTH, DEVIATION_WIDTH = 5, 7


def _struct(name: str, *groups: tuple[Any, str]) -> Any:
    fields = [(member, kind) for kind, members in groups for member in members.split()]
    # Without slots, a misspelt member would become an attribute that C never sees.
    return type(f"envmat_{name}", (c.Structure,), {"_fields_": fields, "__slots__": ()})


def _versioned(name: str, *groups: tuple[Any, str]) -> Any:
    return _struct(name, (c.c_size_t, "struct_size"), *groups)


def new(struct: Any, **members: object) -> Any:
    return struct(c.sizeof(struct), **members)


Error = _struct(
    "error",
    (c.c_int64, "frame atom other_atom"),
    (c.c_int32, "status"),
    (c.c_char * 292, "message"),
)
Array = _struct(
    "array", (c.c_void_p, "data"), (c.c_size_t, "bytes pitch"), (c.c_int32, "dtype memory")
)
Params = _versioned(
    "params",
    (c.c_double, "rcut rcut_smth protection"),
    (c.POINTER(c.c_int32), "sel"),
    (c.c_int32, "ntypes selection switch_function radial_only strict"),
    (c.c_int32, "precision backend device threads isa"),
)
PlanInfo = _versioned("plan_info", (c.c_int32, "nnei ncol threads isa"), (c.c_char * 128, "name"))
Counters = _versioned(
    "counters",
    (c.c_uint64, "int_temp_bytes uint64_temp_bytes list_bytes staging_bytes pinned_bytes"),
    (c.c_uint64, "total_bytes allocations kernel_launches"),
    (c.c_uint64, "copies_to_device bytes_to_device copies_to_host bytes_to_host"),
    (c.c_uint64, "prefetches bytes_prefetched"),
    (c.c_double, "kernel_seconds copy_seconds"),
)
Candidates = _versioned(
    "candidates",
    (Array, "offsets indices"),
    (c.c_int64, "inum"),
    (c.c_void_p, "ilist numneigh firstneigh"),
    (c.c_uint32, "mask"),
    (c.c_int32, "unchanged"),
)
Batch = _versioned(
    "batch",
    (c.c_int64, "nframes natoms nghost"),
    (c.c_void_p, "frame_natoms frame_nghost"),
    (Array, "coord atype cell pbc"),
    (c.c_int64, "shared_atype"),
    (c.c_void_p, "frames"),
    (Array, "davg dstd"),
    (c.POINTER(Candidates), "candidates"),
    (Array, "nlist shift"),
    (c.c_void_p, "stream"),
)
Outputs = _versioned(
    "outputs", (Array, "em em_deriv rij nlist shift sw ntype frame_status statistics")
)
Report = _versioned(
    "report",
    (c.POINTER(c.c_int32), "max_neighbors_by_type"),
    (c.c_int64, "max_neighbors cut_rows"),
    (c.c_double, "min_distance"),
    (c.c_int64, "min_frame min_atom min_other_atom crowded_rows list_builds"),
)
ModelArray = _struct(
    "model_array",
    (c.c_char_p, "name"),
    (c.c_void_p, "data"),
    (c.c_int32, "dtype rank"),
    (c.c_int64 * 4, "shape"),
)
PotentialParams = _versioned(
    "potential_params",
    (c.c_void_p, "model"),
    (c.c_int32, "mode strict backend device threads isa"),
    (c.c_int64, "chunk_atoms"),
    (c.POINTER(c.c_int32), "types"),
    (c.POINTER(c.c_void_p), "others"),
    (c.c_int32, "ntypes nothers"),
    (c.POINTER(c.c_double), "charge_spin"),
    (c.c_double, "skin"),
)
PotentialInfo = _versioned(
    "potential_info",
    (c.c_char_p, "type_map"),
    (c.POINTER(c.c_int32), "sel"),
    (c.c_double, "rcut"),
    (c.c_int32, "ntypes nfparam naparam ndescriptor channels model_channels"),
    (c.c_int64, "table_bytes"),
    (c.c_double, "energy_error force_error table_distance"),
    (c.c_int64, "nmembers"),
    (c.c_int32, "mode takes_charge_spin"),
    (c.POINTER(c.c_int32), "selected"),
    (c.c_int32, "quantity nvalues"),
    (c.c_int64, "intensive"),
)

# The last argument of each function on a batch, other than envmat_compute.
ARGS = {
    "evaluate": _versioned(
        "evaluate_args",
        (Array, "fparam aparam energy force virial atom_energy atom_virial descriptor"),
        (Array, "frame_status"),
        (c.c_int32, "accumulate deterministic"),
        (Array, "member_energy member_force member_virial deviation atom_deviation"),
        (c.c_double, "relative relative_virial"),
        (c.c_int64, "deferred"),
        (Array, "value atom_value value_weights mapping"),
        (c.c_void_p, "exchange exchange_context"),
    ),
    "forces": _versioned(
        "forces_args",
        (Array, "net_deriv force virial atom_virial frame_status"),
        (c.c_int32, "accumulate deterministic"),
    ),
    "forces_grad": _versioned(
        "forces_grad_args", (Array, "grad_force grad_virial grad_net_deriv frame_status")
    ),
    "backward": _versioned(
        "backward_args", (Array, "grad_em grad_rij grad_sw grad_d frame_status")
    ),
    "double_backward": _versioned(
        "double_backward_args",
        (Array, "grad_em grad_sw grad_grad_d grad_grad_em grad_grad_rij grad_grad_sw"),
        (Array, "grad_d frame_status"),
    ),
}
