#include "reference/network.h"

void evm_plain_add(double *y, double factor, const double *x, int64_t count) {
#pragma omp simd
    for (int64_t k = 0; k < count; ++k)
        y[k] += factor * x[k];
}

double evm_plain_dot(const double *x, const double *y, int64_t count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < count; ++k)
        sum += x[k] * y[k];
    return sum;
}

typedef struct neuron_state {
    double value, slope;
} neuron_state;

static neuron_state plain_sigmoid(double x) {
    const double y = 1 / (1 + exp(-x));
    return (neuron_state){y, y / (1 + exp(x))};
}

static neuron_state plain_tanh(double x) {
    const double y = tanh(x);
    return (neuron_state){y, 1 - y * y};
}

static neuron_state plain_silu(double x) {
    const neuron_state s = plain_sigmoid(x);
    return (neuron_state){x * s.value, s.value + x * s.slope};
}

static neuron_state plain_gelu(double x) {
    const double c = sqrt(2 / 3.14159265358979323846);
    const neuron_state t = plain_tanh(c * (x + 0.044715 * x * x * x));
    const double bend = t.slope ? x * t.slope * c * (1 + 3 * 0.044715 * x * x) : 0;
    return (neuron_state){x * (1 + t.value) / 2, (1 + t.value + bend) / 2};
}

static neuron_state plain_activation(const layer *l, double x) {
    switch (l->activation) {
    case ACTIVATION_TANH:
        return plain_tanh(x);
    case ACTIVATION_RELU:
        return (neuron_state){x < 0 ? 0 : x, x > 0};
    case ACTIVATION_RELU6:
        return (neuron_state){x < 0 ? 0 : x > 6 ? 6 : x, x > 0 && x < 6};
    case ACTIVATION_SOFTPLUS:
        return (neuron_state){x > 40 ? x : log1p(exp(x)), plain_sigmoid(x).value};
    case ACTIVATION_SIGMOID:
        return plain_sigmoid(x);
    case ACTIVATION_GELU:
        return plain_gelu(x);
    case ACTIVATION_SILU:
        return plain_silu(x);
    case ACTIVATION_SILUT: {
        if (x < l->threshold) return plain_silu(x);
        const neuron_state joint = plain_silu(l->threshold);
        const neuron_state tail = plain_tanh(joint.slope * (x - l->threshold));
        return (neuron_state){joint.value + tail.value, joint.slope * tail.slope};
    }
    default:
        return (neuron_state){x, 1};
    }
}

double evm_plain_activate(activation kind, double threshold, double x, double *slope) {
    const neuron_state active =
        plain_activation(&(layer){.activation = kind, .threshold = threshold}, x);
    *slope = active.slope;
    return active.value;
}

/* For each layer in turn, the tape holds its outputs, their slopes, and the gradient with respect
 * to its outputs. */
enum { TAPE_ROWS = 3 };

int64_t evm_plain_tape_size(const network *net) {
    int64_t size = 0;
    for (int32_t k = 0; k < net->nlayers; ++k)
        size += TAPE_ROWS * (int64_t)net->layers[k].outputs;
    return size;
}

const double *evm_plain_forward(const network *net, const double *input, double *tape) {
    for (const layer *l = net->layers; l < net->layers + net->nlayers; ++l) {
        double *restrict y = tape, *slopes = tape + l->outputs;
        memcpy(y, l->bias, l->outputs * sizeof *y);
        for (int64_t i = 0; i < l->inputs; ++i)
            for (int64_t k = 0; k < l->outputs; ++k)
                y[k] += input[i] * l->weight[i * l->outputs + k];
        for (int32_t k = 0; k < l->outputs; ++k) {
            const neuron_state active = plain_activation(l, y[k]);
            y[k] = l->timestep[k] * active.value + (l->skip ? input[k % l->inputs] : 0);
            slopes[k] = l->timestep[k] * active.slope;
        }
        input = y;
        tape += TAPE_ROWS * l->outputs;
    }
    return input;
}

void evm_plain_backward(const network *net, double *tape, const double *by_output,
                        double *by_input) {
    tape += evm_plain_tape_size(net);
    for (int32_t depth = net->nlayers - 1; depth >= 0; --depth) {
        const layer *l = &net->layers[depth];
        tape -= TAPE_ROWS * l->outputs;
        const double *slopes = tape + l->outputs;
        double *by_x = depth ? tape - l->inputs : by_input;
        for (int64_t i = 0; i < l->inputs; ++i) {
            double sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int64_t k = 0; k < l->outputs; ++k)
                sum += l->weight[i * l->outputs + k] * slopes[k] * by_output[k];
            for (int64_t k = i; l->skip && k < l->outputs; k += l->inputs)
                sum += by_output[k];
            by_x[i] = sum;
        }
        by_output = by_x;
    }
}
