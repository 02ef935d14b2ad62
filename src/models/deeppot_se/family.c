/* The family of se_e2_a, se_e2_r, se_e3, DPA-1 and their hybrids: its formulas, its arrays, and how
 * the fast paths run it. docs/model-file.md has the arrays that all families share, and those of a
 * layer.
 *
 * A centre of type `t` has the energy
 *
 *   E = fitting[t](D_0, D_1, ..., fparam, aparam) + energy_bias[t]
 *
 * Each `D_K` comes from one part of the descriptor; a hybrid has several. With the part's own `em`,
 * as in docs/definitions.md, and `G_k = embedding[t][u](em_k[0])` for slot `k` in section `u`, each
 * kind of part has this `D`:
 *
 *   se_e2_a            `A^T A[:, :axis_neuron]`, flattened row by row, with
 *                      `A = (1 / nnei) sum of em_k G_k^T` over all slots. Unused slots count too.
 *   se_e2_r            `(1 / (5 nnei)) sum of G_k` over all slots.
 *   se_e3              The sum of `x embedding[u][v](x) / (sel[u] sel[v])` over the slots `j` of
 *                      section `u` and `k` of section `v`, for all `u <= v`, with
 *                      `x = em_j[1:] . em_k[1:]`.
 *   constant           `values[t]`: the centre's type embedding.
 *
 * DPA-1 is an `se_e2_a` part with `mixed` or `all` selection and perhaps attention layers, followed
 * by a `constant` one.
 *
 * ---- A part ----
 *
 * Part K has the arrays below, each after `descriptor.K.`. K counts from 0, and the first part is
 * not `constant`. A `constant` part has only `kind`, and `values` of shape `[ntypes][width]`. The
 * others choose their neighbours as docs/model-file.md says. The first part's `sel` fixes `ntypes`,
 * and only `se_e2_a` takes the selections `mixed` and `all`.
 *
 * The arrays below turn the neighbours into `D`. `columns` is `ntypes`, or one more if a last
 * column serves the unused slots. `mixed` and `all` need that column, and with `all` its `network`
 * is -1. Another `se_e2_a` part may have it; it then serves the unused slots of every section whose
 * `network` is not -1.
 *
 *   kind               text. One of the four above.
 *   rcut_smth          real. The quintic switch falls from here to `rcut`.
 *   switch_width       real; default rcut - rcut_smth. The switch has
 *                      `v = clamp(1 - (r - rcut_smth) / switch_width)`. It may differ from the
 *                      default by a millionth, since DeePMD-kit's C++ operators round it.
 *   protection         real; default 0. Added to `r` in denominators.
 *   axis_neuron        integer. For `se_e2_a` only. From 1 to the number of channels.
 *   davg, dstd         real [ntypes][4] or [ntypes][nnei][4]; 1 for 4 in se_e2_r. They must not
 *                      depend on the slot, and `dstd` must not be zero. For `se_e3`, the last three
 *                      of `davg` are 0.
 *   network            integer [ntypes][columns]. For a centre's type and a section, the
 *                      embedding's number. With -1 the whole section adds nothing. For `se_e3` it
 *                      is by the two sections, and -1 below the diagonal.
 *   embedding.N.L.*    a layer. The outputs of the last layer are the channels. All embeddings have
 *                      as many.
 *   embedding.N.table, .breaks
 *                      real [rows][channels][6], [rows + 1]. In place of layers, for a compressed
 *                      model. From `breaks[i]` to the next, channel `c` is the sum of
 *                      `table[i][c][p] (x - breaks[i])^p`. Beyond both ends it goes on in a
 *                      straight line.
 *   neighbor_inputs, centre_inputs
 *                      real [columns][n], [ntypes][m]; optional. Type embeddings, for `se_e2_a`.
 *                      The layers then take `(em_k[0], neighbor_inputs[u], centre_inputs[t])`.
 *   gate               real [ntypes][columns][channels] or [columns][channels]; optional. For
 *                      `se_e2_a`. `G_k` is multiplied by `1 + gate[t][u]`.
 *   smooth_gate        integer; default 0. With 1, that factor is `1 + gate[t][u] sw_k`, where the
 *                      switch `sw` is 0 in an unused slot. With 2, `sw` is
 *                      `1 - clamp(1 - rcut_smth s)^3` instead, as in a `.pb` file; `s` is the
 *                      switch over the distance.
 *
 * ---- Attention layers ----
 *
 * These replace the `G_k` of an `se_e2_a` part before `A` is summed. With
 * `unit(x) = x / max(|x|, floor)`, each layer does this for the used slots `i` and `j`:
 *
 *   (q, k, v) = unit of each third of (G weight + bias)
 *   t_ij      = sw_i sw_j
 *   P_ij      = softmax over j of (scale q_i . k_j + 20) t_ij
 *   W_ij      = P_ij t_ij unit(em_i[1:]) . unit(em_j[1:])
 *   G_i      <- norm(G_i + (sum over j of W_ij v_j) output + output_bias) norm_scale + norm_shift
 *
 * `norm` subtracts the mean over the channels, and divides by `sqrt(variance + epsilon)`. The
 * part's `smooth_gate` chooses `sw`, even without a gate. With 0, `sw` is 1. Otherwise each unused
 * or excluded slot also stays in the softmax, with a score of 0; with `all` there are none. An
 * unused slot has no weights of its own, but its `G` still goes through the bias and the norm.
 *
 * Their arrays follow `descriptor.K.attention.`:
 *
 *   scale, floor       real.
 *   normalize          integer; default 1. With 0, `q`, `k` and `v` keep their lengths.
 *   cosine             integer; default 1. DeePMD-kit's `attn_dotr`. With 0, `W` lacks its last
 *                      factor.
 *   masked             integer; default 0. `attn_mask`. With 1, `W_ii` is 0.
 *   L.weight, L.bias   real [channels][3 width], [3 width]. For layer `L`, from 0.
 *   L.output           real [width][channels].
 *   L.output_bias, L.norm_scale, L.norm_shift
 *                      real [channels].
 *   L.epsilon          real.
 *
 * ---- The pair table ----
 *
 * DeePMD-kit's `use_srtab` replaces the networks at short range, usually by the ZBL repulsion. With
 * sums over the table's own neighbours, and `E` from above, a centre's energy becomes
 *
 *   sigma = sum(r exp(-r / alpha)) / max(sum(exp(-r / alpha)), least_sum)
 *   w     = the quintic switch of sigma, from inner to outer; 0 without neighbours
 *   E'    = (1 - w) E + w (bias[t] + sum(table[t][u](r)) / 2)
 *
 * It chooses neighbours as a part does, with `rcut`, `sel`, `selection`, `pool`, `reach` and
 * `pair_rule`. A neighbour whose rule is not 0 is left out. All its arrays follow `pair_table.`.
 *
 *   start, step        real. Row `i` serves `r = start + (i + x) step`, for `x` from 0 to 1.
 *   coefficients       real [ntypes][ntypes][rows][4]. Of 1, `x`, `x^2` and `x^3`. Past the last
 *                      row the energy is 0, and below `start` it goes on in a straight line.
 *   alpha, inner, outer
 *                      real.
 *   least_sum          real; default 0.
 *   bias               real [ntypes]; default 0.
 *   shared_virial      integer; default 0. With 1, the table's part of a pair's `atom_virial` goes
 *                      half to the centre, as in a `.pb` file, and not all to the neighbour.
 *
 * ---- How tables are made ----
 *
 * The fast paths write `G` as B-splines of degree 7, so a neighbour adds eight moments, whatever
 * the number of channels (tabulated.h). Type embeddings and gates are folded into each pair's
 * table, which has at most 16,384 B-splines, falling to 512 for the largest models.
 *
 * 1. Probes, from lone atoms to liquids, show how sensitive the energy is.
 * 2. Splines are fitted by least squares, weighted by the harm to a force. A kink becomes a
 *    repeated knot.
 * 3. Channels are reduced to a basis, which is folded into the first fitting layer. Those that only
 *    close pairs need are exactly zero without one, and are skipped.
 * 4. Errors are measured on the probes, and steps 2 and 3 are repeated until they are under a fifth
 *    of the bound.
 * 5. Squeezed crystals show how crowded a centre may be. Beyond that, engines run the networks
 *    themselves. On the CPU, mixed mode first tries float64 tables.
 *
 * The limits rest on samples and margins, and are not a proof. `tests/python/test_accuracy.py`
 * holds published models to them.
 *
 * For a model that gives values, the probes take random weights over the values' usual size, which
 * makes their errors relative. The basis of reduced channels is folded into the head's layer.
 *
 * ---- How attention runs ----
 *
 * Attention layers belong to a part, so hybrids, pair tables, probes and crowding serve them too.
 * The part's splines give each neighbour's `G`, with all its channels. Unused slots are alike, so
 * they are one constant for each type and one term in the softmax. One centre runs as follows.
 *
 *   CPU                `common/attention`, with a neighbour in each lane. A block has one vector of
 *                      centres, so that their tapes stay in the caches. The first layer is linear
 *                      in the B-splines, and takes its products from a table if that is small
 *                      enough.
 *   GPU, mixed mode    `cuda/attention/forward.cuh` and `backward.cuh`. A block takes a centre, and
 *                      a warp 16 neighbours. The weights of attention stay in registers and shared
 *                      memory; the tape has only the unit vectors and each norm's result. Hopper
 *                      makes the products with `wgmma`.
 *   GPU, otherwise     `common/attention` in float64 and global memory. This also serves crowded
 *                      centres, Volta, and mixed mode with over 128 channels, without `normalize`,
 *                      or with a scale above 4. */
#include "models/deeppot_se/family.h"

#include "models/deeppot_se/embedding.h"
#include "models/deeppot_se/read_networks.h"
#include "models/deeppot_se/read_parts.h"
#include "models/deeppot_se/tabulated.h"

void evm_describe_deeppot(deeppot_model *m) {
    envmat_model *base = &m->base;
    base->rcut_smth = m->parts[0].rcut_smth;
    base->protection = m->pair_table.rows ? 0 : m->parts[0].protection;
    base->table_distance = evm_table_distance(m);
    base->channels = 0;
    for (int k = 0; k < m->nparts; ++k) {
        const model_part *p = &m->parts[k];
        if (p->kind == PART_CONSTANT) continue;
        base->choices[k] = &p->choice;
        base->protection = MIN(p->protection, base->protection);
        base->channels += p->channels;
    }
    if (m->pair_table.rows) base->choices[PAIR_TABLE_CHOICE] = &m->pair_table.choice;
}

static int check_head(deeppot_model *m, envmat_error *error) {
    if (!m->base.head.width) return ENVMAT_OK;
    EXPECT(!m->pair_table.rows, "the model gives %s, so it can have no pair_table",
           envmat_model_gives(&m->base));
    for (int k = 0; k < m->nparts; ++k)
        m->nvectors += gives_vectors(m, k) ? m->parts[k].channels : 0;
    EXPECT(m->nvectors || m->base.head.form == HEAD_PLAIN,
           "the model gives %s, so it needs a part of the kind se_e2_a",
           envmat_model_gives(&m->base));
    return ENVMAT_OK;
}

static int read_arrays(catalog *c, envmat_model *model, envmat_error *error) {
    deeppot_model *m = (deeppot_model *)model;
    TRY(evm_read_parts(c, m, error));
    evm_describe_deeppot(m);
    for (int k = 0; k < MOST_CHOICES; ++k)
        EXPECT(!model->choices[k] || model->choices[k]->reach <= largest_rcut(model),
               "a reach is %g; it must not be above the model's largest rcut, which is %g",
               model->choices[k]->reach, largest_rcut(model));
    TRY(check_head(m, error));
    TRY(evm_read_fittings(c, m, error));
    return evm_read_optional_reals(c, "energy_bias", model->ntypes, 0, &m->energy_bias, error);
}

const family evm_deeppot_se = {"deeppot_se", sizeof(deeppot_model), read_arrays, evm_narrow_deeppot,
                               evm_tabulate};
