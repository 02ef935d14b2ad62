/* As much of libcuda.so.1 as envmat_count_gpus asks for. */
int mock_start_result, mock_devices, mock_version;

int cuInit(unsigned flags) {
    (void)flags;
    return mock_start_result;
}

int cuDeviceGetCount(int *count) {
    *count = mock_devices;
    return 0;
}

int cuDriverGetVersion(int *version) {
    *version = mock_version;
    return 0;
}

int cuGetErrorString(int result, const char **text) {
    *text = result == 803 ? "unsupported driver combination" : 0;
    return 0;
}
