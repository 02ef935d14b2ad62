/* One centre's attention, in one number type and instruction set. */
#include "cpu/attention/first_layer.h"

enum { DOUBLES = VECTOR_BYTES / sizeof(double) };
typedef double doubles VECTOR(VECTOR_BYTES);
typedef real narrowed VECTOR(DOUBLES * sizeof(real));

static attention_sizes sizes(const folded_attention *layers, int32_t count) {
    carver tape = {0}, room = {0};
    const attention_work w = carve_attention(layers, count, &tape, &room);
    carve_first(&w, &tape, &room);
    return (attention_sizes){tape.used + BLOCK_ALIGNMENT, room.used + BLOCK_ALIGNMENT};
}

static carver aligned(char *memory) {
    return (carver){memory + -(uintptr_t)memory % BLOCK_ALIGNMENT, 0};
}

INLINE const real *in_precision(const double *numbers, const float *singles) {
    return EVM_REAL_BITS == 32 ? (const real *)singles : (const real *)numbers;
}

static attention_work open_task(const attention_task *task, first_work *first) {
    carver tape = aligned(task->tape), room = aligned(task->room);
    attention_work w = carve_attention(task->layers, task->count, &tape, &room);
    w.numbers = in_precision(task->layers->numbers, task->layers->singles);
    w.idle = task->idle;
    *first = carve_first(&w, &tape, &room);
    if (!task->first) return w;
    first->table_rows = task->first->count;
    first->G = in_precision(task->first->numbers, task->first->singles);
    first->values = first->G + first->table_rows * w.f->rows;
    first->products = first->values + first->table_rows * w.f->rows;
    return w;
}

/* A vector of a slot's G and of dG/ds, from channel `first` on. The sums are in float64, since the
 * second's terms nearly cancel. */
INLINE void sum_embedding(const attended_slot *slot, int64_t channels, int64_t first, wide *G,
                          wide *slope) {
    *G = *slope = wide_splat(0);
    int64_t c = first;
    for (; c + DOUBLES <= MIN(first + LANES, channels); c += DOUBLES) {
        doubles sums[2] = {{0}};
        for (int32_t k = 0; k < slot->nrows; ++k) {
            const doubles row = *(const doubles *)(slot->rows + k * channels + c);
            sums[0] += slot->values[k] * row;
            sums[1] += slot->slopes[k] * row;
        }
        *(narrowed *)((real *)G + (c - first)) = __builtin_convertvector(sums[0], narrowed);
        *(narrowed *)((real *)slope + (c - first)) = __builtin_convertvector(sums[1], narrowed);
    }
    for (; c < MIN(first + LANES, channels); ++c) {
        double sums[2] = {0};
        for (int32_t k = 0; k < slot->nrows; ++k) {
            sums[0] += slot->values[k] * slot->rows[k * channels + c];
            sums[1] += slot->slopes[k] * slot->rows[k * channels + c];
        }
        ((real *)G)[c - first] = (real)sums[0];
        ((real *)slope)[c - first] = (real)sums[1];
    }
}

static void embed_slots(const attention_work *w, const attended_slot *slots, const int32_t *order) {
    const int32_t pitch = w->pitch;
    EACH_COLUMN(i)
        for (int32_t first = 0; first < w->f->rows; first += LANES) {
            wide G[LANES], slopes[LANES];
            for (int k = 0; k < LANES; ++k)
                sum_embedding(&slots[order[MIN(i + k, w->count - 1)]],
                              i + k < w->count ? w->f->channels : 0, first, &G[k], &slopes[k]);
            turn_square(G);
            turn_square(slopes);
            for (int k = 0; k < MIN(LANES, w->f->rows - first); ++k) {
                AT_ROW(w->x, first + k) = G[k];
                AT_ROW(w->slopes, first + k) = slopes[k];
            }
        }
}

static void forward(const attention_task *task, const attended_slot *slots, double *A) {
    const unsigned mode = flush_subnormals();
    first_work first;
    const attention_work w = open_task(task, &first);
    const int32_t pitch = w.pitch, channels = w.f->channels;
    order_slots(&w, &first, task->first, slots);
    for (int32_t i = 0; i < pitch; ++i)
        for (int term = 0; term < SLOT_TERMS; ++term)
            w.terms[term * pitch + i] = i < w.count ? (real)slots[first.order[i]].terms[term] : 0;
    if (*first.nused)
        attend_first(&w, &first);
    else
        embed_slots(&w, slots, first.order);
    attend(&w, *first.nused > 0);
    for (int32_t c = 0; c < channels; ++c)
        for (int a = 0; a < 4; ++a) {
            wide sums = wide_splat(0);
            EACH_COLUMN(i)
                sums += AT_ROW(w.x, c) * AT_ROW(w.terms, EM_TERM + a);
            A[a * channels + c] += add_lanes(sums);
        }
    restore_subnormals(mode);
}

static void backward(const attention_task *task, const double *by_A, double (*by)[GRADIENT_TERMS]) {
    const unsigned mode = flush_subnormals();
    first_work first;
    const attention_work w = open_task(task, &first);
    unattend(&w, by_A, *first.nused > 0);
    if (*first.nused)
        unattend_first(&w, &first);
    else
        pull_slots(&w);
    for (int32_t i = 0; i < w.count; ++i)
        for (int term = 0; term < GRADIENT_TERMS; ++term)
            by[first.order[i]][term] = w.by_terms[term * w.pitch + i];
    restore_subnormals(mode);
}

extern const attention_kernels VARIANT(evm_cpu_attention);
const attention_kernels VARIANT(evm_cpu_attention) = {sizes, forward, backward};
