// The machine's best instruction set runs last, and gets the tables themselves. So there they are
// freed as usual, and made anew for each further potential.
#include "shared_tables.h"

#include "models/deeppot_se/tabulated.h"

#include <optional>

namespace {

struct Kept {
    std::unique_ptr<prepared_model, decltype(&evm_free_prepared)> tables;
    tabulated loan; // the same, without their memory
};

struct Request {
    std::vector<int64_t> key; // it grows with each member
    bool last;
};

thread_local std::optional<Request> request;
std::vector<std::shared_ptr<envmat_model>> models; // to which tables and their plans point
std::map<std::vector<int64_t>, Kept> shelf;

bool is_best(Target target) {
    ++target.isa;
    const Model model;
    const envmat_params params = model.params(target);
    envmat_plan *plan = nullptr;
    const int status = envmat_plan_create(&params, &plan, nullptr);
    envmat_plan_destroy(plan);
    return status != ENVMAT_OK;
}

} // namespace

SharingTables::SharingTables(const Target &target, std::vector<int64_t> key) {
    if (target.backend == ENVMAT_BACKEND_CPU && target.isa != ENVMAT_ISA_BEST)
        request = {std::move(key), is_best(target)};
}

SharingTables::~SharingTables() {
    request.reset();
}

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" decltype(evm_tabulate) __real_evm_tabulate;

extern "C" int __wrap_evm_tabulate(const envmat_model *model, int mode, int threads,
                                   prepared_model **made, envmat_error *error) {
    if (!request) return __real_evm_tabulate(model, mode, threads, made, error);
    request->key.push_back(INT64_MIN);
    auto found = shelf.find(request->key);
    if (found == shelf.end()) {
        const int status = __real_evm_tabulate(model, mode, threads, made, error);
        if (status != ENVMAT_OK || request->last) return status;
        models.emplace_back(evm_share_model(model), envmat_model_destroy);
        Kept kept{{*made, evm_free_prepared}, *as_tabulated(*made)};
        kept.loan.base.blocks = nullptr;
        found = shelf.emplace(request->key, std::move(kept)).first;
    }
    *made = request->last ? found->second.tables.release() : &found->second.loan.base;
    if (request->last) shelf.erase(found);
    return ENVMAT_OK;
}
// NOLINTEND(bugprone-reserved-identifier)
