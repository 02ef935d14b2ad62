#include "suite.h"
#include "gpu.h"

#include <algorithm>
#include <cmath>

namespace {

std::vector<Target> targets_where(bool (*wanted)(const Target &)) {
    const Target all[] = {
        {"reference_f64", ENVMAT_BACKEND_REFERENCE, 0, ENVMAT_FLOAT64},
        {"reference_f32", ENVMAT_BACKEND_REFERENCE, 0, ENVMAT_FLOAT32},
        {"baseline_f64", ENVMAT_BACKEND_CPU, ENVMAT_ISA_BASELINE, ENVMAT_FLOAT64},
        {"baseline_f32", ENVMAT_BACKEND_CPU, ENVMAT_ISA_BASELINE, ENVMAT_FLOAT32},
        {"avx2_f64", ENVMAT_BACKEND_CPU, ENVMAT_ISA_AVX2, ENVMAT_FLOAT64},
        {"avx2_f32", ENVMAT_BACKEND_CPU, ENVMAT_ISA_AVX2, ENVMAT_FLOAT32},
        {"avx512_f64", ENVMAT_BACKEND_CPU, ENVMAT_ISA_AVX512, ENVMAT_FLOAT64},
        {"avx512_f32", ENVMAT_BACKEND_CPU, ENVMAT_ISA_AVX512, ENVMAT_FLOAT32},
        {"cuda_base_f64", ENVMAT_BACKEND_CUDA, ENVMAT_ISA_BASELINE, ENVMAT_FLOAT64},
        {"cuda_base_f32", ENVMAT_BACKEND_CUDA, ENVMAT_ISA_BASELINE, ENVMAT_FLOAT32},
        {"cuda_f64", ENVMAT_BACKEND_CUDA, 0, ENVMAT_FLOAT64},
        {"cuda_f32", ENVMAT_BACKEND_CUDA, 0, ENVMAT_FLOAT32}};
    std::vector<Target> chosen;
    std::copy_if(std::begin(all), std::end(all), std::back_inserter(chosen), wanted);
    return chosen;
}

} // namespace

std::vector<Target> every_target() {
    return targets_where([](const Target &) { return true; });
}

std::vector<Target> float64_targets() {
    return targets_where([](const Target &t) { return !t.single(); });
}

std::vector<Target> cuda_targets() {
    return targets_where([](const Target &t) { return t.backend == ENVMAT_BACKEND_CUDA; });
}

std::vector<int32_t> memories(const Target &target) {
    if (target.backend != ENVMAT_BACKEND_CUDA) return {ENVMAT_MEMORY_PAGEABLE};
    return {ENVMAT_MEMORY_PAGEABLE, ENVMAT_MEMORY_PINNED, ENVMAT_MEMORY_DEVICE,
            ENVMAT_MEMORY_MANAGED};
}

void PrintTo(const Target &target, std::ostream *out) {
    *out << target.name;
}

void OnTarget::SetUp() {
    Model model;
    envmat_params params = model.params(target());
    envmat_plan *plan = nullptr;
    envmat_error error;
    int status = envmat_plan_create(&params, &plan, &error);
    envmat_plan_destroy(plan);
    if (on_gpu() ? may_go_without_gpu() : status == ENVMAT_ERROR_UNSUPPORTED)
        GTEST_SKIP() << error.message;
    ASSERT_EQ(status, ENVMAT_OK) << error.message;
}

void OnTarget::expect_arrays(const Result &got, const Arrays &expected) {
    for (const auto &[name, values] : got.arrays) {
        bool exact =
            name == "nlist" || name == "shift" || name == "ntype" || name == "frame_status";
        EXPECT_TRUE(near(values, expected.at(name), exact ? 0 : target().tolerance())) << name;
    }
}

void OnTarget::expect_same(const Result &got, const Result &expected) {
    expect_arrays(got, expected.arrays);
    expect_same_report(got, expected);
}

void expect_same_report(const Result &got, const Result &expected) {
    EXPECT_EQ(got.status, expected.status);
    EXPECT_EQ(got.message(), expected.message());
    auto facts = [](const Result &r) {
        return std::make_tuple(r.max_by_type, r.report.max_neighbors, r.report.cut_rows,
                               r.report.min_distance, r.report.min_frame, r.report.min_atom,
                               r.report.min_other_atom);
    };
    EXPECT_EQ(facts(got), facts(expected));
}

Result OnTarget::check(const Model &model, const Input &input, const Names &wanted) {
    Result got = compute(model, input, wanted);
    if (target().backend != ENVMAT_BACKEND_REFERENCE)
        expect_same(got, reference(model, input, wanted));
    return got;
}

testing::AssertionResult near(const Values &a, const Values &b, double tolerance) {
    if (a.size() != b.size())
        return testing::AssertionFailure() << "sizes " << a.size() << " and " << b.size();
    double largest = 0;
    for (double value : b)
        largest = std::fmax(std::fabs(value), largest);
    for (size_t k = 0; k < a.size(); ++k)
        if (std::isnan(b[k]) ? !std::isnan(a[k]) : !(std::fabs(a[k] - b[k]) <= tolerance * largest))
            return testing::AssertionFailure() << "element " << k << " is " << a[k] << ", not "
                                               << b[k] << "; the largest is " << largest;
    return testing::AssertionSuccess();
}

testing::AssertionResult succeeded(const Result &result) {
    return failed(result, ENVMAT_OK, "");
}

testing::AssertionResult failed(const Result &result, int status, const std::string &words) {
    if (result.status == status && result.message().find(words) != std::string::npos)
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << result.status << ": " << result.message();
}

Values rows_of(const Values &values, int64_t width, int64_t first, int64_t count) {
    return {values.begin() + first * width, values.begin() + (first + count) * width};
}

double inner(const Values &a, const Values &b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Values plus(Values a, double factor, const Values &b) {
    for (size_t k = 0; k < a.size(); ++k)
        a[k] += factor * b.at(k);
    return a;
}

Values distances(const Result &result, const Model &model, int64_t row) {
    Values lengths;
    for (int64_t slot = row * model.nnei(); slot < (row + 1) * model.nnei(); ++slot) {
        Values d = rows_of(result["rij"], 3, slot);
        if (result["nlist"][slot] >= 0) lengths.push_back(std::sqrt(inner(d, d)));
    }
    return lengths;
}
