#include "api/array_table.h"

#include "models/potential.h"

/* What rows and columns are counted in. */
typedef enum dimension {
    ONE,
    FRAMES,
    ATOMS,
    TYPED_ATOMS,
    CENTRES,
    CENTRES_AND_ONE,
    TYPES,
    SLOTS,
    ITEMS,
    CANDIDATES,
    FPARAMS,
    APARAMS,
    DESCRIPTOR,
    VALUES,
    MEMBERS
} dimension;

typedef enum element { REAL, ANY_REAL, INT32, ANY_INTEGER, FLOAT64 } element;

/* An array is [rows][factor * columns]. */
static const struct {
    array_role role;
    dimension rows;
    int factor;
    dimension columns;
    element element;
} table[ARRAY_COUNT] = {
    [IN_COORD] = {ROLE_INPUT, ATOMS, 3, ONE, ANY_REAL},
    [IN_ATYPE] = {ROLE_INPUT, TYPED_ATOMS, 1, ONE, ANY_INTEGER},
    [IN_CELL] = {ROLE_INPUT, FRAMES, 9, ONE, ANY_REAL},
    [IN_PBC] = {ROLE_INPUT, FRAMES, 3, ONE, INT32},
    [IN_DAVG] = {ROLE_INPUT, TYPES, 1, ITEMS, REAL},
    [IN_DSTD] = {ROLE_INPUT, TYPES, 1, ITEMS, REAL},
    [IN_NLIST] = {ROLE_ROW_INPUT, CENTRES, 1, SLOTS, ANY_INTEGER},
    [IN_SHIFT] = {ROLE_ROW_INPUT, CENTRES, 3, SLOTS, INT32},
    [IN_OFFSETS] = {ROLE_LIST_INPUT, CENTRES_AND_ONE, 1, ONE, ANY_INTEGER},
    [IN_INDICES] = {ROLE_LIST_INPUT, ONE, 1, CANDIDATES, INT32},
    [IN_RIJ] = {ROLE_ROW_INPUT, CENTRES, 3, SLOTS, REAL},
    [IN_EM_DERIV] = {ROLE_ROW_INPUT, CENTRES, 3, ITEMS, REAL},
    [IN_GRAD_EM] = {ROLE_ROW_INPUT, CENTRES, 1, ITEMS, REAL},
    [IN_GRAD_RIJ] = {ROLE_ROW_INPUT, CENTRES, 3, SLOTS, REAL},
    [IN_GRAD_SW] = {ROLE_ROW_INPUT, CENTRES, 1, SLOTS, REAL},
    [IN_DIRECTION] = {ROLE_ROW_INPUT, CENTRES, 3, SLOTS, REAL},
    [IN_GRAD_FORCE] = {ROLE_INPUT, ATOMS, 3, ONE, REAL},
    [IN_GRAD_VIRIAL] = {ROLE_INPUT, FRAMES, 9, ONE, REAL},
    [IN_FPARAM] = {ROLE_INPUT, FRAMES, 1, FPARAMS, REAL},
    [IN_APARAM] = {ROLE_ROW_INPUT, CENTRES, 1, APARAMS, REAL},
    [IN_VALUE_WEIGHTS] = {ROLE_INPUT, FRAMES, 1, VALUES, REAL},
    [IN_MAPPING] = {ROLE_INPUT, ATOMS, 1, ONE, INT32},
    [OUT_EM] = {ROLE_ROW_OUTPUT, CENTRES, 1, ITEMS, REAL},
    [OUT_EM_DERIV] = {ROLE_ROW_OUTPUT, CENTRES, 3, ITEMS, REAL},
    [OUT_RIJ] = {ROLE_ROW_OUTPUT, CENTRES, 3, SLOTS, REAL},
    [OUT_NLIST] = {ROLE_ROW_OUTPUT, CENTRES, 1, SLOTS, ANY_INTEGER},
    [OUT_SHIFT] = {ROLE_ROW_OUTPUT, CENTRES, 3, SLOTS, INT32},
    [OUT_SW] = {ROLE_ROW_OUTPUT, CENTRES, 1, SLOTS, REAL},
    [OUT_NTYPE] = {ROLE_ROW_OUTPUT, CENTRES, 1, SLOTS, INT32},
    [OUT_STATISTICS] = {ROLE_RUNNING_SUM, TYPES, ENVMAT_STATISTICS_WIDTH, ONE, FLOAT64},
    [OUT_GRAD_EM] = {ROLE_ROW_OUTPUT, CENTRES, 1, ITEMS, REAL},
    [OUT_GRAD_RIJ] = {ROLE_ROW_OUTPUT, CENTRES, 3, SLOTS, REAL},
    [OUT_GRAD_SW] = {ROLE_ROW_OUTPUT, CENTRES, 1, SLOTS, REAL},
    [OUT_GRAD_D] = {ROLE_ROW_OUTPUT, CENTRES, 3, SLOTS, REAL},
    [OUT_DESCRIPTOR] = {ROLE_ROW_OUTPUT, CENTRES, 1, DESCRIPTOR, REAL},
    [OUT_ENERGY] = {ROLE_SUM, FRAMES, 1, ONE, REAL},
    [OUT_ATOM_ENERGY] = {ROLE_SUM, CENTRES, 1, ONE, REAL},
    [OUT_FORCE] = {ROLE_SUM, ATOMS, 3, ONE, REAL},
    [OUT_VIRIAL] = {ROLE_SUM, FRAMES, 9, ONE, REAL},
    [OUT_ATOM_VIRIAL] = {ROLE_SUM, ATOMS, 9, ONE, REAL},
    [OUT_MEMBER_ENERGY] = {ROLE_FINAL, FRAMES, 1, MEMBERS, REAL},
    [OUT_MEMBER_FORCE] = {ROLE_FINAL, ATOMS, 3, MEMBERS, REAL},
    [OUT_MEMBER_VIRIAL] = {ROLE_FINAL, FRAMES, 9, MEMBERS, REAL},
    [OUT_DEVIATION] = {ROLE_FINAL, FRAMES, ENVMAT_DEVIATION_WIDTH, ONE, REAL},
    [OUT_ATOM_DEVIATION] = {ROLE_FINAL, CENTRES, 1, ONE, REAL},
    [OUT_VALUE] = {ROLE_FINAL, FRAMES, 1, VALUES, REAL},
    [OUT_ATOM_VALUE] = {ROLE_ROW_OUTPUT, CENTRES, 1, VALUES, REAL},
    [OUT_FRAME_STATUS] = {ROLE_FINAL, FRAMES, 1, ONE, INT32},
};

static int64_t length_of(const job *job, dimension along) {
    const layout *l = &job->layout;
    switch (along) {
    case FRAMES:
        return l->nframes;
    case ATOMS:
        return l->natoms;
    case TYPED_ATOMS:
        return job->shared_atype ? l->frame_atoms : l->natoms;
    case CENTRES:
        return l->nrows;
    case CENTRES_AND_ONE:
        return l->nrows + 1;
    case TYPES:
        return job->descriptor.ntypes;
    case SLOTS:
        return job->descriptor.nnei;
    case ITEMS:
        return (int64_t)job->descriptor.nnei * job->descriptor.ncol;
    case CANDIDATES:
        return job->list.nindices;
    case FPARAMS:
        return first_model(job->potential)->fparam.count;
    case APARAMS:
        return first_model(job->potential)->aparam.count;
    case DESCRIPTOR:
        return first_model(job->potential)->ndescriptor;
    case VALUES:
        return first_model(job->potential)->head.width;
    case MEMBERS:
        return job->potential->nmembers;
    default:
        return 1;
    }
}

array_role evm_array_role(int id) {
    return table[id].role;
}

array_form evm_array_form(const job *job, int precision, int id) {
    element kind = table[id].element;
    int dtype = kind == REAL || kind == ANY_REAL ? precision
                : kind == FLOAT64                ? ENVMAT_FLOAT64
                                                 : ENVMAT_INT32;
    return (array_form){length_of(job, table[id].rows),
                        table[id].factor * length_of(job, table[id].columns), dtype,
                        kind == ANY_REAL || kind == ANY_INTEGER};
}
