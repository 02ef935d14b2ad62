/* Orders each launch's instructions in waves, between which a block waits, and gives each buffer
 * columns of a pool that are free while it lives. */
#include "cuda/program/listing.h"

/* Columns are dealt out in quartets. */
enum { GRAIN = 4 };

/* Waves are numbered through all launches, from 1. */
typedef struct life {
    int32_t last_read, last_written;
    int32_t first_wave, first_launch, last_launch;
    int32_t pool, columns;
    int32_t host; /* the buffer whose place it takes over, or 0 */
} life;

/* The first wave after all that the instruction must follow. */
static int32_t join_wave(const instruction *own, life *lives, int32_t earliest, int32_t launch) {
    int32_t wave = earliest;
    for (const slot *s = own->slots; s < own->slots + SLOTS; ++s) {
        const life *b = &lives[s->rows.buffer];
        if (s->rows.buffer) wave = MAX(MAX(b->last_written, s->written * b->last_read) + 1, wave);
    }
    for (const slot *s = own->slots; s < own->slots + SLOTS; ++s) {
        life *b = &lives[s->rows.buffer];
        if (!b->first_wave) *b = (life){.first_wave = wave, .first_launch = launch};
        b->last_launch = launch;
        b->last_read = MAX(wave, b->last_read);
        if (s->written) b->last_written = wave;
    }
    return wave;
}

static void order_in_waves(listing *l, life *lives) {
    instruction *ordered = take_for(l, l->ninstructions, sizeof *ordered);
    int32_t *waves = take_for(l, l->ninstructions, sizeof *waves), last = 0;
    for (int32_t n = 0; n < l->nlaunches && !l->failed; ++n) {
        const program_launch *launch = &l->launches[n];
        const int32_t earliest = last + 1;
        for (int32_t k = launch->first; k < launch->end; ++k) {
            waves[k] = join_wave(&l->instructions[k], lives, earliest, n);
            last = MAX(waves[k], last);
        }
        for (int32_t wave = earliest, next = launch->first; wave <= last; ++wave)
            for (int32_t k = launch->first, start = next; k < launch->end; ++k) {
                if (waves[k] != wave) continue;
                ordered[next] = l->instructions[k];
                ordered[next].waits = next == start;
                ++next;
            }
    }
    l->instructions = ordered;
}

/* Blocks are at different waves, so a part's pools go by launches. `free_from` has each grain's. */
static void place_buffer(listing *l, const buffer *b, life *own, int32_t *const free_from[POOLS]) {
    const bool local = b->domain >= DOMAIN_EDGES && own->first_launch == own->last_launch &&
                       l->launches[own->first_launch].rows != OF_A_PASS;
    own->pool = (int32_t)b->domain + (local ? FIRST_OWN_POOL - DOMAIN_EDGES : 0);
    const int32_t first = local ? own->first_wave : own->first_launch,
                  last = local ? own->last_read : own->last_launch, grains = b->width / GRAIN;
    int32_t *times = free_from[own->pool], start = 0;
    for (int32_t k = 0; k < start + grains; ++k)
        if (times[k] > first) start = k + 1;
    for (int32_t k = start; k < start + grains; ++k)
        times[k] = last + 1;
    own->columns = start * GRAIN;
    l->widths[own->pool] = MAX(own->columns + b->width, l->widths[own->pool]);
}

/* A pass that is the last to read the rows that it mixes writes over them. */
static void share_places(const listing *l, life *lives) {
    for (int32_t n = 0; n < l->nlaunches; ++n) {
        const instruction *own = &l->instructions[l->launches[n].first];
        if (l->launches[n].rows != OF_A_PASS || own->count == own->width) continue;
        const int32_t read = own->slots[own->action == DO_PASS ? SLOT_X : SLOT_BY_OUT].rows.buffer;
        const int32_t host = lives[read].host ? lives[read].host : read;
        life *made = &lives[own->slots[SLOT_OUT].rows.buffer];
        if (lives[read].last_launch != n || made->first_launch != n) continue;
        made->host = host;
        lives[host].last_launch = made->last_launch;
    }
}

static void settle_slot(const listing *l, const life *lives, slot *s) {
    const int32_t number = lives[s->rows.buffer].host ? lives[s->rows.buffer].host : s->rows.buffer;
    s->pitch = l->buffers[number].width;
    s->rows.place.pool = lives[number].pool;
    s->rows.place.columns = lives[number].columns;
}

void evm_arrange_listing(listing *l) {
    life *lives = take_for(l, l->nbuffers, sizeof *lives);
    int64_t columns[DOMAIN_COUNT] = {0};
    int32_t *free_from[POOLS];
    for (int32_t k = 0; k < l->nbuffers; ++k)
        columns[l->buffers[k].domain] += l->buffers[k].width;
    for (int32_t pool = 0; pool < POOLS; ++pool)
        free_from[pool] = take_for(l, columns[domain_of_pool(pool)] / GRAIN + 1, sizeof(int32_t));
    order_in_waves(l, lives);
    if (l->failed) return;
    share_places(l, lives);
    for (int wide = 0; wide < 2; ++wide) /* a narrow one among the others would leave gaps */
        for (int32_t k = 1; k < l->nbuffers; ++k)
            if ((l->buffers[k].width >= PATCH) == wide && !lives[k].host)
                place_buffer(l, &l->buffers[k], &lives[k], free_from);
    for (instruction *own = l->instructions; own < l->instructions + l->ninstructions; ++own)
        for (slot *s = own->slots; s < own->slots + SLOTS; ++s)
            settle_slot(l, lives, s);
    for (int32_t n = 0; n < l->nlaunches; ++n)
        settle_slot(l, lives, &l->launches[n].exchanged);
}
