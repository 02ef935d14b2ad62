// A program that declares DeePMD-kit's interface for itself, and links to the drop-in.
#include <gtest/gtest.h>

#include <stdexcept>
#include <vector>

namespace deepmd {
struct InputNlist {
    int inum;
    int *ilist, *numneigh, **firstneigh;
};
struct deepmd_exception : std::runtime_error {
    using runtime_error::runtime_error;
};
template <typename T>
void prod_env_mat_r_cpu(T *, T *, T *, int *, const T *, const int *, const InputNlist &, int,
                        const T *, const T *, int, int, float, float, std::vector<int>);
} // namespace deepmd

namespace {

struct DeepmdAdapter : testing::Test {
    double coord[6] = {0, 0, 0, 0.25, 0, 0}, davg = 1, dstd = 2, em = 0, em_deriv[3], rij[3];
    int type[2] = {0, 0}, centre = 0, count = 1, neighbour = 1, *row = &neighbour, nlist = 0;

    void call() {
        deepmd::prod_env_mat_r_cpu(&em, em_deriv, rij, &nlist, coord, type,
                                   {1, &centre, &count, &row}, 1, &davg, &dstd, 1, 2, 6, 0.5,
                                   {0, 1});
    }
    std::string fault() {
        try {
            call();
        } catch (const deepmd::deepmd_exception &error) {
            return error.what();
        }
        return "none";
    }
};

TEST_F(DeepmdAdapter, ThrowsDeepmdsExceptionAndWorksAfterwards) {
    neighbour = 2;
    EXPECT_NE(fault().find("not an atom of the frame"), std::string::npos);
    neighbour = 1;
    centre = 1;
    EXPECT_NE(fault().find("ilist"), std::string::npos);
    centre = 0;
    dstd = 0;
    EXPECT_NE(fault().find("dstd"), std::string::npos);
    dstd = 2;
    call();
    EXPECT_DOUBLE_EQ(em, (1 / 0.25 - 1) / 2);
    EXPECT_EQ(nlist, 1);
}

} // namespace
