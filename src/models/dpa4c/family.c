/* Reads the arrays of DPA4C, and picks types from them.
 *
 * Besides the shared arrays of docs/model-file.md it has those below, and only the fitting network
 * 0. A gated network `g` is `(silu(x G) * (x V)) g.output`, where `g.hidden` is `[G V]`. For a
 * centre `t` and a neighbour `u` within `rcut`:
 *
 *   e         = (1 - x)^4 (1 + 4 x + 10 x^2 + 20 x^3 + 35 x^4),  x = r / rcut
 *   (p, q, m) = tanh(pair(T[t], T[u]))
 *   a         = e ((1 + p) radial(basis(r)) + T[t] + T[u] + q + m modes(r))
 *   n_0, n_1  = sqrt(1/4 + sum(e^2)), sqrt(1/4 + sum(e^4))
 *   X_0, X_l  = sum(a) / n_0, sum(e Y_l a[:w_l]) alignment.l / n_1
 *   D         = ((X_0, Gram matrices, bispectrum, quartic terms, n_0, n_1, T[t]) - mean) / stddev
 *
 * `Y_l` are real spherical harmonics. The bispectrum and quartic terms take `X_l probes.l`, in
 * DeePMD-kit's order. These are the arrays:
 *
 *   rcut, lmax         real, integer. `lmax` is 2 to 4.
 *   type_embedding     [ntypes][C]. `T`. `C` is 8, 16, 32, 64 or 128.
 *   pair_rule          integer [ntypes][ntypes], optional. 1 leaves a neighbour out.
 *   radial.basis, .frequencies
 *                      text, [n]. `bessel` is `sin(f r) / r`; `gaussian` lies at `f`, with the
 *                      width `rcut / (n - 1)`. `n` is at most 256.
 *   radial.hidden, .output
 *                      [n][2H], [H][C]. Gated. Hidden widths are at most 2,048.
 *   radial.modes       [H][R], optional. A second output, `modes`. `R` is at most 64.
 *   pair.hidden, .output
 *                      [2C][2P], [P][C (2 + R)]. Gated. `m` is `[C][R]`.
 *   alignment.1, .2    [w_l][w_l]. `w_1` is 4, 4, 8, 8 or 16 by `C`; `w_2` is 4, or 8 at 128;
 *                      higher degrees have 1.
 *   probes.1, .2       [w_1][w_2], [w_2][2].
 *   mean, stddev       As D.
 *   state.charge, .multiplicity
 *                      [200][C], [100][C], optional. Embeddings, from charge -100 and multiplicity
 *                      0.
 *   state.hidden, .output
 *                      [2C][2S], [S][C + 2P]. Gated, on those. It adds to `T[t]` in `D`, and to
 *                      `pair`'s `x [G V]`.
 *   charge_spin        [2], optional. The default.
 *   zbl.numbers, .pair_rule
 *                      [ntypes], as pair_rule; optional. Atomic numbers. Each neighbour adds half
 *                      the ZBL energy, unswitched.
 *
 * ---- How it runs ----
 *
 * All pairs of types share one table of radial functions, in polynomial pieces that reach down to
 * distance 0. A pair adds only a scale, a shift and a mixture of modes. Those are made for the
 * potential's `types` alone, so their size grows with the square of the elements in use, and not of
 * the model's. Edges are summed into moments, polynomials turn those into invariants, and one
 * fitting network serves all types.
 *
 * Rounding in float32 grows with the length of the invariants. Probes find the length up to which
 * it keeps the bound, and a centre beyond that is crowded. On a GPU, one plain float64 kernel
 * serves such centres and those whose row overflowed. */
#include "models/dpa4c/prepared.h"
#include "models/narrow.h"
#include "models/read_choice.h"
#include "models/read_network.h"

enum { MOST_BASIS = 256, MOST_HIDDEN = 2048, HEAVIEST_ELEMENT = 118 };

static int read_matrix(catalog *c, const char *name, int32_t rows, int32_t columns,
                       const double **values, envmat_error *error) {
    return evm_read_reals(c, name, (extents){2, {rows, columns}}, values, error);
}

static int read_gated(catalog *c, const char *prefix, int32_t inputs, int32_t outputs,
                      gated_network *net, envmat_error *error) {
    name_maker names = evm_names_from("%s", prefix);
    *net = (gated_network){.inputs = inputs, .outputs = outputs};
    TRY(evm_read_extent(c, evm_name(&names, "output"), 2, 0, MOST_HIDDEN, &net->hidden, error));
    TRY(read_matrix(c, names.name, net->hidden, outputs, &net->second, error));
    return read_matrix(c, evm_name(&names, "hidden"), inputs, 2 * net->hidden, &net->first, error);
}

static int32_t count_invariants(const dpa4c_model *m) {
    const int32_t *ranks = m->ranks;
    int32_t count = m->widths[0] + ranks[1] * ranks[2] + 2;
    for (int a = 1; a <= m->lmax; ++a) {
        count += m->widths[a] * (m->widths[a] + 1) / 2;
        for (int b = a; b <= m->lmax; ++b)
            for (int c = b; c <= m->lmax; ++c) {
                const int32_t second = ranks[b] + (a == b), third = ranks[c] + (b == c) + (a == c);
                if (are_coupled(a, b, c))
                    count += ranks[a] * second * third / (a == c ? 6 : a == b || b == c ? 2 : 1);
            }
    }
    return count;
}

static int read_shape(catalog *c, dpa4c_model *m, envmat_error *error) {
    int32_t channels;
    const int32_t *lmax;
    TRY(evm_read_extent(c, "type_embedding", 2, 0, MOST_MODEL_TYPES, &m->base.ntypes, error));
    TRY(evm_read_extent(c, "type_embedding", 2, 1, WIDEST_SCALARS, &channels, error));
    EXPECT(channels >= LEAST_WIDTH && !(channels & (channels - 1)),
           "type_embedding has %d channels; they must be 8, 16, 32, 64 or 128", channels);
    TRY(evm_read_integers(c, "lmax", (extents){0}, LEAST_DEGREE, MOST_DEGREE, &lmax, error));
    m->lmax = *lmax;
    m->base.channels = m->widths[0] = channels;
    m->widths[1] = vector_width(channels);
    m->ranks[1] = m->widths[2] = tensor_width(channels);
    m->ranks[2] = 2;
    for (int l = 3; l <= m->lmax; ++l)
        m->widths[l] = m->ranks[l] = 1;
    m->base.ndescriptor = count_invariants(m) + channels;
    return read_matrix(c, "type_embedding", m->base.ntypes, channels, &m->type_embedding, error);
}

static int read_amplitudes(catalog *c, dpa4c_model *m, envmat_error *error) {
    static const char *const bases[] = {"bessel", "gaussian", NULL};
    const int32_t channels = m->widths[0];
    int32_t basis, count;
    TRY(evm_read_word(c, "radial.basis", bases, &basis, error));
    m->gaussian = basis == 1;
    TRY(evm_read_extent(c, "radial.frequencies", 1, 0, MOST_BASIS, &count, error));
    TRY(evm_read_reals(c, "radial.frequencies", (extents){1, {count}}, &m->frequencies, error));
    TRY(read_gated(c, "radial", count, channels, &m->radial, error));
    if (evm_find_array(c, "radial.modes")) {
        TRY(evm_read_extent(c, "radial.modes", 2, 1, MOST_MODES, &m->nmodes, error));
        TRY(read_matrix(c, "radial.modes", m->radial.hidden, m->nmodes, &m->modes, error));
    }
    TRY(read_gated(c, "pair", 2 * channels, channels * (2 + m->nmodes), &m->pair, error));
    m->base.state.taken = evm_find_array(c, "state.charge");
    if (!m->base.state.taken) return ENVMAT_OK;
    TRY(read_matrix(c, "state.charge", CHARGES, channels, &m->charges, error));
    TRY(read_matrix(c, "state.multiplicity", MULTIPLICITIES, channels, &m->multiplicities, error));
    return read_gated(c, "state", 2 * channels, channels + 2 * m->pair.hidden, &m->state, error);
}

static int read_invariants(catalog *c, dpa4c_model *m, envmat_error *error) {
    for (int l = 1; l <= 2; ++l) {
        TRY(read_matrix(c, l == 1 ? "alignment.1" : "alignment.2", m->widths[l], m->widths[l],
                        &m->alignment[l], error));
        TRY(read_matrix(c, l == 1 ? "probes.1" : "probes.2", m->widths[l], m->ranks[l],
                        &m->probes[l], error));
    }
    const extents shape = {1, {m->base.ndescriptor}};
    TRY(evm_read_reals(c, "mean", shape, &m->mean, error));
    TRY(evm_read_reals(c, "stddev", shape, &m->stddev, error));
    for (int32_t k = 0; k < m->base.ndescriptor; ++k)
        EXPECT(m->stddev[k] > 0, "stddev[%d] is %g; it must be positive", k, m->stddev[k]);
    return ENVMAT_OK;
}

static int read_fitting(catalog *c, dpa4c_model *m, envmat_error *error) {
    const envmat_model *base = &m->base;
    TRY(evm_read_integers(c, "fitting.network", (extents){1, {base->ntypes}}, -1, 0, &m->fitting_of,
                          error));
    EXPECT(base->head.form == HEAD_PLAIN, "DPA4C has no vectors, so it cannot give %s",
           envmat_model_gives(base));
    EXPECT(!base->head.width || !evm_find_array(c, "zbl.numbers"),
           "the model gives %s, so it can have no zbl", envmat_model_gives(base));
    TRY(evm_read_fitting(c, "fitting.0", base, 0, &m->fitting, &m->network_scratch, error));
    EXPECT(m->fitting, "fitting.0.0.weight is missing");
    return evm_read_optional_reals(c, "energy_bias", base->ntypes, 0, &m->energy_bias, error);
}

static int read_zbl(catalog *c, dpa4c_model *m, envmat_error *error) {
    const int32_t ntypes = m->base.ntypes;
    if (!evm_find_array(c, "zbl.numbers")) return ENVMAT_OK;
    TRY(evm_read_reals(c, "zbl.numbers", (extents){1, {ntypes}}, &m->atomic_numbers, error));
    for (int32_t t = 0; t < ntypes; ++t)
        EXPECT(m->atomic_numbers[t] >= 1 && m->atomic_numbers[t] <= HEAVIEST_ELEMENT,
               "zbl.numbers[%d] is %g; it must be from 1 to %d", t, m->atomic_numbers[t],
               HEAVIEST_ELEMENT);
    m->zbl = m->choice;
    return evm_read_rules(c, "zbl.pair_rule", ntypes, PAIR_MASKED, &m->zbl, error);
}

static int read_arrays(catalog *c, envmat_model *model, envmat_error *error) {
    dpa4c_model *m = (dpa4c_model *)model;
    double rcut;
    TRY(read_shape(c, m, error));
    TRY(evm_read_length(c, "rcut", SMALLEST_RCUT, &rcut, error));
    TRY(evm_choose_all(c, model->ntypes, rcut, &m->choice, error));
    TRY(evm_read_rules(c, "pair_rule", model->ntypes, PAIR_MASKED, &m->choice, error));
    model->choices[0] = &m->choice;
    TRY(read_amplitudes(c, m, error));
    TRY(read_invariants(c, m, error));
    TRY(read_fitting(c, m, error));
    return read_zbl(c, m, error);
}

static int pick_types(type_picker *n, envmat_model *model, envmat_error *error) {
    dpa4c_model *m = (dpa4c_model *)model;
    model->choices[0] = &m->choice;
    TRY(evm_narrow_choice(n, &m->choice, error));
    REPLACE(m->type_embedding, evm_pick(n, m->type_embedding, m->widths[0] * sizeof(double)));
    REPLACE(m->fitting_of, evm_pick(n, m->fitting_of, sizeof *m->fitting_of));
    REPLACE(m->energy_bias, evm_pick(n, m->energy_bias, sizeof(double)));
    if (!m->atomic_numbers) return ENVMAT_OK;
    REPLACE(m->atomic_numbers, evm_pick(n, m->atomic_numbers, sizeof(double)));
    return evm_narrow_choice(n, &m->zbl, error);
}

const family evm_dpa4c = {"dpa4c", sizeof(dpa4c_model), read_arrays, pick_types, evm_prepare_dpa4c};
