// cuBLASLt, emulated: column-major loops on the host. It has four algorithms, by id:
//   0  any alignment, no tensor cores, slow
//   1  tensor cores, aligned operands only, fast, and faster still when K is split in four
//   2  as 1 and fastest of all, but it sums in f16
//   3  as 1, but only it takes misaligned operands, slowly
// SKUD_EMULATED_CUBLAS in the environment is its version (130000). For a K of
// SKUD_EMULATED_BAD_K, all four leave out the last K mod 64 terms.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

#include "kernels/common/portable/elementwise.cuh"
#include "runtime/cuda/cublas_api.h"
#include "skud/export.h"
#include "tests/emulation/shim.h"

namespace skud::lt {

// Attributes by number, as wide as any of them.
struct Attributes {
  std::array<uint64_t, 16> values{};

  int Set(int which, const void* value, size_t bytes) {
    values.at(which) = 0;
    std::memcpy(&values[which], value, bytes);
    return 0;
  }
};

struct HandleData {};
struct PreferenceData : Attributes {};
struct DescriptionData : Attributes {
  int compute = 0;
};
struct LayoutData : Attributes {
  int type = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
};

namespace {

constexpr int kUnsupported = 15;
constexpr size_t kSplitWorkspaceBytes = 4096;

using Numbers = std::array<int, 16>;

Numbers NumbersOf(const Algo* algo) { return std::bit_cast<Numbers>(*algo); }
bool NeedsAlignment(int id) { return id == 1 || id == 2; }
uint64_t FlagsOf(int id) { return (id == 0 ? 1 : 2) | (id == 2 ? kAccumulateF16 : 2 << 8); }

template <typename T>
int Give(T value, void* into, size_t bytes) {
  if (bytes != sizeof(T)) return kUnsupported;
  std::memcpy(into, &value, bytes);
  return 0;
}

template <typename T>
int Create(T** made, T value = {}) {
  *made = new T(value);
  return 0;
}

template <typename T>
int Destroy(T* made) {
  delete made;
  return 0;
}

struct Product {
  DescriptionData description;
  LayoutData a, b, d;
  const void* a_data;
  const void* b_data;
  void* d_data;
  int id;
};

template <typename T, typename Out = T>
void Multiply(const Product& p) {
  using M = portable::Math<T>;
  const auto read = [&](const void* data, const LayoutData& layout, bool transposed, int64_t batch,
                        int64_t row, int64_t column) {
    if (transposed) std::swap(row, column);
    const M value = portable::Widen(static_cast<const T*>(
        data)[batch * layout.values[kBatchStride] + column * layout.leading + row]);
    if constexpr (sizeof(T) == 4) {
      if (p.id != 0)
        return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1FFFU);  // TF32.
    }
    return value;
  };
  const auto& set = p.description.values;
  int64_t depth = set[kTransposeA] != 0 ? p.a.rows : p.a.columns;
  const char* const bad = std::getenv("SKUD_EMULATED_BAD_K");
  if (bad != nullptr && std::to_string(depth) == bad) depth -= depth % 64;
  for (int64_t batch = 0;
       batch < std::max<int64_t>(static_cast<int64_t>(p.d.values[kBatchCount]), 1); ++batch) {
    for (int64_t i = 0; i < p.d.rows * p.d.columns; ++i) {
      const int64_t row = i % p.d.rows;
      const int64_t column = i / p.d.rows;
      M sum = 0;
      for (int64_t k = depth - 1; k >= 0; --k) {
        sum += read(p.a_data, p.a, set[kTransposeA] != 0, batch, row, k) *
               read(p.b_data, p.b, set[kTransposeB] != 0, batch, k, column);
      }
      if ((set[kEpilogue] & kBias) != 0)
        sum += portable::Widen(std::bit_cast<const T*>(set[kBiasPointer])[row]);
      if (set[kEpilogue] == kBiasRelu) sum = sum > 0 ? sum : 0;  // It loses a NaN.
      if (set[kEpilogue] == kBiasGelu) sum = portable::GeluTanh::Of(sum);
      static_cast<Out*>(p.d_data)[batch * p.d.values[kBatchStride] + column * p.d.leading + row] =
          portable::Narrow<Out>(sum);
    }
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// A copy of the library may have its own, in a file named "version" beside it.
SKUD_API size_t cublasLtGetVersion() {
  static const char kHere = 0;
  Dl_info own{};
  dladdr(&kHere, &own);
  if (size_t version = 0;
      std::ifstream(std::filesystem::path(own.dli_fname).replace_filename("version")) >> version)
    return version;
  const char* setting = std::getenv("SKUD_EMULATED_CUBLAS");
  return setting != nullptr ? std::strtoul(setting, nullptr, 10) : 130000;
}

SKUD_API int cublasLtCreate(Handle* handle) { return Create(handle); }
SKUD_API int cublasLtDestroy(Handle handle) { return Destroy(handle); }
SKUD_API int cublasLtMatmulDescCreate(Description* description, int compute, int /*scale*/) {
  return Create(description, {{}, compute});
}
SKUD_API int cublasLtMatmulDescDestroy(Description description) { return Destroy(description); }
SKUD_API int cublasLtMatmulDescSetAttribute(Description of, int which, const void* value,
                                            size_t bytes) {
  return of->Set(which, value, bytes);
}
SKUD_API int cublasLtMatrixLayoutCreate(Layout* layout, int type, int64_t rows, int64_t columns,
                                        int64_t leading) {
  return leading < rows ? kUnsupported : Create(layout, {{}, type, rows, columns, leading});
}
SKUD_API int cublasLtMatrixLayoutDestroy(Layout layout) { return Destroy(layout); }
SKUD_API int cublasLtMatrixLayoutSetAttribute(Layout of, int which, const void* value,
                                              size_t bytes) {
  return of->Set(which, value, bytes);
}
SKUD_API int cublasLtMatmulPreferenceCreate(Preference* preference) { return Create(preference); }
SKUD_API int cublasLtMatmulPreferenceDestroy(Preference preference) { return Destroy(preference); }
SKUD_API int cublasLtMatmulPreferenceSetAttribute(Preference of, int which, const void* value,
                                                  size_t bytes) {
  return of->Set(which, value, bytes);
}

SKUD_API int cublasLtMatmulAlgoInit(Handle /*handle*/, int /*compute*/, int /*scale*/, int /*a*/,
                                    int /*b*/, int /*c*/, int /*d*/, int id, Algo* algo) {
  *algo = std::bit_cast<Algo>(Numbers{id, 0, 1});
  return id >= 0 && id <= 3 ? 0 : kUnsupported;
}

// It ignores the preferences, so that skud's own checks must do the work.
SKUD_API int cublasLtMatmulAlgoGetHeuristic(Handle /*handle*/, Description /*description*/,
                                            Layout /*a*/, Layout /*b*/, Layout /*c*/, Layout /*d*/,
                                            Preference /*preference*/, int /*wanted*/,
                                            Heuristic* results, int* count) {
  *count = 0;
  for (const int id : {2, 1, 3, 0}) results[(*count)++] = {std::bit_cast<Algo>(Numbers{id, 0, 1})};
  return 0;
}

SKUD_API int cublasLtMatmulAlgoCheck(Handle /*handle*/, Description description, Layout a,
                                     Layout /*b*/, Layout /*c*/, Layout /*d*/, const Algo* algo,
                                     Heuristic* result) {
  const Numbers numbers = NumbersOf(algo);
  result->workspace_bytes = numbers[kSplits] > 1 ? kSplitWorkspaceBytes : 0;
  const bool needs_tf32 = a->type == kF32 && numbers[kId] != 0;
  const bool is_known = numbers[kClusterShape] == 0 &&
                        (numbers[kSplits] == 1 || (numbers[kId] == 1 && numbers[kSplits] == 4));
  return is_known && (!needs_tf32 || description->compute == kComputeTf32) ? 0 : kUnsupported;
}

SKUD_API int cublasLtMatmulAlgoCapGetAttribute(const Algo* algo, int which, void* into,
                                               size_t bytes, size_t* /*written*/) {
  const int id = NumbersOf(algo)[kId];
  return which == kNumericalFlags ? Give(FlagsOf(id), into, bytes)
                                  : Give(NeedsAlignment(id) ? 16U : 1U, into, bytes);
}

SKUD_API int cublasLtMatmulAlgoConfigGetAttribute(const Algo* algo, int which, void* into,
                                                  size_t bytes, size_t* /*written*/) {
  const int number = NumbersOf(algo)[which];
  return which >= kInnerShape ? Give(static_cast<uint16_t>(number), into, bytes)
                              : Give(number, into, bytes);
}

SKUD_API int cublasLtMatmulAlgoConfigSetAttribute(Algo* algo, int which, const void* value,
                                                  size_t bytes) {
  Numbers numbers = NumbersOf(algo);
  std::memcpy(&numbers[which], value, bytes);
  *algo = std::bit_cast<Algo>(numbers);
  return 0;
}

SKUD_API int cublasLtMatmul(Handle /*handle*/, Description description, const void* /*alpha*/,
                            const void* a_data, Layout a, const void* b_data, Layout b,
                            const void* /*beta*/, const void* /*c_data*/, Layout /*c*/,
                            void* d_data, Layout d, const Algo* algo, void* workspace,
                            size_t workspace_bytes, void* stream) {
  const Numbers numbers = NumbersOf(algo);
  const auto addresses = std::bit_cast<uintptr_t>(a_data) | std::bit_cast<uintptr_t>(b_data) |
                         std::bit_cast<uintptr_t>(d_data);
  const bool is_split = numbers[kSplits] > 1;
  if ((NeedsAlignment(numbers[kId]) && addresses % 16 != 0) ||
      description->values[kBiasPointer] % 16 != 0 ||
      std::bit_cast<uintptr_t>(workspace) % 256 != 0 ||
      (is_split && workspace_bytes < kSplitWorkspaceBytes)) {
    return kUnsupported;
  }
  const Product product{*description, *a, *b, *d, a_data, b_data, d_data, numbers[kId]};
  const std::function<void()> work = [=] {
    if (is_split) std::memset(workspace, 0, kSplitWorkspaceBytes);
    if (product.d.type == kF16) return Multiply<portable::F16>(product);
    if (product.d.type == kBf16) return Multiply<portable::Bf16>(product);
    if (product.a.type == kF16) return Multiply<portable::F16, float>(product);
    if (product.a.type == kBf16) return Multiply<portable::Bf16, float>(product);
    return product.d.type == kF32 ? Multiply<float>(product) : Multiply<double>(product);
  };
  constexpr std::array kTimesUs{3.0, 1.0, 0.1, 500.0};
  return skud_emulated_queue(stream, &work, kTimesUs[numbers[kId]] / (is_split ? 2 : 1));
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace skud::lt
