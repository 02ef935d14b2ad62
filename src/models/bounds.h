/* The largest model. */
#ifndef ENVMAT_MODELS_BOUNDS_H
#define ENVMAT_MODELS_BOUNDS_H

enum {
    MOST_ARRAYS = 1 << 16,
    MOST_DATA_BYTES = 1 << 29, /* of all arrays together */
    MOST_NAME_BYTES = 87,
    MOST_TEXT_BYTES = 1 << 14,
    MOST_MODEL_TYPES = 128,
    MOST_MODEL_SLOTS = 65535,
    MOST_PARTS = 8,
    MOST_CHOICES = MOST_PARTS + 1, /* of neighbours, in one model */
    MOST_MEMBERS = 64,
    MOST_SELECTORS = 24,      /* different choices of neighbours, besides the widest */
    MOST_ANGULAR_SLOTS = 512, /* of an se_e3 part, which works on every two of them */
    MOST_TYPE_INPUTS = 256,   /* of an embedding, for the neighbour and for the centre */
    MOST_TABLE_ROWS = 1 << 20,
    MOST_LAYERS = 16,
    MOST_WIDTH = 4096,           /* outputs of a fitting layer */
    MOST_VALUES = 4096,          /* of a centre, in a model that gives no energy */
    MOST_HEAD_OUTPUTS = 1 << 16, /* of its last layer */
    MOST_CHANNELS = 512,         /* outputs of an embedding layer */
    MOST_ATTENDED = 1024, /* neighbours of a centre in attention layers, and those layers' width */
    MOST_PARAMETERS = 4096, /* in fparam, and in aparam */

    MOST_SLOT_CHANNELS = 1 << 23, /* nnei times channels */

    /* These bound the time and memory of tabulating, and hold for a potential's types. A network
     * counts once for each pair of types, or each type, that uses it. */
    MOST_PAIR_CHANNELS = 1 << 17,
    MOST_EMBEDDING_WEIGHTS = 1 << 23,
    MOST_FITTING_WEIGHTS = 1 << 26
};

#endif
