/* Lays a part's tables out, for one type of centre. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_PACK_TABLES_H
#define ENVMAT_CPU_DEEPPOT_SE_PACK_TABLES_H

#include "cpu/moments/pack_splines.h"
#include "models/deeppot_se/tabulated.h"

static const real *pack_empty_A(carver *room, const tabulated_part *part, int32_t type) {
    const model_part *p = part->trained;
    real *A = CARVE(room, real, 4 * part->channels);
    for (int32_t c = 0; c < part->channels && filling(room); ++c) {
        double sum = p->kind == PART_CONSTANT ? p->constants[type * p->channels + c] : 0;
        for (int32_t u = 0; u < count_sections(p) && !p->attention; ++u) {
            const spline *s = &part->types[type].splines[u];
            if (s->count) sum += s->slots * s->coefficients[c];
        }
        for (int a = 0; a < 4; ++a)
            A[4 * c + a] =
                to_real(sum * (part->types ? part->types[type].offset[a] : a == LINEAR_COLUMN));
    }
    return A;
}

static const void *copy_items(carver *room, const void *items, int64_t count, size_t size) {
    void *copy = carve(room, count, size);
    return filling(room) && count ? memcpy(copy, items, count * size) : copy;
}

/* Attention's kernels take the tables as they are. */
static const type_tables *copy_tables(carver *room, const tabulated_part *part) {
    const model_part *p = part->trained;
    type_tables *copies = CARVE(room, type_tables, p->ntypes);
    for (int32_t t = 0; t < p->ntypes; ++t) {
        spline splines[MOST_MODEL_TYPES];
        for (int32_t u = 0; u < p->ntypes; ++u) {
            spline *s = memcpy(&splines[u], &part->types[t].splines[u], sizeof *s);
            s->knots = copy_items(room, s->knots, s->count + SPLINE_ORDER, sizeof(double));
            s->coefficients =
                copy_items(room, s->coefficients, s->count * part->channels, sizeof(double));
        }
        first_attention first = part->types[t].first;
        const int64_t count = first.count ? count_first_numbers(p->folded, first.count) : 0;
        first.grams = copy_items(room, first.grams, 3 * first.count * GRAM_BAND, sizeof(double));
        first.numbers =
            copy_items(room, first.numbers, EVM_REAL_BITS == 64 ? count : 0, sizeof(double));
        first.singles =
            copy_items(room, first.singles, EVM_REAL_BITS == 32 ? count : 0, sizeof(float));
        const type_tables made = {.splines = copy_items(room, splines, p->ntypes, sizeof *splines),
                                  .first = first};
        if (filling(room)) copies[t] = made;
    }
    return copies;
}

static int32_t home_of(const model_part *p, const spline *splines, int32_t section) {
    if (p->kind == PART_ANGULAR || splines[section].rule == PAIR_IGNORED) return -1;
    int32_t home = home_section(p->one_section, p->ntypes, section);
    return splines[home].count ? home : -1;
}

static int32_t rows_of(const spline *s) {
    return has_slopes(s) ? s->count : SPLINE_ORDER;
}

/* Returns the rows that the type's moments take. */
static int32_t pack_splines(carver *room, const tabulated_part *part, const type_tables *type,
                            bool sparse, packed_tables *made) {
    const int32_t nsections = count_sections(part->trained), channels = part->channels;
    int32_t npieces = 0;
    int64_t all_rows = 0;
    for (int32_t u = 0; u < nsections; ++u) {
        npieces += cut_pieces(&type->splines[u], 0, NULL, NULL);
        all_rows += whole_tiles(rows_of(&type->splines[u]));
    }
    const int64_t vectors = divide_up(channels, LANES);
    wide *sparse_rows = CARVE(room, wide, sparse ? all_rows * vectors : 0);
    packed_section *sections = CARVE(room, packed_section, nsections);
    piece *pieces = CARVE(room, piece, npieces);
    piece_basis *bases = CARVE(room, piece_basis, npieces);
    int32_t first_piece = 0, first_row = 0;
    for (int32_t u = 0; u < nsections; ++u) {
        const spline *s = &type->splines[u];
        int32_t count = filling(room)
                            ? cut_pieces(s, first_row, pieces + first_piece, bases + first_piece)
                            : cut_pieces(s, first_row, NULL, NULL);
        int32_t rows = rows_of(s);
        const double *coefficients = s->count ? s->coefficients : NULL;
        packed_section section = {.first_row = first_row,
                                  .home = home_of(part->trained, type->splines, u)};
        pack_guide(room, pieces, first_piece, count, &section);
        if (!sparse) {
            section.to_A = pack_matrix(room, coefficients, channels, rows, 1, channels);
            section.to_moments = pack_matrix(room, coefficients, rows, channels, channels, 1);
        } else if (filling(room)) {
            section.rows = sparse_rows + first_row * vectors;
            write_rows(coefficients, rows, channels, (real *)(sparse_rows + first_row * vectors));
        }
        if (filling(room)) sections[u] = section;
        first_piece += count;
        first_row += whole_tiles(rows);
    }
    made->sections = sections;

    made->pieces = pieces;
    made->bases = (const piece_basis *)bases;
    memcpy(made->scale, type->scale, sizeof made->scale);
    memcpy(made->offset, type->offset, sizeof made->offset);
    return first_row;
}

#endif
