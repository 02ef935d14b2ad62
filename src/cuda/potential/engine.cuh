/* What a model family supplies to run on a GPU. The driver, evaluate.cu, cuts a call into chunks,
 * makes their edge lists, and delivers and compares the results. */
#ifndef ENVMAT_CUDA_POTENTIAL_ENGINE_CUH
#define ENVMAT_CUDA_POTENTIAL_ENGINE_CUH

#include "cuda/edges/collect.cuh"
#include "cuda/edges/energies.cuh"
#include "cuda/edges/gather.cuh"
#include "cuda/potential/value_sink.cuh"

/* One member's turn at one chunk. Members take turns at the same scratch. */
struct member_turn {
    const struct launcher *launcher; /* its job says what this member must work out */
    const struct member *member;
    edge_chunk chunk;
    edge_source source;
    char *scratch;
    size_t scratch_bytes;
    settle_args results;
    value_sink values;
};

struct cuda_engine {
    /* Once for a workspace. It may lower the occupancy's clusters, and sets `fused`. */
    cudaError_t (*fit)(const descriptor *search, int device, occupancy *o);
    /* For a chunk that has only its sizes. */
    size_t (*scratch_bytes)(const member *m, const edge_chunk &chunk);
    /* Feeds the force sink with the energies and forces of the chunk's centres, and the value sink
     * with their values. */
    cudaError_t (*start)(const member_turn &turn);
    /* Optional. If this member runs alone and says so, the chunk has no edge list. `start_search`
     * then comes before `start`, and runs the search with a consumer of the engine's own. */
    bool (*takes_rows)(const member *m);
    cudaError_t (*start_search)(const member_turn &turn, const call_duties &duties);
    /* Optional. Whether a centre takes so much scratch that chunks need more to fill the GPU. */
    bool (*is_heavy)(const member *m);
};

extern const cuda_engine evm_cuda_deeppot_se_f64, evm_cuda_deeppot_se_mixed;
extern const cuda_engine evm_cuda_dpa4c_f64, evm_cuda_dpa4c_mixed;
extern const cuda_engine evm_cuda_program_f64, evm_cuda_program_mixed;

#endif
