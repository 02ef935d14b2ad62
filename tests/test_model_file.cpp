// The file *.envmat.
#include "file/container.h"
#include "model_arrays.h"
#include "models/deeppot_se/tabulated.h"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sys/resource.h>
#include <sys/stat.h>
#include <utility>

namespace fs = std::filesystem;

namespace {

thread_local int64_t mallocs_until_failure = -1;
thread_local size_t bytes_asked = 0;

std::string content_of(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

template <typename Number>
std::string patched(std::string content, size_t offset, Number value) {
    memcpy(&content[offset], &value, sizeof value);
    return content;
}

std::string with_checksum(const std::string &content) {
    size_t covered = content.size() - sizeof(uint32_t);
    return patched(content, covered, evm_crc32(0, content.data(), covered));
}

class ModelFile : public testing::Test {
  protected:
    void SetUp() override { ASSERT_NE(mkdtemp(folder.data()), nullptr); }
    void TearDown() override { fs::remove_all(folder); }
    std::string path() const { return folder + "/model.envmat"; }
    int64_t files() const { return std::distance(fs::directory_iterator(folder), {}); }

    MadeModel load_bytes(const std::string &content) const {
        fs::remove(path()); // some file systems flush a file that is truncated
        std::ofstream(path(), std::ios::binary) << content;
        return load_model(path());
    }
    Result save(const std::string &to) const {
        Result r;
        r.status = envmat_model_save(stored.model.get(), to.c_str(), &r.error);
        return r;
    }

    std::string folder = testing::TempDir() + "/envmat-XXXXXX";
    const std::string sound = content_of(stored_model());
    const MadeModel stored = load_model(stored_model());
};

} // namespace

// The tests are linked with --wrap=malloc. NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void *__real_malloc(size_t bytes);
extern "C" void *__wrap_malloc(size_t bytes) {
    bytes_asked += bytes;
    return mallocs_until_failure-- == 0 ? nullptr : __real_malloc(bytes);
}
// NOLINTEND(bugprone-reserved-identifier)

// The file and these numbers come from a separate program in NumPy. Neither may ever change.
TEST_F(ModelFile, VersionOneGivesItsStoredResults) {
    const Input input = frame({0, 0, 0, .9, .2, 0, -.3, .9, .1, 1, 1.2, -1.5, -1.6, -1.1, 1.3}, {},
                              {0, 1, 1, 2, 0});
    const Values energy = {-429.5298521293578, -13.68614379780351, -13.65985460943883, 2,
                           -429.5496379857784};
    const Values force = {0.1746589085109469,
                          0.2047688019036308,
                          0.01989180813650628,
                          -0.2422992865895498,
                          -0.01897032015004635,
                          0.002062143030577964,
                          0.06902249004260345,
                          -0.1841433084303915,
                          -0.02437054153338609,
                          0,
                          0,
                          0,
                          -0.00138211196400045,
                          -0.001655173323193019,
                          0.002416590366301851};
    ASSERT_TRUE(succeeded(stored));
    for (auto [backend, mode, tolerance] :
         {std::tuple{ENVMAT_BACKEND_REFERENCE, ENVMAT_MODE_FLOAT64, 1e-12},
          {ENVMAT_BACKEND_CPU, ENVMAT_MODE_FLOAT64, 1e-7},
          {ENVMAT_BACKEND_CPU, ENVMAT_MODE_MIXED, 1e-4}}) {
        const Result r = run_model(stored.model.get(), backend, mode, input);
        ASSERT_TRUE(succeeded(r));
        for (size_t k = 0; k < energy.size(); ++k)
            EXPECT_NEAR(r["atom_energy"][k], energy[k], tolerance);
        for (size_t k = 0; k < force.size(); ++k)
            EXPECT_NEAR(r["force"][k], force[k], tolerance);
    }
}

TEST_F(ModelFile, SavingGivesTheSameBytesAndReplacesAFile) {
    std::ofstream(path()) << std::string(100000, 'x');
    ASSERT_TRUE(succeeded(save(path())));
    EXPECT_EQ(content_of(path()), sound);
    EXPECT_EQ(files(), 1);
}

TEST_F(ModelFile, TheChecksumIsThatOfZlib) {
    EXPECT_EQ(evm_crc32(0, "123456789", 9), 0xCBF43926);
    EXPECT_EQ(evm_crc32(evm_crc32(0, "123", 3), "456789", 6), 0xCBF43926);
}

TEST_F(ModelFile, AFailedSaveLeavesTheOldFileAndNothingElse) {
    std::ofstream(path()) << "old";
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit small{1000, before.rlim_max};
    auto *handler = signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    const Result r = save(path());
    setrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, handler);
    EXPECT_TRUE(failed(r, ENVMAT_ERROR_FILE, path() + ": cannot write it"));
    EXPECT_EQ(content_of(path()), "old");
    EXPECT_EQ(files(), 1);
    EXPECT_TRUE(failed(save(folder + "/no/model"), ENVMAT_ERROR_FILE, "/no/model: cannot create"));
}

TEST_F(ModelFile, RefusesWhatIsNoFileWithoutWaiting) {
    EXPECT_TRUE(
        failed(load_model(path()), ENVMAT_ERROR_FILE, path() + ": cannot open it: No such"));
    EXPECT_TRUE(failed(load_model(folder), ENVMAT_ERROR_FILE, folder + ": it is a directory"));
    EXPECT_TRUE(failed(save(folder), ENVMAT_ERROR_FILE, "directory"));
    ASSERT_EQ(mkfifo(path().c_str(), 0600), 0);
    EXPECT_TRUE(failed(load_model(path()), ENVMAT_ERROR_FILE, "a pipe"));
    EXPECT_TRUE(failed(save(path()), ENVMAT_ERROR_FILE, "a pipe"));
    EXPECT_TRUE(fs::is_fifo(path()));
}

TEST_F(ModelFile, ALongPathLeavesRoomForTheCause) {
    std::string deep = folder;
    for (int k = 0; k < 200; ++k)
        deep += "/\u00c5";
    for (const std::string &name : Names{"/a.envmat", "/ab.envmat", "/abc.envmat"}) {
        const MadeModel made = load_model(deep + name);
        EXPECT_TRUE(
            failed(made, ENVMAT_ERROR_FILE, name + ": cannot open it: No such file or directory"));
        EXPECT_NE(made.message()[3], '\x85') << "half a character";
    }
}

TEST_F(ModelFile, SendsOtherFormatsToConvert) {
    for (const char *start : {"\n\x2a\n\x0f"
                              "descrpt_attr",
                              "PK\3\4", "\x89HDF\r\n\x1a\n", "{"})
        EXPECT_TRUE(failed(load_bytes(start), ENVMAT_ERROR_MODEL, "envmat convert"));
    EXPECT_TRUE(failed(load_bytes(""), ENVMAT_ERROR_MODEL, path() + ": the file is empty"));
}

TEST_F(ModelFile, RefusesAFileThatIsCutShortOrTooLong) {
    for (size_t size = 1; size < sound.size();
         size += size < 40 || size + 200 > sound.size() ? 1 : 97)
        ASSERT_TRUE(failed(load_bytes(sound.substr(0, size)), ENVMAT_ERROR_MODEL,
                           path() + ": the file is cut short"));
    EXPECT_TRUE(failed(load_bytes(sound + "\n"), ENVMAT_ERROR_MODEL, "too long"));
}

TEST_F(ModelFile, RefusesAnyAlteredBit) {
    for (size_t bit = 0; bit < 8 * sound.size(); bit += bit < 8 * sizeof(file_header) ? 1 : 31) {
        std::string content = sound;
        content[bit / 8] = static_cast<char>(content[bit / 8] ^ 1 << bit % 8);
        const MadeModel made = load_bytes(content);
        ASSERT_NE(made.status, ENVMAT_OK) << bit;
        if (bit < 8 * sizeof(file_header)) continue;
        ASSERT_TRUE(failed(made, ENVMAT_ERROR_MODEL, "checksum"));
    }
}

TEST_F(ModelFile, RefusesALaterVersion) {
    const std::string later = patched(sound, offsetof(file_header, version), uint32_t{2});
    EXPECT_TRUE(
        failed(load_bytes(later), ENVMAT_ERROR_UNSUPPORTED, path() + ": the file has version 2"));
}

TEST_F(ModelFile, ChecksTheRecordsBehindASoundChecksum) {
    auto with_record = [&](size_t member, auto value) { // the first is type_map, of 5 bytes
        return load_bytes(with_checksum(patched(sound, sizeof(file_header) + member, value)));
    };
    const size_t shape = offsetof(file_record, shape);
    EXPECT_TRUE(
        failed(with_record(shape, int64_t{1} << 20), ENVMAT_ERROR_MODEL, "type_map goes past"));
    EXPECT_TRUE(failed(with_record(shape, int64_t{0}), ENVMAT_ERROR_MODEL, "8 bytes belong to no"));
    EXPECT_TRUE(failed(with_record(shape, INT64_MAX), ENVMAT_ERROR_MODEL, "512 MiB"));
    EXPECT_TRUE(
        failed(with_record(0, 'T'), ENVMAT_ERROR_UNSUPPORTED, path() + ": Type_map is not"));
    std::string endless = sound;
    endless.replace(sizeof(file_header), sizeof(file_record), sizeof(file_record), 'x');
    EXPECT_TRUE(
        failed(load_bytes(with_checksum(endless)), ENVMAT_ERROR_MODEL, "array 0 needs a name"));
}

TEST_F(ModelFile, RefusesALargeFileWithoutAllocating) {
    for (auto [bytes, words] :
         {std::pair{uint64_t{1} << 24, "checksum"}, {uint64_t{1} << 30, "512 MiB"}}) {
        load_bytes(patched(sound, offsetof(file_header, bytes), bytes));
        fs::resize_file(path(), bytes); // a hole, which takes no room
        bytes_asked = 0;
        EXPECT_TRUE(failed(load_model(path()), ENVMAT_ERROR_MODEL, words));
        EXPECT_EQ(bytes_asked, 0U);
    }
}

TEST_F(ModelFile, IsSavedThroughALink) {
    const std::string link = path() + ".link";
    load_bytes("old");
    fs::create_symlink(path(), link);
    EXPECT_EQ(envmat_model_save(load_model(stored_model()).model.get(), link.c_str(), nullptr),
              ENVMAT_OK);
    EXPECT_TRUE(fs::is_symlink(link));
    EXPECT_EQ(content_of(path()), sound);
}

TEST_F(ModelFile, SurvivesAFailedAllocation) {
    const std::string from = stored_model(), to = path();
    // Tabulating makes thousands, so later on only some are tried.
    for (int64_t sound_ones = 0;; sound_ones += 1 + sound_ones / 200 * (sound_ones / 100)) {
        envmat_model *model = nullptr;
        prepared_model *tables = nullptr;
        envmat_error error;
        mallocs_until_failure = sound_ones;
        int status = envmat_model_load(from.c_str(), &model, &error);
        if (!status && !fs::exists(to)) status = envmat_model_save(model, to.c_str(), &error);
        if (!status) status = evm_tabulate(model, ENVMAT_MODE_MIXED, 1, &tables, &error);
        const bool refused = std::exchange(mallocs_until_failure, -1) < 0;
        evm_free_prepared(tables);
        envmat_model_destroy(model);
        ASSERT_EQ(status, refused ? ENVMAT_ERROR_HOST_MEMORY : ENVMAT_OK) << sound_ones;
        ASSERT_EQ(error.status, status);
        if (!refused) break;
    }
    EXPECT_EQ(content_of(path()), sound);
    EXPECT_EQ(files(), 1);
}
