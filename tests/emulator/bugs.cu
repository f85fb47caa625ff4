// Kernels with one bug each. Each runs as two blocks of 64 threads with 128 bytes of dynamic shared memory;
// `a` holds 0 to 127 and `b` 128 zeros. The comment at the faulty line gives the kind, block, thread and
// a part of the message.
#define BUG(name) extern "C" __global__ void name(int* a, int* b)
#define t int(threadIdx.x)
#define g int(blockIdx.x * 64 + threadIdx.x)

BUG(read_past_the_end) {
    b[g] = a[g + 1];  // out_of_bounds 1 63: read of 4 bytes at byte 512 of a (512 bytes)
}

BUG(write_before_the_start) {
    b[g - 1] = 1;  // out_of_bounds 0 0: write of 4 bytes at byte -4 of b
}

BUG(null_pointer) {
    *(int*)(long long)a[0] = 1;  // out_of_bounds 0 0: at 0x0, which is in no buffer
}

BUG(from_one_shared_array_into_the_next) {
    __shared__ int first[64], second[64];
    second[t] = 1;
    first[t + 1] = 2;  // out_of_bounds 0 63: byte 256 of shared first (256 bytes)
    __syncthreads();
    b[g] = first[1] + second[1];
}

BUG(too_little_dynamic_shared_memory) {
    extern __shared__ int dynamic[];
    dynamic[t] = 1;  // out_of_bounds 0 32: of shared dynamic (128 bytes)
}

BUG(past_a_local_array) {
    int own[8];
    for (int i = 0; i < 8; ++i) own[i] = a[i];
    b[g] = own[t];  // out_of_bounds 0 8: local memory
}

__constant__ int constants[4];
BUG(past_a_constant_array) {
    b[g] = constants[t];  // out_of_bounds 0 4: byte 16 of constants
}

BUG(misaligned_vector) {
    *(int4*)(b + t) = int4{};  // misaligned 0 1: write of 16 bytes at byte 4 of b
}

BUG(no_barrier_after_a_write) {
    __shared__ int s[64];
    s[t] = a[g];  // race 0 32: write at byte 128 of s, which thread (0, 0, 0) read at bugs.cu:
    b[g] = s[t ^ 32];
}

BUG(no_barrier_before_the_next_write) {
    __shared__ int s[64];
    for (int i = 0; i < a[2]; ++i) {
        s[t] = a[g] + i;
        __syncthreads();
        b[g] += s[t ^ 32];  // race 0 0: read at byte 128 of s, which thread (32, 0, 0) wrote
    }
}

BUG(no_syncwarp) {
    __shared__ int s[64];
    s[t] = a[g];
    b[g] = s[t ^ 1];  // race 0 0: which thread (1, 0, 0) wrote
}

BUG(syncwarp_between_warps) {
    __shared__ int s[32];
    if (t < 32) s[t] = a[g];
    __syncwarp();
    if (t >= 32) b[g] = s[t - 32];  // race 0 32: read at byte 0 of s
}

BUG(fence_for_a_barrier) {
    __shared__ int s[32];
    if (t < 32) s[t] = a[g];
    __threadfence_block();
    if (t >= 32) b[g] = s[t - 32];  // race 0 32: read at byte 0 of s
}

BUG(two_values_written_to_one_place) {
    __shared__ int s[64];
    s[t / 2] = a[g];  // race 0 1: which thread (0, 0, 0) wrote
    __syncthreads();
    b[g] = s[0];
}

BUG(increment_that_is_not_atomic) {
    __shared__ int count;
    if (t == 0) count = 0;
    __syncthreads();
    count += 1;  // race 0 32: of count
    __syncthreads();
    b[g] = count;
}

BUG(no_barrier_after_atomics) {
    __shared__ int count;
    if (t == 0) count = 0;
    __syncthreads();
    atomicAdd(&count, 1);
    b[g] = count;  // race 0 32: which thread (63, 0, 0) wrote
}

BUG(no_barrier_after_clearing_for_atomics) {
    __shared__ int bins[64];
    bins[t] = 0;
    atomicAdd(&bins[a[t] ^ 1], 1);  // race 0 0: atomic at byte 4 of bins
    __syncthreads();
    b[g] = bins[t];
}

BUG(no_wait_for_a_copy) {
    __shared__ int s[64];
    unsigned target = __cvta_generic_to_shared(s + t);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(a + g) : "memory");
    asm volatile("cp.async.commit_group; cp.async.wait_group 1;" ::: "memory");
    __syncthreads();
    b[g] = s[t];  // race 0 32: before the cp.async
}

BUG(no_barrier_after_waiting_for_a_copy) {
    __shared__ int s[64];
    unsigned target = __cvta_generic_to_shared(s + t);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(a + g) : "memory");
    asm volatile("cp.async.wait_all;" ::: "memory");
    b[g] = s[t ^ 1];  // race 0 0: which thread (1, 0, 0) wrote
}

BUG(unwritten_data_is_stored) {
    __shared__ int s[64];
    if (g != 70) s[t] = a[g];
    __syncthreads();
    int x = s[t ^ 1];  // unwritten_shared 1 7: used at
    b[g] = x * 3 + 1;
}

BUG(unwritten_data_in_a_reduction) {
    __shared__ int s[64];
    if (t < 50) s[t] = a[g];
    __syncthreads();
    for (int n = 32; n; n /= 2) {
        if (t < n) s[t] += s[t + n];  // unwritten_shared 0 0: used at
        __syncthreads();
    }
    if (t == 0) b[0] = s[0];
}

BUG(histogram_that_was_not_cleared) {
    __shared__ int s[64];
    atomicAdd(&s[a[t] % 4], 1);  // unwritten_shared 0 0: used at
    __syncthreads();
    if (t < 4) b[t] = s[t];
}

BUG(half_a_warp_goes_around_a_barrier) {
    if (t < 16) {
        b[g] = 1;
        __syncthreads();  // divergent_barrier 0 16: skipped it and went on
    }
    a[g] = 2;
}

BUG(a_warp_goes_around_one_barrier_to_another) {
    if (t < 32) {
        b[g] = 1;
        __syncthreads();  // divergent_barrier 0 32: waits at the one at
    }
    a[g] = 2;
    __syncthreads();
}

BUG(a_warp_at_the_barriers_of_two_branches) {
    if (t & 1) {
        b[g] = 1;
        __syncthreads();
        b[g] += a[t];
    } else {
        a[g] = 3;
        __syncthreads();  // divergent_barrier 0 1: waits at the one at
        a[g] = b[t] * 5;
    }
}

BUG(shuffle_that_waits_for_lanes_at_a_barrier) {
    int x = a[g];
    if (t < 16) x = __shfl_xor_sync(~0u, x, 1);  // divergent_barrier 0 0: shfl.sync.bfly.b32 waits
    __syncthreads();
    b[g] = x;
}

BUG(flag_that_is_never_set) {
    while (g == 70 && !*(volatile int*)b) {}  // endless_loop 1 6: repeats without changing anything
}

BUG(counter_that_never_gets_there) {
    for (long long i = a[0]; i != a[1]; i += a[2]) b[g] ^= i;  // endless_loop 0 0: no thread has ended
}

__device__ __noinline__ int deep(int* a, int n);
BUG(endless_recursion) {
    b[g] = deep(a, t);
}
__device__ __noinline__ int deep(int* a, int n) {
    return a[0] > 5 ? n : deep(a, n + 1) ^ a[n & 7];  // stack_overflow 0 0: recursion
}

BUG(failed_assertion) {
    int value = a[g];
    assert(value != 100);  // assert 1 36: assertion failed: value != 100
}

BUG(explicit_trap) {
    if (a[g] == 5) __trap();  // trap 0 5: trap
}

BUG(plus_equals_in_global_memory) {
    if (t == 0) *b += a[g + 1];  // race 1 0: global-memory race: read at byte 0 of b, which thread (0, 0, 0) of block (0, 0, 0) wrote
}

BUG(read_of_what_an_earlier_block_wrote) {
    b[g] = g + 1;
    __syncthreads();
    if (g >= 64) a[g] = b[g - 64];  // race 1 32: blocks run in any order
}

BUG(read_of_what_a_later_block_writes) {
    int x = g < 64 ? b[g + 64] : 1;
    b[g] = x + 1;  // race 1 0: write at byte 256 of b, which thread (0, 0, 0) of block (0, 0, 0) read
}

BUG(global_memory_with_no_barrier) {
    b[g] = g + 1;
    if (t >= 32) a[g] = b[g - 32];  // race 0 32: no barrier is in between
}

BUG(neighbouring_halves) {
    ((short*)b)[g] = g + 1;
    __syncthreads();
    if (g == 64) a[0] = ((short*)b)[62];  // race 1 0: read at byte 124 of b, which thread (62, 0, 0)
}

BUG(first_reader_writes_while_another_reads) {
    int x = b[blockIdx.x];
    for (int i = 0; i < a[100]; ++i) x = x * x + a[i];
    if (t == 0) b[blockIdx.x] = x | 1;  // race 0 0: which thread (63, 0, 0) of block (0, 0, 0) read
    else if (x == 12345) __trap();
}

BUG(sum_cleared_by_the_first_block) {
    if (g == 0) *b = 0;
    __syncthreads();
    atomicAdd(b, a[g]);  // race 1 32: atomic at byte 0 of b, which thread (0, 0, 0) of block (0, 0, 0) wrote
}

BUG(maximum_read_before_all_blocks_are_done) {
    atomicMax(b, a[g]);  // race 1 0: atomic at byte 0 of b
    __syncthreads();
    a[g] = *b;
}

BUG(one_value_that_a_stranger_reads) {
    if (blockIdx.x == 0) *b = 5;
    else a[g] = *b;  // race 1 0: read at byte 0 of b
}

BUG(last_block_with_no_fence) {
    if (t) return;
    b[1 + blockIdx.x] = 7;
    if (atomicAdd(b, 1) == 1) a[0] = b[1] + b[2];  // race 1 0: only __threadfence() and then a flag
}

BUG(last_block_with_a_fence_for_its_block) {
    if (t) return;
    b[1 + blockIdx.x] = 7;
    __threadfence_block();
    if (atomicAdd(b, 1) == 1) a[0] = b[1] + b[2];  // race 1 0: read at byte 4 of b
}

BUG(flag_before_its_data) {
    if (g == 0) {
        atomicExch(b, 1);
        b[1] = 7;
        __threadfence();
    } else if (g == 64) {
        while (!atomicAdd(b, 0)) {}
        a[0] = b[1];  // race 1 0: read at byte 4 of b
    }
}

BUG(one_thread_waits_for_the_flag) {
    if (g == 0) {
        b[1] = 7;
        __threadfence();
        atomicExch(b, 1);
    }
    while (g == 64 && !atomicAdd(b, 0)) {}
    if (g >= 96) a[g] = b[1];  // race 1 32: read at byte 4 of b
}

BUG(atomic_for_a_block_on_the_grid) {
    atomicAdd_block(b, 1);  // race 1 0: the scope of one of them is too narrow
}

BUG(volatile_plus_equals) {
    if (t == 0) *(volatile int*)b += 1;  // race 1 0: volatile does not order
}

BUG(volatile_between_warps) {
    __shared__ volatile int s[64];
    s[t] = a[g];
    if (t >= 32) b[g] = s[t] + s[t - 32];  // race 0 32: volatile does not order
}

BUG(lane_outside_its_own_mask) {
    b[g] = __shfl_down_sync(0xffff, a[g], 1);  // outside_mask 0 16: its mask 0xffff leaves it out
}

BUG(shuffle_from_a_lane_outside_the_mask) {
    if (t >= 16) return;
    int x = __shfl_down_sync(0xffff, a[g], 4);  // outside_mask 0 12: a shuffle reads a lane that is outside its mask
    b[g] = x;
}

BUG(some_threads_leave_a_loop_of_barriers_early) {
    int sum = 0;
    for (int i = t; i < a[100]; i += 64) {
        sum += a[i];
        __syncthreads();  // divergent_barrier 0 36: skipped it and went on
    }
    b[g] = sum;
}

BUG(barrier_inside_the_test_of_a_reduction) {
    __shared__ int s[64];
    s[t] = a[g];
    __syncthreads();
    for (int n = blockDim.x / 2; n; n /= 2)
        if (t < n) {
            s[t] += s[t + n];
            __syncthreads();  // divergent_barrier 0 32: skipped it and went on
        }
    if (t == 0) b[blockIdx.x] = s[0];
}

BUG(one_grid_barrier_where_two_are_needed) {
    for (int i = 1; i < 4; ++i) {
        a[g] += i;  // race 1 0: write at byte 256 of a, which thread (63, 0, 0) of block (0, 0, 0) read
        __syncthreads();
        if (t == 0) {
            __threadfence();
            atomicAdd(b, 1);
            while (*(volatile int*)b < 2 * i) {}
        }
        __syncthreads();
        if (blockIdx.x == 0) b[64 + t] += a[127 - t];
    }
}

BUG(shared_maximum_read_too_early) {
    __shared__ int most;
    if (t == 0) most = 0;
    __syncthreads();
    atomicMax(&most, a[g]);
    b[g] = most;  // race 0 32: which thread (63, 0, 0) wrote
}

BUG(one_value_from_a_whole_warp_with_no_barrier) {
    __shared__ int sum;
    if (t < 32) sum = a[5];
    b[g] = sum;  // race 0 32: read at byte 0 of sum
}

BUG(barrier_for_part_of_a_warp) {
    asm volatile("bar.sync 1, %0;" ::"r"(a[48]));  // bad_operand 0 0: a barrier for 48 threads
}

BUG(wait_for_an_earlier_flag_than_the_data) {
    for (int i = 0; i < 2 && g == 0; ++i) {
        b[8 + i] = 7;
        __threadfence();
        atomicExch(b + i, 1);
    }
    if (g != 64) return;
    while (!atomicAdd(b, 0)) {}
    a[0] = b[9];  // race 1 0: read at byte 36 of b
}

BUG(maximum_that_the_first_block_happens_to_hold) {
    atomicMax(b, a[127 - g]);  // race 1 0: atomic at byte 0 of b
    __syncthreads();
    b[1 + g / 2] = *b;
}
