// pair_style envmat and deepmd/envmat: trained Deep Potential models, with the arguments of
// pair_style deepmd.
#pragma once

#include "empty_restart.h"
#include "fparam_slope.h"
#include "parameters.h"
#include "transport.h"

namespace envmat_lammps {

class PairEnvmat : public PairWithEmptyRestart, public FparamSlope {
  public:
    explicit PairEnvmat(LAMMPS_NS::LAMMPS *lmp);
    ~PairEnvmat() override;

    void settings(int count, char **arguments) override;
    void coeff(int count, char **arguments) override;
    void init_style() override;
    double init_one(int, int) override;
    void compute(int eflag, int vflag) override;
    void finish() override;
    void add_tally_callback(LAMMPS_NS::Compute *tally) override;
    int pack_forward_comm(int count, int *sent, double *buffer, int, int *) override;
    void unpack_forward_comm(int count, int first, double *buffer) override;
    int pack_reverse_comm(int count, int first, double *buffer) override;
    void unpack_reverse_comm(int count, int *owners, double *buffer) override;
    void *extract(const char *name, int &dimensions) override;
    double fparam_slope(double value, std::optional<double> step) override;
    double memory_usage() override;

  protected:
    virtual std::unique_ptr<Transport> make_transport(Potential &potential);
    // The GPU that holds the atoms, if one does.
    virtual std::optional<Device> own_device() const { return std::nullopt; }

    Style style;

  private:
    // What pair_style and pair_coeff make together.
    struct Evaluator {
        Evaluator(PairEnvmat &pair, const PairOptions &options, const Words &elements);

        Potential potential;
        std::unique_ptr<Transport> transport;
        Parameter fparam, aparam;
    };

    void check_units() const;
    double *coulomb_cutoff();
    bool is_mapped(int i, int j) const;
    bool has_ensemble() const;
    void start_run();
    void check_atoms();
    double read_scale();

    std::optional<PairOptions> options;
    std::optional<Models> models;
    Words elements_given;
    std::optional<Evaluator> evaluator, in_float64;
    Transport *at_work = nullptr; // of one of those
    DeviationFile deviation;
    std::vector<int> forgotten_types;
    double **scale = nullptr, common_scale = 1, cutoff = 0;
    bool initialised = false, starting = false;
};

// Restart files pass between this and pair_style deepmd, in both directions.
template <typename Ours>
class AsDeepmd : public Ours {
  public:
    explicit AsDeepmd(LAMMPS_NS::LAMMPS *lmp) : Ours(lmp) { this->restartinfo = 1; }
};

} // namespace envmat_lammps
