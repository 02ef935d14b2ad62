#include "models/polynomials.h"

#include "base/vectors.h"

int evm_begin_polynomials(polynomial_builder *b, int32_t ninputs, int32_t most_slots,
                          int32_t most_terms, arena *memory, envmat_error *error) {
    *b = (polynomial_builder){.made.bounds = {FIRST_INPUT_SLOT, FIRST_INPUT_SLOT + ninputs},
                              .nslots = FIRST_INPUT_SLOT + ninputs};
    TAKE(b->starts, memory, 2 * most_slots + 1);
    TAKE(b->terms, memory, 3 * (int64_t)most_terms);
    return ENVMAT_OK;
}

polynomials evm_end_polynomials(polynomial_builder *b) {
    polynomials *p = &b->made;
    const int32_t outputs = first_output_slot(p), end = b->nslots;
    end_sum(b); /* the number 1 has no gradient */
    for (int32_t slot = FIRST_INPUT_SLOT; slot < outputs; ++slot) {
        for (int32_t user = slot + 1; user < end; ++user)
            for (int32_t k = b->starts[user]; k < b->starts[user + 1]; ++k) {
                const product_term t = b->terms[k];
                add_term(b, t.factor * ((t.left == slot) + (t.right == slot)),
                         user < outputs ? gradient_slot(p, user) : user,
                         t.left == slot ? t.right : t.left);
            }
        end_sum(b);
    }
    p->starts = b->starts;
    p->terms = b->terms;
    return *p;
}

void evm_run_polynomials(const polynomials *p, bool back, bool single, double *slots) {
    slots[SLOT_OF_ONE] = 1;
    const int32_t first = back ? count_slots(p) - 1 : p->bounds[1];
    for (int32_t slot = first; slot != gradient_slot(p, 0); slot += back ? -1 : 1) {
        double sum = 0;
        for (const product_term *t = p->terms + p->starts[slot]; t < p->terms + p->starts[slot + 1];
             ++t)
            sum = narrow(sum + narrow(narrow(t->factor, single) * slots[t->left], single) *
                                   slots[t->right],
                         single);
        slots[slot] = sum;
    }
}
