#include "model_arrays.h"

namespace {

int64_t count_of(const std::vector<int64_t> &shape) {
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

template <typename Make>
MadeModel made_by(Make make) {
    MadeModel made;
    envmat_model *model = nullptr;
    made.status = make(&model, &made.error);
    EXPECT_EQ(made.status, made.error.status);
    EXPECT_EQ(model != nullptr, made.status == ENVMAT_OK);
    made.model = {model, envmat_model_destroy};
    return made;
}

template <typename Item>
envmat_array view_of(const std::vector<Item> &items) {
    return envmat_packed(items.data(), items.size() * sizeof(Item));
}

} // namespace

NamedArray reals(const Values &values, std::vector<int64_t> shape) {
    return array_of(ENVMAT_FLOAT64, values, std::move(shape));
}

NamedArray filled(double value, const std::vector<int64_t> &shape) {
    return reals(Values(count_of(shape), value), shape);
}

NamedArray integers(const std::vector<int64_t> &values, std::vector<int64_t> shape) {
    return array_of(ENVMAT_INT64, values, std::move(shape));
}

NamedArray text(const std::string &words) {
    return {ENVMAT_TEXT, {static_cast<int64_t>(words.size())}, words};
}

std::vector<envmat_model_array> views_of(const NamedArrays &arrays) {
    std::vector<envmat_model_array> views;
    for (const auto &[name, array] : arrays) {
        views.push_back({name.c_str(), array.bytes.data(), array.dtype,
                         static_cast<int32_t>(array.shape.size())});
        std::copy(array.shape.begin(), array.shape.end(), views.back().shape);
    }
    return views;
}

MadeModel create_model(const std::vector<envmat_model_array> &arrays) {
    return made_by([&](envmat_model **model, envmat_error *error) {
        return envmat_model_create(arrays.data(), static_cast<int64_t>(arrays.size()), model,
                                   error);
    });
}

MadeModel create_model(const NamedArrays &arrays) {
    return create_model(views_of(arrays));
}

MadeModel load_model(const std::string &path) {
    return made_by([&](envmat_model **model, envmat_error *error) {
        return envmat_model_load(path.c_str(), model, error);
    });
}

NamedArrays arrays_of(const envmat_model *model) {
    const std::map<int32_t, size_t> item_bytes = {{ENVMAT_FLOAT64, 8},
                                                  {ENVMAT_FLOAT32, 4},
                                                  {ENVMAT_INT32, 4},
                                                  {ENVMAT_INT64, 8},
                                                  {ENVMAT_TEXT, 1}};
    NamedArrays arrays;
    const envmat_model_array *view = nullptr;
    for (int64_t left = envmat_model_arrays(model, &view); left; --left, ++view) {
        std::vector<int64_t> shape(view->shape, view->shape + view->rank);
        size_t bytes = count_of(shape) * item_bytes.at(view->dtype);
        arrays[view->name] = {view->dtype, shape, {static_cast<const char *>(view->data), bytes}};
    }
    return arrays;
}

std::string stored_model(const std::string &name) {
    return ENVMAT_STORED_MODELS "/" + name;
}

NamedArrays bare_model(int64_t channels) {
    return {{"descriptor.0.kind", text("se_e2_a")},
            {"descriptor.0.rcut", filled(4, {})},
            {"descriptor.0.rcut_smth", filled(3, {})},
            {"descriptor.0.sel", integers({1}, {1})},
            {"descriptor.0.selection", text("pooled")},
            {"descriptor.0.axis_neuron", integers({1}, {})},
            {"descriptor.0.davg", filled(0, {1, 4})},
            {"descriptor.0.dstd", filled(1, {1, 4})},
            {"descriptor.0.network", integers({0}, {1, 1})},
            {"descriptor.0.embedding.0.0.weight", filled(1, {1, channels})},
            {"fitting.network", integers({0}, {1})},
            {"fitting.0.0.weight", filled(1, {channels, 1})}};
}

Result run_model(const envmat_model *model, int32_t backend, int32_t mode, const Input &input) {
    Result r;
    envmat_potential_params params{sizeof params, model, mode, 0, backend, 0, 1};
    envmat_plan *plan = nullptr;
    r.status = envmat_potential_create(&params, &plan, &r.error);
    if (r.status) return r;
    envmat_potential_info own{sizeof own};
    envmat_potential_get_info(plan, &own, nullptr);

    const std::vector<int32_t> atype(input["atype"].begin(), input["atype"].end());
    envmat_batch batch{sizeof batch, input.nframes()};
    batch.frame_natoms = input.natoms.data();
    batch.coord = view_of(input["coord"]);
    batch.atype = view_of(atype);
    envmat_evaluate_args args{sizeof args};
    args.atom_energy = view_of(r.arrays["atom_energy"] = Values(atype.size()));
    args.force = view_of(r.arrays["force"] = Values(3 * atype.size()));
    args.descriptor = view_of(r.arrays["descriptor"] = Values(own.ndescriptor * atype.size()));
    envmat_workspace *workspace = nullptr;
    r.status = envmat_workspace_create(plan, nullptr, &workspace, &r.error);
    if (!r.status) r.status = envmat_evaluate(workspace, &batch, &args, &r.error);
    envmat_workspace_destroy(workspace);
    envmat_plan_destroy(plan);
    return r;
}
