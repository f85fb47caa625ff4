// A stand-in for CUPTI that hands over NVIDIA's own structs, and a program that "launches" through it.
#include <cupti.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <mutex>

static CUpti_BuffersCallbackRequestFunc lend;
static CUpti_BuffersCallbackCompleteFunc take;
static std::recursive_mutex held;
static uint8_t *buffer;
static size_t size, used;
static const size_t STRIDE = 256;

template <class Record> static Record &add(CUpti_ActivityKind kind) {
    size_t most;
    if (buffer && used + STRIDE > size) cuptiActivityFlushAll(0);
    if (!buffer) lend(&buffer, &size, &most);
    auto record = (Record *)(buffer + used);
    used += STRIDE, record->kind = kind;
    return *record;
}

extern "C" {
CUptiResult cuptiActivityRegisterCallbacks(decltype(lend) first, decltype(take) second) {
    return lend = first, take = second, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind) {
    return getenv("CUPTI_REFUSES") ? CUPTI_ERROR_NOT_COMPATIBLE : CUPTI_SUCCESS;
}
CUptiResult cuptiActivityDisable(CUpti_ActivityKind) { return CUPTI_SUCCESS; }
CUptiResult cuptiGetResultString(CUptiResult, const char **text) { return *text = "NOT_COMPATIBLE", CUPTI_SUCCESS; }
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain, uint32_t, const char **name) {
    return *name = "cudaLaunchKernel_v7000", CUPTI_SUCCESS;
}
CUptiResult cuptiActivityFlushAll(uint32_t) {
    std::lock_guard<std::recursive_mutex> lock(held);
    if (buffer) take(nullptr, 0, buffer, size, used);
    return buffer = nullptr, used = 0, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t valid, CUpti_Activity **record) {
    *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + STRIDE : start);
    return (uint8_t *)*record < start + valid ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

static void mark(uint64_t time, uint32_t id, const char *name) {
    auto &marker = add<CUpti_ActivityMarker2>(CUPTI_ACTIVITY_KIND_MARKER);
    marker.flags = name ? CUPTI_ACTIVITY_FLAG_MARKER_START : CUPTI_ACTIVITY_FLAG_MARKER_END;
    marker.timestamp = time, marker.id = id, marker.name = name, marker.objectId.pt.threadId = 7;
}

// Each step of 1 ms copies 4 kB from pageable memory in 100 µs, and runs a kernel for 600 µs.
void run(unsigned steps) {
    ((int (*)())dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_LAZY), "InitializeInjection"))();
    for (uint32_t step = 1; step <= steps && !getenv("CUPTI_REFUSES"); step++) {
        if (step % 100 == 0) usleep(1000);
        std::lock_guard<std::recursive_mutex> lock(held);
        uint64_t now = 1700000000000000000 + step * 1000000ull;
        mark(now, 3 * step, "aten::linear, seq = 1, op_id = 1");
        mark(now + 1, 3 * step + 1, "aten::addmm, op_id = 2");
        mark(now + 2, 3 * step + 2, "aten::expand, op_id = 3"), mark(now + 3, 3 * step + 2, nullptr);
        auto &call = add<CUpti_ActivityAPI>(CUPTI_ACTIVITY_KIND_RUNTIME);
        call.start = now + 10, call.end = now + 20, call.threadId = 7, call.correlationId = step;
        mark(now + 30, 3 * step + 1, nullptr), mark(now + 40, 3 * step, nullptr);
        auto &copy = add<CUpti_ActivityMemcpy5>(CUPTI_ACTIVITY_KIND_MEMCPY);
        copy.start = now + 100000, copy.end = now + 200000, copy.bytes = 4000, copy.deviceId = 1;
        copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
        auto &kernel = add<CUpti_ActivityKernel9>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
        kernel.start = now + 200000, kernel.end = now + 800000, kernel.deviceId = 1;
        kernel.correlationId = step, kernel.name = "_Z5scaleILi4EEvPf";
    }
}
}
