// What ado itself runs around a variant: the gate, the inputs and the checks.
// Element types are chosen at run time and there are no headers, so that this compiles once, and quickly.

typedef unsigned long long u64;
typedef long long i64;

// In the order of DType in ado/model/dtypes.py.
enum Type { F64, F32, F16, BF16, E4M3, E5M2, I64, I32, I16, I8, U64, U32, U16, U8, BOOL };
enum Kind { CONSTANT, ARANGE, NORMAL, UNIFORM, INTEGERS };

#define FOR_EACH(i, count) \
  for (u64 i = blockIdx.x * u64(blockDim.x) + threadIdx.x; i < count; i += gridDim.x * u64(blockDim.x))

__device__ u64 now_ns() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// Holds its stream until the host sets flags[0]. A host that waits for the stream never would,
// so after a while it gives up, and says so in flags[1].
extern "C" __global__ void ado_hold(volatile int* flags, u64 patience_ns) {
  const u64 start = now_ns();
  while (!flags[0]) {
    if (now_ns() - start > patience_ns) {
      flags[1] = 1;
      return;
    }
  }
}

// Stands before and after a variant's work in a trace.
extern "C" __global__ void ado_mark() {}

// Processes take turns on a GPU, so a loop that reads the clock sees the others' turns as gaps.
extern "C" __global__ void ado_watch(u64* lost_ns, u64 span_ns, u64 least_gap_ns) {
  const u64 start = now_ns();
  for (u64 last = start, now; last - start < span_ns; last = now) {
    now = now_ns();
    if (now - last > least_gap_ns) *lost_ns += now - last;
  }
}

__device__ float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ unsigned to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// Drops the low bits, rounding to even.
__device__ unsigned rounded(unsigned bits, int dropped) {
  return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

// E4M3 has the bits of a half that is 256 times smaller, and its largest code is NaN.
__device__ float from_e4m3(unsigned bits) {
  return (bits & 127) == 127 ? from_half(0x7fff) : 256 * from_half((bits & 128) << 8 | (bits & 127) << 7);
}

__device__ unsigned to_e4m3(float value) {
  const unsigned half = to_half(value / 256);
  const bool is_subnormal = fabsf(value) < 0x1p-6f;  // the half has then rounded already
  const unsigned size = is_subnormal ? __float2uint_rn(512 * fabsf(value)) : rounded(half & 0x7fff, 7);
  return (half >> 8 & 128) | min(size, 127u);
}

template <typename T>
__device__ T load(const void* array, int type, i64 i) {
  switch (type) {
    case F64: return ((const double*)array)[i];
    case F32: return ((const float*)array)[i];
    case F16: return from_half(((const unsigned short*)array)[i]);
    case BF16: return __uint_as_float(unsigned(((const unsigned short*)array)[i]) << 16);
    case E4M3: return from_e4m3(((const unsigned char*)array)[i]);
    case E5M2: return from_half(((const unsigned char*)array)[i] << 8);
    case I64: return ((const i64*)array)[i];
    case I32: return ((const int*)array)[i];
    case I16: return ((const short*)array)[i];
    case I8: return ((const signed char*)array)[i];
    case U64: return ((const u64*)array)[i];
    case U32: return ((const unsigned*)array)[i];
    case U16: return ((const unsigned short*)array)[i];
    default: return ((const unsigned char*)array)[i];
  }
}

template <typename T>
__device__ void store(void* array, int type, u64 i, T value) {
  const float narrow = value;
  switch (type) {
    case F64: ((double*)array)[i] = value; break;
    case F32: ((float*)array)[i] = narrow; break;
    case F16: ((unsigned short*)array)[i] = to_half(narrow); break;
    case BF16: ((unsigned short*)array)[i] = narrow != narrow ? 0x7fff : rounded(__float_as_uint(narrow), 16); break;
    case E4M3: ((unsigned char*)array)[i] = to_e4m3(narrow); break;
    case E5M2: ((unsigned char*)array)[i] = narrow != narrow ? 0x7f : rounded(to_half(narrow), 8); break;
    case I64: case U64: ((i64*)array)[i] = value; break;
    case I32: case U32: ((int*)array)[i] = i64(value); break;
    case I16: case U16: ((short*)array)[i] = i64(value); break;
    case I8: case U8: ((char*)array)[i] = i64(value); break;
    default: ((bool*)array)[i] = value != 0;
  }
}

// Output number `index` of the SplitMix64 generator.
__device__ u64 random_bits(u64 seed, u64 index) {
  u64 bits = seed + index * 0x9e3779b97f4a7c15ull;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
  return bits ^ bits >> 31;
}

__device__ float below_one(unsigned bits) { return (bits >> 8) * 0x1p-24f; }

struct Source {
  u64 seed;
  double shift, scale;
  i64 first;  // of `range` whole numbers
  u64 range;
  u64 row;  // elements that share a scale and an offset; 0 for none
  float scales[2], offsets[2], positive;
  int kind;
};

extern "C" __global__ void ado_draw(void* target, int type, u64 count, Source source) {
  const float shift = source.shift, scale = source.scale;
  FOR_EACH(i, count) {
    const u64 bits = random_bits(source.seed, i);
    if (source.kind != NORMAL && source.kind != UNIFORM) {
      store<i64>(target, type, i, source.kind == ARANGE ? i : source.first + __umul64hi(bits, source.range));
      continue;
    }
    float x = below_one(bits >> 32);
    if (source.kind == NORMAL)  // Box and Muller's
      x = sqrtf(fmaxf(0, -2 * __logf(1 - x))) * __cosf(6.2831853f * (below_one(bits) - 0.5f));
    if (source.row) {
      const u64 row = random_bits(~source.seed, i / source.row);
      const int sign = below_one(random_bits(row, 1)) < source.positive ? 1 : -1;
      x += sign * (source.offsets[0] + below_one(row) * (source.offsets[1] - source.offsets[0]));
      x *= source.scales[0] + below_one(row >> 32) * (source.scales[1] - source.scales[0]);
    }
    if (type == F64)  // with digits that a float would lose
      store<double>(target, type, i, source.shift + source.scale * (x + (bits & 0xffffffff) * 0x1p-56));
    else
      store<float>(target, type, i, shift + scale * x);
  }
}

struct Layout {
  i64 rank, shape[32], strides[32];  // in elements
};

// Gathers `source` into a dense array.
extern "C" __global__ void ado_convert(void* target, int target_type, const void* source, int source_type,
                                       u64 count, Layout layout) {
  FOR_EACH(i, count) {
    i64 offset = 0, rest = i;
    for (int axis = layout.rank - 1; axis > 0; --axis) {
      offset += rest % layout.shape[axis] * layout.strides[axis];
      rest /= layout.shape[axis];
    }
    offset += rest * layout.strides[0];
    if (source_type >= I64 && target_type >= I64)
      store(target, target_type, i, load<i64>(source, source_type, offset));
    else
      store(target, target_type, i, load<double>(source, source_type, offset));
  }
}

__device__ void add_to(u64* total, u64 value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  if (threadIdx.x % 32 == 0 && value) atomicAdd(total, value);
}

__device__ void raise_to(u64* most, u64 value) {
  for (int step = 16; step; step /= 2) value = max(value, __shfl_xor_sync(~0u, value, step));
  if (threadIdx.x % 32 == 0 && value) atomicMax(most, value);
}

// `totals` starts at zero, and gets the fields of Errors in ado/measure/checking.py, with `first` inverted.
extern "C" __global__ void ado_compare(u64* totals, const void* actual, int actual_type, const void* expected,
                                       int expected_type, u64 count, double rtol, double atol, double limit) {
  const bool exact = actual_type >= I64 && expected_type >= I64 && rtol == 0 && atol == 0;
  u64 wrong = 0, unwritten = 0, first = 0;
  double largest = 0, used = 0;
  FOR_EACH(i, count) {
    if (exact) {
      if (load<i64>(actual, actual_type, i) == load<i64>(expected, expected_type, i)) continue;
    } else {
      const double got = load<double>(actual, actual_type, i), want = load<double>(expected, expected_type, i);
      if (isfinite(limit) && !(isfinite(got) && fabs(want) <= limit)) continue;
      const double error = fabs(got - want), allowed = atol + rtol * fabs(want);
      largest = fmax(largest, error);
      if (error > used * allowed) used = error / allowed;
      // NaN fails every comparison, so ask "is it close?" and never "is it far?".
      if (got == want || (error <= allowed && isfinite(want)) || (got != got && want != want)) continue;
      unwritten += got != got;
    }
    ++wrong;
    first = max(first, ~i);
  }
  add_to(totals, wrong);
  add_to(totals + 1, unwritten);
  raise_to(totals + 2, first);
  // The bits of doubles that are not negative sort as the numbers do.
  raise_to(totals + 3, __double_as_longlong(largest));
  raise_to(totals + 4, __double_as_longlong(used));
}

extern "C" __global__ void ado_checksum(u64* total, const unsigned* words, u64 count) {
  u64 sum = 0;
  FOR_EACH(i, count) sum += random_bits(words[i], i);
  add_to(total, sum);
}
