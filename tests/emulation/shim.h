#pragma once

// CUDA's language, for a host compiler. It is put before every emulated kernel, and includes no
// standard header so that they compile quickly.

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, google-runtime-int)

struct EmulatedIndex {
  unsigned x, y, z;
};

// The state of the thread that is running. The driver runs one launch at a time.
struct EmulatedThread {
  EmulatedIndex thread, block, threads, blocks;
  unsigned char* shared;
};

// Those that all the lanes of a warp make together.
enum EmulatedInstruction : unsigned char {
  kEmulatedSync,
  kEmulatedShuffle,  // Word 0 becomes that of the lane that word 1 names.
  kEmulatedLoadMatrices,
  kEmulatedLoadTransposed,  // For these two, four words are a row and then the fragments.
  kEmulatedMmaF16,
  kEmulatedMmaBf16,  // For these two, the words are the left fragment and the right one.
};

// One lane's operands and results.
struct EmulatedLane {
  unsigned words[6];
  float sums[4];
};

// What a compiled kernel exports, as "<entry>_emulated".
struct EmulatedKernel {
  void (*run)(void** parameters);
  int parameter_count;
  const unsigned* parameter_bytes;
  unsigned cluster_blocks;
};

// A compiled kernel's image is this, and then a shared library.
struct EmulatedImage {
  unsigned long long bytes;
};

#pragma GCC visibility push(default)
extern "C" EmulatedThread skud_emulated_thread;
extern "C" void __syncthreads();
extern "C" void skud_emulated_sync_cluster();
extern "C" void skud_emulated_warp(EmulatedInstruction instruction, EmulatedLane* lane);
// As copies.h has them.
extern "C" void skud_emulated_copy(void* to, const void* bytes);
extern "C" void skud_emulated_commit_copies();
extern "C" void skud_emulated_await_copies(int groups_left);
extern "C" void skud_emulated_set_up(void* barrier, unsigned arrivals);
extern "C" void skud_emulated_arrive(void* barrier, bool after_copies);
extern "C" bool skud_emulated_has_ended(void* barrier, unsigned parity);
// For the other emulated libraries: does `work` on a stream, and takes this long over it.
extern "C" int skud_emulated_queue(void* stream, const void* work /* a std::function<void()> */,
                                   double time_us);
extern "C" void __trap();  // Unlike the real one it returns, but the launch ends with this block.
#pragma GCC visibility pop

#ifdef SKUD_EMULATED_KERNEL

#define SKUD_CUDA
#define __global__
#define __cluster_dims__(...)
#define __grid_constant__
#define __launch_bounds__(...)
#define threadIdx skud_emulated_thread.thread
#define blockIdx skud_emulated_thread.block
#define blockDim skud_emulated_thread.threads
#define gridDim skud_emulated_thread.blocks
#define SKUD_SHARED(name) unsigned char* name = skud_emulated_thread.shared

inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned>(1ULL * a * b >> 32);
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(__uint128_t{a} * b >> 64);
}
inline void __threadfence_system() {}
inline int __ffs(int x) { return __builtin_ffs(x); }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((1ULL * high << 32 | low) >> (shift & 31));
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  const unsigned long long bytes = 1ULL * y << 32 | x;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i)
    result |= static_cast<unsigned>(bytes >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i;
  return result;
}

inline void __syncwarp() { skud_emulated_warp(kEmulatedSync, nullptr); }

inline unsigned __shfl_sync(unsigned /*mask*/, unsigned value, int lane) {
  EmulatedLane own{{value, static_cast<unsigned>(lane)}, {}};
  skud_emulated_warp(kEmulatedShuffle, &own);
  return own.words[0];
}

inline unsigned __shfl_xor_sync(unsigned mask, unsigned value, int apart) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x % 32) ^ apart);
}

// Threads change only at barriers, so these need do nothing to be atomic.
template <typename T>
T atomicAdd(T* address, T value) {
  const T old = *address;
  *address += value;
  return old;
}

// As on a GPU, it takes subnormals for zero.
inline float atomicAdd(float* address, float value) {
  const auto flushed = [](float x) { return __builtin_fabsf(x) < 0x1p-126F ? x * 0 : x; };
  const float old = *address;
  *address = flushed(flushed(old) + flushed(value));
  return old;
}

template <typename T>
T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

template <typename T>
void atomicMax(T* address, T value) {
  if (value > *address) *address = value;
}

// More of the language, which only users' kernels need.
#ifdef SKUD_USERS_KERNEL

#define __device__
#define __host__
#define __forceinline__ inline
#define __shared__ static

extern "C" {
float sqrtf(float), expf(float), logf(float), sinf(float), cosf(float), tanhf(float), fabsf(float),
    floorf(float);
float powf(float, float), fminf(float, float), fmaxf(float, float), fmaf(float, float, float);
double acos(double), acosh(double), asin(double), asinh(double), atan(double), atanh(double),
    cbrt(double), ceil(double), cos(double), cosh(double), erf(double), erfc(double), exp(double),
    exp2(double), expm1(double), fabs(double), floor(double), lgamma(double), log(double),
    log10(double), log1p(double), log2(double), nearbyint(double), rint(double), round(double),
    sin(double), sinh(double), sqrt(double), tan(double), tanh(double), tgamma(double),
    trunc(double);
double atan2(double, double), copysign(double, double), fdim(double, double), fmax(double, double),
    fmin(double, double), fmod(double, double), hypot(double, double), nextafter(double, double),
    pow(double, double), remainder(double, double), fma(double, double, double);
double frexp(double, int*), ldexp(double, int), scalbn(double, int), modf(double, double*);
long lrint(double), lround(double);
long long llrint(double), llround(double);
}

inline auto abs(auto x) { return x < 0 ? -x : x; }
inline bool isfinite(auto x) { return __builtin_isfinite(x); }
inline bool isinf(auto x) { return __builtin_isinf(x); }
inline bool isnan(auto x) { return __builtin_isnan(x); }
inline bool signbit(auto x) { return __builtin_signbit(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline auto min(auto a, auto b) { return a < b ? a : b; }
inline auto max(auto a, auto b) { return a < b ? b : a; }
inline auto __ldg(const auto* address) { return *address; }

#endif

// Takes the types of the parameters from the kernel itself, as the real driver does.
template <auto kKernel, unsigned kClusterBlocks>
struct Emulated;

template <typename... Parameters, void (*kKernel)(Parameters...), unsigned kClusterBlocks>
struct Emulated<kKernel, kClusterBlocks> {
  explicit Emulated(const Parameters&... parameters) { kKernel(parameters...); }
  static void Run(void** next) { Emulated{*static_cast<const Parameters*>(*next++)...}; }

  static constexpr unsigned kBytes[] = {sizeof(Parameters)...};
  static constexpr EmulatedKernel kExport{Run, sizeof...(Parameters), kBytes, kClusterBlocks};
};

#endif

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, google-runtime-int)
