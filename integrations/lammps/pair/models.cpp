#include "models.h"

#include <host.h>
#include <lammps/comm.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

size_t bytes_of(const envmat_model_array &array) {
    const bool narrow = array.dtype == ENVMAT_FLOAT32 || array.dtype == ENVMAT_INT32;
    size_t bytes = array.dtype == ENVMAT_TEXT ? 1 : narrow ? 4 : 8;
    for (int axis = 0; axis < array.rank; ++axis)
        bytes *= array.shape[axis];
    return bytes;
}

void append(std::vector<double> &parcel, const void *data, size_t bytes) {
    const size_t start = parcel.size();
    parcel.resize(start + bytes / sizeof(double) + 1);
    std::copy_n(static_cast<const char *>(data), bytes, reinterpret_cast<char *>(&parcel[start]));
}

// Each array's description, name and data. All start at a whole word, and end with a zero.
std::vector<double> pack(const envmat_model *model) {
    const envmat_model_array *arrays = nullptr;
    const int64_t count = envmat_model_arrays(model, &arrays);
    std::vector<double> parcel;
    for (int64_t k = 0; k < count; ++k) {
        append(parcel, &arrays[k], sizeof arrays[k]);
        append(parcel, arrays[k].name, std::strlen(arrays[k].name));
        append(parcel, arrays[k].data, bytes_of(arrays[k]));
    }
    return parcel;
}

std::vector<envmat_model_array> unpack(const std::vector<double> &parcel) {
    std::vector<envmat_model_array> arrays;
    for (size_t at = 0; at < parcel.size();) {
        envmat_model_array &array = arrays.emplace_back();
        std::memcpy(&array, &parcel[at], sizeof array);
        at += sizeof array / sizeof(double) + 1;
        array.name = reinterpret_cast<const char *>(&parcel[at]);
        at += std::strlen(array.name) / sizeof(double) + 1;
        array.data = &parcel[at];
        at += bytes_of(array) / sizeof(double) + 1;
    }
    return arrays;
}

std::string wrong_kind(const std::string &file, const envmat_model *model, bool values) {
    const std::string gives = envmat_model_gives(model);
    if (values == (gives != "an energy")) return "";
    return file + " gives " + gives +
           (values ? "; name it in pair_style"
                   : ", and not an energy; name it in compute deeptensor/atom");
}

} // namespace

Models::Models(const Style &style, const Words &files, bool values) : style(style) {
    for (const std::string &file : files) {
        host_message found{};
        const bool reads = style.lmp->comm->me == 0;
        owned.emplace_back(reads ? host_open_model({file.c_str(), nullptr, 0, TO_PACKAGES}, &found)
                                 : nullptr,
                           envmat_model_destroy);
        std::string problem = reads && !owned.back() ? found.text : "";
        if (!problem.empty() && !std::filesystem::path(file).has_extension() && !members.empty())
            problem += ". If " + file + " is meant as a keyword, check its spelling";
        if (owned.back()) problem = wrong_kind(file, owned.back().get(), values);
        style.refuse_if_any(problem);
        if (style.lmp->comm->nprocs > 1) share(owned.back());
        members.push_back(owned.back().get());
    }
}

void Models::share(Owned &model) const {
    std::vector<double> parcel = model ? pack(model.get()) : std::vector<double>();
    int words = static_cast<int>(parcel.size()); // a model has 512 MiB at most
    MPI_Bcast(&words, 1, MPI_INT, 0, style.lmp->world);
    parcel.resize(words);
    MPI_Bcast(parcel.data(), words * static_cast<int>(sizeof(double)), MPI_BYTE, 0,
              style.lmp->world);
    envmat_error fault{};
    if (!model) {
        const std::vector<envmat_model_array> arrays = unpack(parcel);
        envmat_model *copy = nullptr;
        envmat_model_create(arrays.data(), static_cast<int64_t>(arrays.size()), &copy, &fault);
        model.reset(copy);
    }
    style.refuse_if_any(model ? "" : fault.message);
}

int Models::exchange_width() const {
    int width = 0;
    for (const envmat_model *member : members)
        width = std::max(width, envmat_model_exchange_width(member));
    return width;
}

size_t Models::count_types() const {
    const Words names = type_names();
    return names.empty() ? host_find_array(members[0], "fitting.network")->shape[0] : names.size();
}

Words Models::type_names() const {
    const envmat_model_array *text = host_find_array(members[0], "type_map");
    if (!text || !text->shape[0]) return {};
    return utils::split_words(std::string(static_cast<const char *>(text->data), text->shape[0]));
}

bool Models::have_default(const std::string &parameter) const {
    return std::all_of(members.begin(), members.end(), [&](const envmat_model *model) {
        return !host_find_array(model, (parameter + ".mean").c_str()) ||
               host_find_array(model, (parameter + ".default").c_str());
    });
}

double Models::fparam_spread() const {
    const envmat_model_array &scale = *host_find_array(members[0], "fparam.scale");
    return 1 / std::abs(scale.dtype == ENVMAT_FLOAT32 ? *static_cast<const float *>(scale.data)
                                                      : *static_cast<const double *>(scale.data));
}

} // namespace envmat_lammps
