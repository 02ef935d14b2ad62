// envmat_count_gpus with a mock of the driver.
#include <envmat.h>

#include <gtest/gtest.h>

extern "C" int mock_start_result, mock_devices, mock_version;

// The count, or the error's message.
static std::string counted(int start_result, int devices, int version) {
    mock_start_result = start_result;
    mock_devices = devices;
    mock_version = version;
    int32_t count = -1;
    envmat_error error;
    const int status = envmat_count_gpus(&count, &error);
    if (status == ENVMAT_OK) return std::to_string(count);
    EXPECT_EQ(status, ENVMAT_ERROR_NO_GPU);
    EXPECT_EQ(count, 0);
    return error.message;
}

#define EXPECT_SAYS(text, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, text)

TEST(Driver, NoCardIsNoError) {
    EXPECT_EQ(counted(100, 0, 11000), "0");
    EXPECT_EQ(counted(0, 0, 11000), "0");
}

TEST(Driver, CardsAreCountedIfTheBuildCanUseThem) {
    EXPECT_SAYS(counted(0, 4, 99000), WITH_CUDA ? "4" : "built without CUDA");
}

TEST(Driver, AnUnusableCardIsAnErrorThatNamesTheCause) {
    EXPECT_SAYS(counted(0, 1, 11040),
                WITH_CUDA ? "too old: it supports CUDA 11.4" : "without CUDA");
    EXPECT_SAYS(counted(803, 1, 99000), "unsupported driver combination (error 803)");
}
