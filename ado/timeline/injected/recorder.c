// Records a program's GPU work with CUPTI. The driver loads it through CUDA_INJECTION64_PATH, and NVTX
// through NVTX_INJECTION64_PATH. It needs no CUDA header: these fields have the same offsets in CUDA 12 and 13.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COPY = 1, MEMSET = 2, DRIVER = 4, RUNTIME = 5, KERNEL = 10, MARKER = 12, PEER_COPY = 22 };
enum { BUFFER_BYTES = 1 << 20, MOST_ROWS = BUFFER_BYTES / 32, SLOTS = 1 << 16, FORCED = 1, TICK_US = 20000 };

// `place` is a device, or on the host a thread. `name` is a hash, which the file of names explains.
typedef struct { int64_t kind, start, end, place, id, name, bytes, detail; } Row;

#define FIELD(type, offset) (*(const type *)(record + (offset)))
#define CALL(library, name, ...) ((int (*)())dlsym(library, name))(__VA_ARGS__)

static const int KINDS[] = {KERNEL, COPY, PEER_COPY, MEMSET, RUNTIME, DRIVER, MARKER, 0};
static void *cupti;
static int (*next_record)(uint8_t *, size_t, uint8_t **);
static int (*call_name)(int, uint32_t, const char **);
static char folder[4000];
static int events, names, facts;
static _Atomic int ended;
static pid_t owner;  // a forked child shares the files, and must leave them alone
static uint64_t written[SLOTS];
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER, flushing = PTHREAD_MUTEX_INITIALIZER;

static int create(const char *suffix) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.%s", folder, owner, suffix);
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

static int64_t named(const char *text) {
    if (!text) return 0;
    // PyTorch numbers each call of an operator.
    const char *numbers = strstr(text, ", seq = ");
    if (!numbers) numbers = strstr(text, ", op_id = ");
    int length = numbers ? numbers - text : (int)strlen(text);
    uint64_t hash = 14695981039346656037u;
    for (int i = 0; i < length; i++) hash = (hash ^ (uint8_t)text[i]) * 1099511628211u;
    hash >>= 1;
    if (written[hash % SLOTS] != hash) dprintf(names, "%lld %.*s%c", (long long)hash, length, text, 0);
    return written[hash % SLOTS] = hash;
}

static Row row_of(const uint8_t *record) {
    Row row = {.kind = FIELD(uint32_t, 0)};
    const char *name = NULL;
    if (row.kind == DRIVER || row.kind == RUNTIME) {
        row.start = FIELD(uint64_t, 8), row.end = FIELD(uint64_t, 16);
        row.place = FIELD(uint32_t, 28), row.id = FIELD(uint32_t, 32);
        call_name(row.kind == DRIVER ? 1 : 2, FIELD(uint32_t, 4), &name);
    } else if (row.kind == MARKER) {
        row.detail = FIELD(uint32_t, 4), row.start = FIELD(uint64_t, 8);
        row.id = FIELD(uint32_t, 16), row.place = FIELD(uint32_t, 28);
        name = FIELD(char *const, 40);
    } else if (row.kind == KERNEL) {
        row.start = FIELD(uint64_t, 16), row.end = FIELD(uint64_t, 24);
        row.place = FIELD(uint32_t, 40), row.id = FIELD(uint32_t, 92);
        name = FIELD(char *const, 104);
    } else if (row.kind == COPY || row.kind == MEMSET || row.kind == PEER_COPY) {
        row.detail = FIELD(uint32_t, 4), row.bytes = FIELD(uint64_t, 8);
        row.start = FIELD(uint64_t, 16), row.end = FIELD(uint64_t, 24);
        row.place = FIELD(uint32_t, 32), row.id = FIELD(uint32_t, row.kind == PEER_COPY ? 60 : 44);
    }
    row.name = named(name);
    return row;
}

static void lend(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = calloc(1, BUFFER_BYTES), *size = BUFFER_BYTES, *most_records = MOST_ROWS;
}

static void take(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    static Row rows[MOST_ROWS];
    if (getpid() == owner) {
        pthread_mutex_lock(&writing);
        size_t count = 0;
        for (uint8_t *record = NULL; !ended && count < MOST_ROWS && !next_record(buffer, used, &record);)
            rows[count++] = row_of(record);
        ssize_t bytes = count * sizeof(Row);
        if (write(events, rows, bytes) != bytes) ended = dprintf(facts, "error its file cannot be written\n");
        pthread_mutex_unlock(&writing);
    }
    free(buffer);
}

static void flush(int how) {
    if (getpid() != owner) return;
    pthread_mutex_lock(&flushing);
    if (!ended) {
        CALL(cupti, "cuptiActivityFlushAll", how);
        if (how == FORCED) ended = dprintf(facts, "ended\n");
    }
    pthread_mutex_unlock(&flushing);
}

static void finish(void) { flush(FORCED); }

// False until the program has initialised the driver.
static int describe_gpus(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int count = 0;
    if (!driver || CALL(driver, "cuDeviceGetCount", &count)) return 0;
    for (int gpu = 0; gpu < count; gpu++) {
        char name[256] = "";
        unsigned long long uuid[2] = {0, gpu};
        int major = 0, minor = 0;
        CALL(driver, "cuDeviceGetName", name, (int)sizeof name, gpu);
        CALL(driver, "cuDeviceGetUuid_v2", uuid, gpu);
        CALL(driver, "cuDeviceGetAttribute", &major, 75, gpu);
        CALL(driver, "cuDeviceGetAttribute", &minor, 76, gpu);
        dprintf(facts, "gpu %d %llx%llx sm_%d%d %s\n", gpu, uuid[0], uuid[1], major, minor, name);
    }
    return 1;
}

// Hands records over as they come, so that ado can count them, and a killed program loses few.
static void *watch(void *unused) {
    char stop[4096];
    snprintf(stop, sizeof stop, "%s/stop", folder);
    for (int tick = 1, described = 0; !ended; tick++) {
        usleep(TICK_US);
        described = described || describe_gpus();
        if (!access(stop, F_OK)) finish();
        else if (tick % 10 == 0) flush(0);
    }
    return NULL;
}

static void begin(void) {
    const char *place = getenv("ADO_RECORDING"), *path = getenv("ADO_CUPTI"), *why = "unknown";
    if (!place || !path) return;
    snprintf(folder, sizeof folder, "%s", place);
    owner = getpid(), events = create("events"), names = create("names"), facts = create("facts");
    if (ended) return;
    // A process can have one CUPTI, and PyTorch brings its own.
    const char *loaded[] = {"libcupti.so.13", "libcupti.so.12"};
    for (int i = 0; i < 2 && !cupti; i++) cupti = dlopen(loaded[i], RTLD_LAZY | RTLD_NOLOAD);
    if (!cupti && !(cupti = dlopen(path, RTLD_LAZY))) {
        dprintf(facts, "error %s\n", dlerror());
        return;
    }
    next_record = dlsym(cupti, "cuptiActivityGetNextRecord"), call_name = dlsym(cupti, "cuptiGetCallbackName");
    int status = CALL(cupti, "cuptiActivityRegisterCallbacks", lend, take);
    for (const int *kind = KINDS; *kind && !status; kind++) status = CALL(cupti, "cuptiActivityEnable", *kind);
    if (status) {
        CALL(cupti, "cuptiGetResultString", status, &why);
        dprintf(facts, "error %s\n", why);
        cupti = NULL;
        return;
    }
    atexit(finish);
    // Signals stay with the program's own threads.
    sigset_t all, before;
    pthread_t watcher;
    sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!pthread_create(&watcher, NULL, watch, NULL)) pthread_detach(watcher);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int InitializeInjection(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, begin);
    return 1;
}

// CUPTI serves one profiler, so this comes before the program starts its own.
void ado_give_way(void) {
    if (cupti && getpid() == owner && !ended) {
        for (const int *kind = KINDS; *kind; kind++) CALL(cupti, "cuptiActivityDisable", *kind);
        finish();
    }
    ended = 1;
    InitializeInjection();
    if (getpid() == owner) dprintf(facts, "error the program started a profiler of its own\n");
}

int InitializeInjectionNvtx2(void *exports) {
    InitializeInjection();
    return cupti && !CALL(cupti, "cuptiNvtxInitialize2", exports);
}
