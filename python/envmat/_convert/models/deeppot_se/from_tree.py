"""Reads a model of this family from a tree, with its pair table."""

import dataclasses
from typing import Any

from ...refusals import Unsupported
from ...tree import Form, Tree
from ...tree.options import Options
from ..neighbors import PAIR_IGNORED, PairTable, pair_rule
from ..tree_fitting import ATOMIC, TRAINING, out_bias, read_fitted, require_standard_model
from .conversions import check_tree
from .descriptors import read_parts
from .model import Descriptor, Model

_LEAST_SUM = 1e-20  # `dp --pt` divides the soft minimum by no less


def read_model(tree: Tree) -> Model:
    node = tree.model
    model = _with_pair_table(tree) if node.get("type") == "zbl" else _standard(tree, ())
    check_tree(tree, model)
    fittings, table = list(model.fittings), model.pair_table
    for t in node.get("atom_exclude_types") or ():
        fittings[t], model.energy_bias[t] = None, 0
        if table and table.bias is not None:
            table.coefficients[t] = table.bias[t] = 0
    return dataclasses.replace(model, fittings=fittings)


def _standard(tree: Tree, ignored_pairs: Any, biased: bool = True, alone: bool = True) -> Model:
    require_standard_model(tree.model, alone)
    parts = read_parts(tree, [*ignored_pairs, *(tree.model.get("pair_exclude_types") or ())])
    assert isinstance(parts[0], Descriptor)
    return Model(parts=parts, **vars(read_fitted(tree.model, len(parts[0].sel), tree.form, biased)))


def _with_pair_table(tree: Tree) -> Model:
    read = f"{ATOMIC} models sw_rmin sw_rmax smin_alpha"
    outer = Options("the model", tree.model, 2, read, f"{TRAINING} weights")
    networks, pairs = outer["models"]
    # Only `dp --pt` adds the biases of the two models within, and a table has no graph form.
    pytorch = tree.form is Form.PYTORCH
    within = dataclasses.replace(tree, model=networks, form=tree.form if pytorch else Form.LISTS)
    model = _standard(within, outer.get("pair_exclude_types") or (), biased=pytorch, alone=False)
    table = Options("the pair table", pairs, 2, f"{ATOMIC} tab rcut sel", TRAINING)
    for inner in (networks, pairs):
        excludes = inner.get("atom_exclude_types") or inner.get("pair_exclude_types")
        if excludes or inner["type_map"] != outer["type_map"]:
            raise Unsupported("a pair table whose types or exclusions differ from the networks'")
    source = "rmin rmax hh ntypes rcut nspline vdata"
    splines = Options("the pair table", table["tab"], 1, "tab_info tab_data", source)
    ntypes, (start, step, *_) = len(model.fittings), splines["tab_info"]
    bias = out_bias(outer, ntypes)
    model.energy_bias += bias
    model.pair_table = PairTable(
        rcut=table["rcut"],
        sel=[table["sel"]] + [0] * (ntypes - 1),
        selection="mixed",
        pair_rule=pair_rule(ntypes, outer.get("pair_exclude_types"), PAIR_IGNORED),
        start=start,
        step=step,
        coefficients=splines["tab_data"].reshape(ntypes, ntypes, -1, 4)[..., ::-1].copy(),
        alpha=outer["smin_alpha"],
        inner=outer["sw_rmin"],
        outer=outer["sw_rmax"],
        bias=bias + out_bias(table, ntypes) if pytorch else bias,
        least_sum=_LEAST_SUM if pytorch else None,
    )
    return model
