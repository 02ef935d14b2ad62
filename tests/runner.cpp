#include "runner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>

const Names ALL_OUTPUTS = {"em",    "em_deriv", "rij",   "nlist",
                           "shift", "sw",       "ntype", "frame_status"};

envmat_params Model::params(const Target &target) const {
    return {sizeof(envmat_params),
            rcut,
            rcut_smth,
            protection,
            sel.data(),
            ntypes(),
            selection,
            exponential,
            radial,
            strict,
            target.precision,
            target.backend,
            0,
            threads,
            target.isa};
}

static SharedPlan make_plan(const envmat_params &params) {
    envmat_error error;
    envmat_plan *plan = nullptr;
    if (envmat_plan_create(&params, &plan, &error)) throw std::runtime_error(error.message);
    return {plan, envmat_plan_destroy};
}

Runner::Runner(const Target &target, const Model &model, envmat_workspace_options options)
    : Runner(target, model, make_plan(model.params(target)), options) {}

Runner::Runner(const Target &target, Model model, SharedPlan made, envmat_workspace_options options)
    : target(target), model(std::move(model)), plan(made.get()), shared_plan_(std::move(made)) {
    envmat_error error;
    options.struct_size = sizeof options;
    if (envmat_workspace_create(plan, &options, &workspace, &error))
        throw std::runtime_error(error.message);
}

Runner::~Runner() {
    envmat_workspace_destroy(workspace);
}

envmat_counters Runner::counters() const {
    envmat_counters counters{sizeof counters};
    EXPECT_EQ(envmat_get_counters(workspace, &counters, nullptr), ENVMAT_OK);
    return counters;
}

envmat_array Runner::place(Call &call, const std::string &name, const Values *values,
                           bool is_result) {
    struct Shape {
        Names names;
        int64_t rows, columns;
        int32_t dtype;
    };
    const Input &in = call.input;
    int64_t nnei = model.nnei(), items = nnei * model.ncol(), rows = in.centres();
    int32_t real = target.precision, integer = ENVMAT_INT32;
    const Shape shapes[] = {
        {{"coord", "force", "grad_force"}, in.atoms(), 3, real},
        {{"atype", "mapping"}, in.atoms(), 1, integer},
        {{"atom_virial"}, in.atoms(), 9, real},
        {{"cell", "virial", "grad_virial"}, in.nframes(), 9, real},
        {{"energy"}, in.nframes(), 1, real},
        {{"atom_energy", "atom_deviation"}, rows, 1, real},
        {{"fparam"}, in.nframes(), info_.nfparam, real},
        {{"aparam"}, rows, info_.naparam, real},
        {{"value", "value_weights"}, in.nframes(), info_.nvalues, real},
        {{"atom_value"}, rows, info_.nvalues, real},
        {{"descriptor"}, rows, info_.ndescriptor, real},
        {{"member_energy"}, in.nframes(), info_.nmembers, real},
        {{"member_force"}, in.atoms(), 3 * info_.nmembers, real},
        {{"member_virial"}, in.nframes(), 9 * info_.nmembers, real},
        {{"deviation"}, in.nframes(), ENVMAT_DEVIATION_WIDTH, real},
        {{"pbc"}, in.nframes(), 3, integer},
        {{"frame_status"}, in.nframes(), 1, integer},
        {{"davg", "dstd"}, model.ntypes(), items, real},
        {{"statistics"}, model.ntypes(), ENVMAT_STATISTICS_WIDTH, ENVMAT_FLOAT64},
        {{"offsets"}, rows + 1, 1, integer},
        {{"indices"}, 1, values ? static_cast<int64_t>(values->size()) : 0, integer},
        {{"nlist", "ntype"}, rows, nnei, integer},
        {{"shift"}, rows, 3 * nnei, integer},
        {{"em", "net_deriv", "grad_net_deriv", "grad_em", "grad_grad_em"}, rows, items, real},
        {{"em_deriv"}, rows, 3 * items, real},
        {{"sw", "grad_sw", "grad_grad_sw"}, rows, nnei, real},
        {{"rij", "grad_rij", "grad_d", "grad_grad_d", "grad_grad_rij"}, rows, 3 * nnei, real}};
    for (const Shape &shape : shapes) {
        if (!std::count(shape.names.begin(), shape.names.end(), name)) continue;
        Spot where = spot(name);
        if (name == "indices") where.padding = 0; // it has no rows
        int32_t dtype = dtypes.count(name) ? dtypes[name] : shape.dtype;
        Buffer &buffer = call.buffers.emplace_back(plan, dtype, shape.rows, shape.columns, where);
        if (values) buffer.write(*values);
        (is_result ? call.results : call.inputs)[name] = &buffer;
        return buffer.array;
    }
    throw std::logic_error("no array is called " + name);
}

void Runner::prepare(Call &call, const Input &input, const Names &wanted) {
    call.input = input;
    envmat_batch &b = call.batch;
    envmat_outputs &out = call.outputs;
    b.nframes = input.nframes();
    if (b.nframes == 1) {
        b.natoms = input.centres();
        b.nghost = input.atoms() - input.centres();
    } else {
        b.frame_natoms = call.input.natoms.data();
        b.frame_nghost = input.nghost.empty() ? nullptr : call.input.nghost.data();
    }
    const std::map<std::string, envmat_array *> inputs = {{"coord", &b.coord},
                                                          {"atype", &b.atype},
                                                          {"cell", &b.cell},
                                                          {"pbc", &b.pbc},
                                                          {"davg", &b.davg},
                                                          {"dstd", &b.dstd},
                                                          {"nlist", &b.nlist},
                                                          {"shift", &b.shift},
                                                          {"offsets", &call.candidates.offsets},
                                                          {"indices", &call.candidates.indices}};
    const std::map<std::string, envmat_array *> outputs = {{"em", &out.em},
                                                           {"em_deriv", &out.em_deriv},
                                                           {"rij", &out.rij},
                                                           {"nlist", &out.nlist},
                                                           {"shift", &out.shift},
                                                           {"sw", &out.sw},
                                                           {"ntype", &out.ntype},
                                                           {"frame_status", &out.frame_status},
                                                           {"statistics", &out.statistics}};
    for (const auto &[name, values] : input.arrays)
        *inputs.at(name) = place(call, name, &values, false);
    call.candidates.mask = input.mask;
    if (input.has("offsets")) b.candidates = &call.candidates;
    const Values zeros(static_cast<size_t>(model.ntypes()) * ENVMAT_STATISTICS_WIDTH);
    for (const std::string &name : wanted)
        *outputs.at(name) = place(call, name, name == "statistics" ? &zeros : nullptr, true);
}

std::vector<envmat_frame> Runner::separate_frames(Call &call, const Input &input) {
    std::vector<envmat_frame> frames;
    auto own = [&](const char *name, int32_t dtype, int64_t first, int64_t rows, int64_t columns) {
        Buffer &buffer = call.buffers.emplace_back(plan, dtype, rows, columns, spot(name));
        auto start = input[name].begin() + first * columns;
        buffer.write({start, start + rows * columns});
        return buffer.array;
    };
    int32_t real = target.precision;
    for (int64_t f = 0, first = 0; f < input.nframes(); first += input.natoms[f++])
        frames.push_back({own("coord", real, first, input.natoms[f], 3),
                          own("atype", ENVMAT_INT32, first, input.natoms[f], 1),
                          own("cell", real, f, 1, 9)});
    call.batch.coord = call.batch.atype = call.batch.cell = {};
    return frames;
}

Result Runner::collect(Call &call, Result result) {
    envmat_error error;
    result.max_by_type.resize(model.ntypes());
    result.report = {sizeof result.report, result.max_by_type.data()};
    int waited = envmat_wait(workspace, call.batch.stream, &result.report, &error);
    if (result.status == ENVMAT_OK) {
        result.status = waited;
        result.error = error;
    } else {
        EXPECT_EQ(waited, ENVMAT_OK) << "a fault was returned twice";
    }
    EXPECT_EQ(result.status, result.error.status);
    for (const auto &[name, buffer] : call.results)
        result.arrays[name] = buffer->read();
    for (const auto &[name, buffer] : call.inputs)
        EXPECT_TRUE(buffer->untouched()) << "the input " << name << " was written to";
    return result;
}

Result Runner::start(Call &call) {
    Result result;
    result.status = envmat_compute(workspace, &call.batch, &call.outputs, &result.error);
    return result;
}

Result Runner::compute(const Input &input, const Names &wanted) {
    Call call;
    prepare(call, input, wanted);
    return run(call);
}

Result Runner::derive(Derivative kind, const Input &input, const Arrays &given,
                      const Names &wanted) {
    Call call;
    Input needed{input.natoms, input.nghost, {{"atype", input["atype"]}}};
    if (input.has("dstd")) needed["dstd"] = input["dstd"];
    prepare(call, needed, {});
    auto in = [&](const std::string &name) {
        return given.count(name) ? place(call, name, &given.at(name), false) : envmat_array{};
    };
    auto out = [&](const std::string &name) {
        if (!std::count(wanted.begin(), wanted.end(), name)) return envmat_array{};
        return place(call, name, accumulate && given.count(name) ? &given.at(name) : nullptr, true);
    };
    call.outputs.nlist = in("nlist");
    call.outputs.rij = in("rij");
    call.outputs.em_deriv = in("em_deriv");

    Result r;
    if (kind == Derivative::forces) {
        envmat_forces_args args{sizeof args,   in("net_deriv"),    out("force"),
                                out("virial"), out("atom_virial"), out("frame_status"),
                                accumulate,    deterministic};
        r.status = envmat_forces(workspace, &call.batch, &call.outputs, &args, &r.error);
    } else if (kind == Derivative::forces_grad) {
        envmat_forces_grad_args args{sizeof args, in("grad_force"), in("grad_virial"),
                                     out("grad_net_deriv"), out("frame_status")};
        r.status = envmat_forces_grad(workspace, &call.batch, &call.outputs, &args, &r.error);
    } else if (kind == Derivative::backward) {
        envmat_backward_args args{sizeof args,   in("grad_em"), in("grad_rij"),
                                  in("grad_sw"), out("grad_d"), out("frame_status")};
        r.status = envmat_backward(workspace, &call.batch, &call.outputs, &args, &r.error);
    } else {
        envmat_double_backward_args args{
            sizeof args,         in("grad_em"),       in("grad_sw"),
            in("grad_grad_d"),   out("grad_grad_em"), out("grad_grad_rij"),
            out("grad_grad_sw"), out("grad_d"),       out("frame_status")};
        r.status = envmat_double_backward(workspace, &call.batch, &call.outputs, &args, &r.error);
    }
    return collect(call, r);
}
