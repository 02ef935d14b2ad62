// The fixture that runs a test of envmat_evaluate on every back end, instruction set and mode.
#pragma once

#include "random_model.h"
#include "suite.h"

extern const Names ALL_RESULTS;

// Calls envmat_evaluate. An input may have `fparam`, `aparam`, `value_weights` and `mapping`.
class Evaluator : public Runner {
  public:
    Evaluator(const Target &target, const RandomModel &model, const Settings &settings = {},
              envmat_workspace_options options = {});

    Result evaluate(const Input &input, const Names &wanted = ALL_RESULTS);
    using Runner::prepare;
    void prepare(Call &call, const Input &input, const Names &wanted) override;
    Result start(Call &call) override;
    envmat_evaluate_args args_of(const Call &call) const;

    double relative = 0, relative_virial = 0;
    bool deferred = false;
    std::function<void(const envmat_exchange &)> exchange;

  private:
    const Names &all_outputs() const override { return ALL_RESULTS; }
};

// The default recipe, and the same with two fparam and three aparam. Tests share their plans.
const RandomModel &usual_model();
const RandomModel &model_with_parameters();

// Three periodic frames of 27, 64 and 8 atoms.
Input usual_batch(uint64_t seed = 1, int ntypes = 2);
// 64 atoms in a triclinic cell.
Input usual_frame(uint64_t seed = 1, int ntypes = 2);
// That frame, and one of 576 atoms, which a GPU searches in another way than small ones. Only its
// first axis is periodic, which spares the reference most of its time.
Input long_batch(uint64_t seed = 1);
// With random fparam and aparam, as many as the model takes.
Input with_parameters(Input input, const RandomModel &model = model_with_parameters());
// Copies of a periodic frame, with its parameters, so many along each axis.
Input tiled(const Input &periodic, int na, int nb, int nc);

double largest_of(const Values &values);

class OnPotential : public OnTarget {
  protected:
    static bool mixed() { return target().single(); }
    static bool on_reference() { return target().backend == ENVMAT_BACKEND_REFERENCE; }
    // The promised accuracy of an atom's energy, and of a force over the frame's largest or 1.
    static double accuracy() { return mixed() ? 1e-4 : 1e-7; }
    static Result evaluate(const RandomModel &model, const Input &input,
                           const Names &wanted = ALL_RESULTS) {
        return Evaluator(target(), model).evaluate(input, wanted);
    }
    // Remembered, since each target asks for the same. Only for the test's own thread.
    static Result reference(const RandomModel &model, const Input &input);
    // Each array that both have. Energies are compared absolutely, so their bias hides nothing.
    static void expect_close(const Arrays &got, const Arrays &expected, const Input &input,
                             double tolerance = accuracy());
    // Those, the status and the report.
    static void expect_same(const Result &got, const Result &expected, const Input &input);
    // Runs the input here and on the reference, and compares. The reference itself is held to the
    // definition, if the model has one.
    static Result check(const RandomModel &model, const Input &input);
};

// The target's name, with `mixed` for `f32`.
std::string mode_name(const testing::TestParamInfo<Target> &instance);

#define POTENTIAL_SUITE(suite, targets)                                                            \
    using suite = OnPotential; /* NOLINT(bugprone-macro-parentheses) */                            \
    INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(targets()), mode_name)

// The same bits in each array of `got`.
void expect_identical(const Result &got, const Result &expected);
