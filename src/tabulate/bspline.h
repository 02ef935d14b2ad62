/* The values and slopes of B-splines. */
#ifndef ENVMAT_TABULATE_BSPLINE_H
#define ENVMAT_TABULATE_BSPLINE_H

#include "base/rounding.h"
#include "tabulate/spline.h"

/* The B-splines that are not zero at one s. */
typedef struct spline_window {
    int32_t first;
    double values[SPLINE_ORDER], slopes[SPLINE_ORDER];
} spline_window;

/* The recurrence of Cox and de Boor. */
INLINE spline_window splines_at(const double *knots, int32_t count, double s, bool single) {
    int32_t low = SPLINE_ORDER - 1, high = count; /* knots[low] <= s < knots[high] */
    while (high - low > 1) {
        int32_t middle = (low + high) / 2;
        *(knots[middle] <= s ? &low : &high) = middle;
    }
    spline_window w = {.first = low + 1 - SPLINE_ORDER, .values = {1}};
    for (int degree = 1; degree < SPLINE_ORDER; ++degree) {
        double carried = 0, before = 0;
        for (int k = 0; k < degree; ++k) {
            double left = knots[low + 1 + k - degree], right = knots[low + 1 + k];
            double share = narrow(w.values[k] / narrow(right - left, single), single);
            w.values[k] = narrow(carried + (right - s) * share, single);
            w.slopes[k] = narrow(degree * (before - share), single);
            carried = narrow((s - left) * share, single);
            before = share;
        }
        w.values[degree] = carried;
        w.slopes[degree] = narrow(degree * before, single);
    }
    return w;
}

#endif
