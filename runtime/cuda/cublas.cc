#include "runtime/cuda/cublas.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "core/base/status.h"
#include "runtime/cuda/api.h"
#include "runtime/cuda/toolkit.h"

namespace skud {
namespace {

constexpr int kSuggestions = 8;
constexpr size_t kMostMutationsOfAKind = 4;

std::string& ChosenPath() {
  static auto& path = *new std::string;
  return path;
}

// With a null version if there is no library.
const lt::Api& LoadLibrary() {
  static const lt::Api api = [] {
    lt::Api found;
    void* const library = ChosenPath().empty()
                              ? OpenToolkitLibrary("cublasLt", cu::DriverVersion().value_or(0))
                              : dlopen(ChosenPath().c_str(), RTLD_LAZY);
    if (library == nullptr) return found;
    bool complete = true;
    const auto find = [&]<typename F>(const char* name, F& function) {
      function = reinterpret_cast<F>(dlsym(library, name));
      complete = complete && function != nullptr;
    };
#define SKUD_FIND(name, ...) find("cublasLt" #name, found.name);
    SKUD_CUBLAS_FUNCTIONS(SKUD_FIND)
#undef SKUD_FIND
    size_t (*version)() = nullptr;
    find("cublasLtGetVersion", version);
    if (complete) found.version = version();
    return found;
  }();
  return api;
}

absl::Status Check(int status, const char* doing) {
  return status == 0 ? absl::OkStatus()
                     : absl::InternalError(
                           absl::StrCat("cuBLASLt failed with status ", status, " in ", doing));
}

int TypeOf(Element element) {
  if (element == Element::kF16) return lt::kF16;
  if (element == Element::kBf16) return lt::kBf16;
  return element == Element::kF32 ? lt::kF32 : lt::kF64;
}

int OutputTypeOf(const Matmul& matmul) {
  return matmul.has_wide_output ? lt::kF32 : TypeOf(matmul.element);
}

int ScaleTypeOf(const Matmul& matmul) {
  return matmul.element == Element::kF64 ? lt::kF64 : lt::kF32;
}

int ComputeTypeOf(const Matmul& matmul) {
  if (matmul.element == Element::kF64) return lt::kComputeF64;
  return matmul.element == Element::kF32 && matmul.tensor_cores ? lt::kComputeTf32
                                                                : lt::kComputeF32;
}

size_t BytesOfNumber(int which) { return which >= lt::kInnerShape ? 2 : 4; }

// In the order of the library's A, B, C and D.
std::array<uint32_t, 4> AlignmentsOf(const Matmul& matmul) {
  const auto of = [](const Matmul::Matrix& matrix) {
    return static_cast<uint32_t>(matrix.alignment);
  };
  return {of(matmul.b), of(matmul.a), of(matmul.out), of(matmul.out)};
}

}  // namespace

std::string CublasVersion() {
  return LoadLibrary().version != 0 ? absl::StrCat("cuBLASLt ", LoadLibrary().version) : "";
}

CallersLibrary LoadedCublas() {
  const auto is_cublas = [](dl_phdr_info* loaded, size_t /*size*/, void* /*data*/) {
    return absl::StrContains(loaded->dlpi_name, "libcublasLt.so") ? 1 : 0;
  };
  Dl_info place{};
  if (dl_iterate_phdr(is_cublas, nullptr) == 0 || LoadLibrary().version == 0 ||
      dladdr(reinterpret_cast<void*>(LoadLibrary().Create), &place) == 0)
    return {};
  std::error_code is_gone;
  return {CublasVersion(), std::filesystem::canonical(place.dli_fname, is_gone)};
}

void UseCublasAt(std::string path) { ChosenPath() = std::move(path); }

absl::StatusOr<std::shared_ptr<lt::HandleData>> OpenCublas() {
  const lt::Api& api = LoadLibrary();
  if (api.version == 0)
    return absl::FailedPreconditionError(
        "this process cannot load cuBLASLt; ask for backend=bespoke");
  lt::Handle handle = nullptr;
  SKUD_RETURN_IF_ERROR(Check(api.Create(&handle), "starting"));
  return std::shared_ptr<lt::HandleData>(handle, api.Destroy);
}

absl::StatusOr<std::shared_ptr<LoadedMatmul>> LoadedMatmul::Create(
    std::shared_ptr<lt::HandleData> handle, const Matmul& matmul, int slots) {
  for (const int slot : {matmul.a.pointer.slot, matmul.b.pointer.slot, matmul.out.pointer.slot,
                         matmul.workspace_slot, std::max(matmul.bias.slot, 0)}) {
    if (slot < 0 || slot >= slots) return Invalid("there is no slot ", slot);
  }
  if (matmul.batch > std::numeric_limits<int32_t>::max())
    return Invalid("a batch of ", matmul.batch, " is too long for cuBLASLt");
  auto loaded = std::make_shared<LoadedMatmul>(std::move(handle), matmul);
  SKUD_RETURN_IF_ERROR(loaded->Describe());
  if (const std::optional<lt::Algo> stated = loaded->Build(matmul.algorithm);
      stated && loaded->Admit(*stated)) {
    loaded->algo_ = *stated;
    return loaded;
  }
  for (const lt::Algo& algo : loaded->Heuristics(kSuggestions)) {
    loaded->algo_ = algo;
    if (loaded->Admit(algo)) return loaded;
  }
  return absl::InternalError("cuBLASLt has no algorithm for it");
}

LoadedMatmul::LoadedMatmul(std::shared_ptr<lt::HandleData> handle, Matmul matmul)
    : api_(LoadLibrary()), handle_(std::move(handle)), matmul_(std::move(matmul)) {}

LoadedMatmul::~LoadedMatmul() {
  if (description_ != nullptr) api_.MatmulDescDestroy(description_);
  for (lt::Layout layout : layouts_) {
    if (layout != nullptr) api_.MatrixLayoutDestroy(layout);
  }
}

absl::Status LoadedMatmul::DescribeMatrix(const Matmul::Matrix& matrix, int64_t rows,
                                          int64_t columns, lt::Layout& layout) const {
  if (!matrix.column_major) std::swap(rows, columns);
  const auto batch = static_cast<int32_t>(matmul_.batch);
  const int type = &matrix == &matmul_.out ? OutputTypeOf(matmul_) : TypeOf(matmul_.element);
  SKUD_RETURN_IF_ERROR(
      Check(api_.MatrixLayoutCreate(&layout, type, rows, columns, matrix.leading), "a layout"));
  if (batch == 1) return absl::OkStatus();
  return Check(api_.MatrixLayoutSetAttribute(layout, lt::kBatchCount, &batch, sizeof(batch)) |
                   api_.MatrixLayoutSetAttribute(layout, lt::kBatchStride, &matrix.batch_stride,
                                                 sizeof(matrix.batch_stride)),
               "a batch");
}

absl::Status LoadedMatmul::Describe() {
  SKUD_RETURN_IF_ERROR(
      Check(api_.MatmulDescCreate(&description_, ComputeTypeOf(matmul_), ScaleTypeOf(matmul_)),
            "a description"));
  uint32_t epilogue = matmul_.bias.slot < 0 ? lt::kNoEpilogue : lt::kBias;
  if (matmul_.epilogue == Epilogue::kBiasRelu) epilogue = lt::kBiasRelu;
  if (matmul_.epilogue == Epilogue::kBiasGelu) epilogue = lt::kBiasGelu;
  const auto set = [&](int attribute, auto value) {
    return api_.MatmulDescSetAttribute(description_, attribute, &value, sizeof(value));
  };
  // Until a launch gives the bias, a stand-in that has its alignment and no more.
  const uintptr_t bias = matmul_.bias.slot < 0 ? 0 : 16;
  SKUD_RETURN_IF_ERROR(Check(set(lt::kTransposeA, int32_t{matmul_.b.column_major}) |
                                 set(lt::kTransposeB, int32_t{matmul_.a.column_major}) |
                                 set(lt::kEpilogue, epilogue) | set(lt::kBiasPointer, bias),
                             "a description"));
  SKUD_RETURN_IF_ERROR(DescribeMatrix(matmul_.b, matmul_.k, matmul_.n, layouts_[0]));
  SKUD_RETURN_IF_ERROR(DescribeMatrix(matmul_.a, matmul_.m, matmul_.k, layouts_[1]));
  return DescribeMatrix(matmul_.out, matmul_.m, matmul_.n, layouts_[2]);
}

uint64_t LoadedMatmul::ForbiddenFlags() const {
  uint64_t flags = lt::kAccumulateF16 | lt::kAccumulateI32;
  if (!matmul_.tensor_cores) flags |= lt::kTensorOps;
  if (Bits(matmul_.element) > 16) flags |= lt::kInputF16 | lt::kInputBf16;
  return flags;
}

std::vector<lt::Algo> LoadedMatmul::Heuristics(int count) const {
  lt::Preference preference = nullptr;
  if (api_.MatmulPreferenceCreate(&preference) != 0) return {};
  const absl::Cleanup destroy = [&] { api_.MatmulPreferenceDestroy(preference); };
  // Its defaults assume 256-byte alignment, allow no workspace, and let a split keep partial sums
  // in the output's type.
  const auto set = [&](int attribute, auto value) {
    api_.MatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(value));
  };
  set(lt::kMaxWorkspace, static_cast<uint64_t>(matmul_.workspace_bytes));
  set(lt::kReductionMask, lt::kReduceInComputeType);
  set(lt::kImplementationMask, ~ForbiddenFlags());
  for (int i = 0; i < 4; ++i) set(lt::kAlignmentA + i, AlignmentsOf(matmul_)[i]);

  std::vector<lt::Heuristic> results(count);
  if (api_.MatmulAlgoGetHeuristic(handle_.get(), description_, layouts_[0], layouts_[1],
                                  layouts_[2], layouts_[2], preference, count, results.data(),
                                  &count) != 0) {
    return {};
  }
  std::vector<lt::Algo> algos(count);
  std::transform(results.begin(), results.begin() + count, algos.begin(),
                 [](const lt::Heuristic& result) { return result.algo; });
  return algos;
}

std::optional<lt::Algo> LoadedMatmul::Build(const std::vector<int>& numbers) const {
  const int type = TypeOf(matmul_.element);
  lt::Algo algo{};
  if (numbers.size() != lt::kClusterShape + 1 ||
      api_.MatmulAlgoInit(handle_.get(), ComputeTypeOf(matmul_), ScaleTypeOf(matmul_), type, type,
                          OutputTypeOf(matmul_), OutputTypeOf(matmul_), numbers[lt::kId],
                          &algo) != 0) {
    return std::nullopt;
  }
  // A number that is refused keeps its default, and Admit judges the outcome.
  for (int i = lt::kTile; i <= lt::kClusterShape; ++i)
    api_.MatmulAlgoConfigSetAttribute(&algo, i, &numbers[i], BytesOfNumber(i));
  return algo;
}

std::optional<Algorithm> LoadedMatmul::Admit(const lt::Algo& algo) const {
  lt::Heuristic checked{};
  uint64_t flags = 0;
  size_t written = 0;
  if (api_.MatmulAlgoCheck(handle_.get(), description_, layouts_[0], layouts_[1], layouts_[2],
                           layouts_[2], &algo, &checked) != 0 ||
      api_.MatmulAlgoCapGetAttribute(&algo, lt::kNumericalFlags, &flags, sizeof(flags), &written) !=
          0 ||
      (flags & ForbiddenFlags()) != 0 ||
      std::cmp_greater(checked.workspace_bytes, matmul_.workspace_bytes)) {
    return std::nullopt;
  }
  for (int i = 0; i < 4; ++i) {  // The check does not see the pointers.
    uint32_t needed = 0;
    api_.MatmulAlgoCapGetAttribute(&algo, lt::kLeastAlignmentA + i, &needed, sizeof(needed),
                                   &written);
    if (needed > AlignmentsOf(matmul_)[i]) return std::nullopt;
  }
  Algorithm algorithm{std::vector<int>(lt::kClusterShape + 1),
                      static_cast<int64_t>(checked.workspace_bytes), (flags & lt::kTensorOps) != 0};
  std::vector<int>& numbers = algorithm.numbers;
  for (int i = lt::kId; i <= lt::kClusterShape; ++i)
    api_.MatmulAlgoConfigGetAttribute(&algo, i, &numbers[i], BytesOfNumber(i), &written);
  if ((numbers[lt::kReduction] & ~lt::kReduceInComputeType) != 0) return std::nullopt;
  return algorithm;
}

std::vector<Algorithm> LoadedMatmul::Suggest(bool mutate) const {
  std::vector<Algorithm> found;
  // Only what survives being rebuilt from its numbers, none of them negative, can be stored.
  const auto add = [&](const std::vector<int>& numbers) {
    const std::optional<lt::Algo> algo = Build(numbers);
    const std::optional<Algorithm> admitted = algo ? Admit(*algo) : std::nullopt;
    if (!admitted || std::ranges::min(admitted->numbers) < 0 ||
        std::ranges::count(found, admitted->numbers, &Algorithm::numbers) > 0)
      return false;
    found.push_back(*admitted);
    return true;
  };
  for (const lt::Algo& algo : Heuristics(kSuggestions)) {
    if (const std::optional<Algorithm> admitted = Admit(algo)) add(admitted->numbers);
  }
  for (size_t seed = 0, seeds = mutate ? std::min<size_t>(found.size(), 2) : 0; seed < seeds;
       ++seed) {
    const std::vector<int> original = found[seed].numbers;
    std::vector<int> tiles;
    tiles.reserve(found.size());
    for (const Algorithm& other : found) tiles.push_back(other.numbers[lt::kTile]);
    const std::pair<int, std::vector<int>> kinds[] = {{lt::kSplits, {2, 4, 8, 1, 3}},
                                                      {lt::kTile, tiles},
                                                      {lt::kClusterShape, {2, 3, 4, 5, 6, 7}}};
    for (const auto& [which, values] : kinds) {
      size_t added = 0;
      for (auto value = values.begin(); value != values.end() && added < kMostMutationsOfAKind;
           ++value) {
        std::vector<int> numbers = original;
        numbers[which] = *value;
        if (which == lt::kSplits)
          numbers[lt::kReduction] = *value > 1 ? lt::kReduceInComputeType : 0;
        added += add(numbers) ? 1 : 0;
      }
    }
  }
  return found;
}

absl::Status LoadedMatmul::Launch(void* const* pointers, void* stream) const {
  static constexpr double kWide[] = {1, 0};
  static constexpr float kNarrow[] = {1, 0};
  const auto scale = [&](int i) {
    return matmul_.element == Element::kF64 ? static_cast<const void*>(&kWide[i]) : &kNarrow[i];
  };
  const auto address = [&](Word word) {
    return static_cast<std::byte*>(pointers[word.slot]) + word.value;
  };
  void* const out = address(matmul_.out.pointer);
  const std::lock_guard lock(mutex_);
  if (matmul_.bias.slot >= 0) {
    const void* const bias = address(matmul_.bias);
    SKUD_RETURN_IF_ERROR(
        Check(api_.MatmulDescSetAttribute(description_, lt::kBiasPointer,
                                          static_cast<const void*>(&bias), sizeof(bias)),
              "the bias"));
  }
  return Check(api_.Matmul(handle_.get(), description_, scale(0), address(matmul_.b.pointer),
                           layouts_[0], address(matmul_.a.pointer), layouts_[1], scale(1), out,
                           layouts_[2], out, layouts_[2], &algo_,
                           matmul_.workspace_bytes > 0 ? pointers[matmul_.workspace_slot] : nullptr,
                           matmul_.workspace_bytes, stream),
               "a launch");
}

}  // namespace skud
