#include "tuner/worker/trial/whole_reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/problem/number.h"
#include "runtime/cpu/device.h"

namespace skud {
namespace {

constexpr int64_t kGuard = Scratch::kGuardBytes;

absl::Status ForEachPiece(Device& device, const std::byte* from, int64_t bytes,
                          absl::FunctionRef<void(int64_t start, absl::string_view piece)> visit) {
  for (int64_t start = 0; start < bytes; start += Scratch::kPieceBytes) {
    SKUD_ASSIGN_OR_RETURN(
        const std::string piece,
        device.Download(from + start, std::min(Scratch::kPieceBytes, bytes - start)));
    visit(start, piece);
  }
  return absl::OkStatus();
}

template <typename T>
T Load(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

// Reads the numbers of one tensor quickly.
class NumberReader {
 public:
  NumberReader(Element element, const std::vector<double>& values)
      : part_(PartOf(element)), size_(Bits(part_) / 8), values_(values) {}

  int64_t size() const { return size_; }

  // A wider integer is a count or a place, and any difference in that matters.
  bool is_exact() const { return part_ == Element::kBool || (!IsFloat(part_) && size_ > 2); }

  double operator()(const char* at) const {
    if (part_ == Element::kF32) return Load<float>(at);
    if (part_ == Element::kF64) return Load<double>(at);
    if (size_ <= 2) return values_[size_ == 1 ? Load<uint8_t>(at) : Load<uint16_t>(at)];
    if (size_ == 8) return static_cast<double>(Load<int64_t>(at));
    return part_ == Element::kU32 ? static_cast<double>(Load<uint32_t>(at)) : Load<int32_t>(at);
  }

 private:
  Element part_;
  int64_t size_;
  const std::vector<double>& values_;
};

// Empty unless a byte of the band, which begins at byte `start` of its storage, has changed.
std::string StrayWrite(const Call& call, int slot, int64_t start, absl::string_view band,
                       uint8_t poison) {
  const size_t at = band.find_first_not_of(static_cast<char>(poison));
  if (at == absl::string_view::npos) return "";
  return absl::StrCat("wrote outside output ", slot - call.operand_count(), ", at byte ",
                      start + static_cast<int64_t>(at), " of ", call.view(slot).storage_bytes());
}

}  // namespace

absl::Status WholeReference::Compute(const Program& program, const Binaries& binaries) {
  constexpr uint8_t kPoison = 0xA5;
  const Call& call = task_.call;
  Pointers pointers;
  for (int slot = 0; slot < std::ssize(call.tensors); ++slot) {
    const int64_t bytes = Scratch::GuardedBytes(call.view(slot));
    Copy& copy = copies_.emplace_back();
    SKUD_ASSIGN_OR_RETURN(copy.memory, AllocateOnHost(bytes));
    char* const first = reinterpret_cast<char*>(copy.memory.get());
    copy.all = {first, static_cast<size_t>(bytes)};
    pointers.push_back(first + kGuard + call.view(slot).first_byte());
    if (call.tensors[slot].written) {
      std::memset(first, kPoison, bytes);
      std::memset(first + kGuard, 0, call.view(slot).storage_bytes());
      continue;
    }
    const auto keep = [&](int64_t start, absl::string_view piece) {
      piece.copy(first + start, piece.size());
    };
    SKUD_RETURN_IF_ERROR(
        ForEachPiece(device_, scratch_.Storage(Scratch::kPlain, slot) - kGuard, bytes, keep));
  }
  pointers.push_back(nullptr);
  SKUD_RETURN_IF_ERROR(OpenCpu(/*threads=*/1)->Run(program, binaries, pointers));

  for (int slot = 0; slot < std::ssize(call.tensors); ++slot) {
    const absl::string_view all = copies_[slot].all;
    const int64_t end = call.view(slot).storage_bytes();
    std::string fault;
    if (call.tensors[slot].written) {
      fault = StrayWrite(call, slot, -kGuard, all.substr(0, kGuard), kPoison);
      if (fault.empty()) fault = StrayWrite(call, slot, end, all.substr(kGuard + end), kPoison);
      SKUD_RETURN_IF_ERROR(Summarise(slot));
    } else {
      SKUD_ASSIGN_OR_RETURN(fault, ChangeIn(slot));
    }
    if (!fault.empty()) return Invalid("the reference ", fault, ", on ", ToString(call.problem));
  }
  return absl::OkStatus();
}

absl::Status WholeReference::Summarise(int slot) {
  const Operand& view = task_.call.view(slot);
  Copy& copy = copies_[slot];
  for (uint64_t bits = 0; Bits(view.element) <= 16 && bits >> Bits(view.element) == 0; ++bits)
    copy.values.push_back(static_cast<double>(Decode(view.element, {bits, 0})));
  const NumberReader read(view.element, copy.values);
  Number squares = 0;
  int64_t finite = 0;
  for (int64_t byte = 0; byte < view.storage_bytes(); byte += read.size()) {
    const Number value = read(&copy.all[kGuard + byte]);
    if (!std::isfinite(value)) continue;
    squares += value * value;
    ++finite;
  }
  if (finite > 0) copy.root_mean_square = static_cast<double>(std::sqrt(squares / finite));
  if (finite > 0 || view.elements() < 16 || AreSingular(scratch_.values())) return absl::OkStatus();
  return Invalid("the reference gives no finite value in output ",
                 slot - task_.call.operand_count(), " on ", ToString(task_.call.problem),
                 ", so nothing can be held against it; give its operands a range, as in \"f32[N] "
                 "from 1 to 2\"");
}

absl::StatusOr<std::string> WholeReference::ChangeIn(int operand) const {
  const absl::string_view all = copies_[operand].all;
  bool is_same = true;
  SKUD_RETURN_IF_ERROR(ForEachPiece(device_, scratch_.Storage(Scratch::kPlain, operand) - kGuard,
                                    std::ssize(all), [&](int64_t start, absl::string_view piece) {
                                      is_same = is_same && piece == all.substr(start, piece.size());
                                    }));
  return is_same ? "" : absl::StrCat("wrote to operand ", operand, ", or beside it");
}

void WholeReference::JudgePiece(int slot, int64_t start, absl::string_view got, uint8_t poison,
                                Finding& finding) const {
  const Call& call = task_.call;
  const Operand& view = call.view(slot);
  const Copy& copy = copies_[slot];
  const absl::string_view right = copy.all.substr(kGuard + start, got.size());
  finding.checksum = 31 * finding.checksum + Hash64(got);
  if (got == right) return;
  const NumberReader read(view.element, copy.values);
  const bool is_exact = read.is_exact();
  const double tolerance = task_.computation->ToleranceOf(call, {slot, scratch_.values()}).relative;
  for (int64_t byte = 0; byte < std::ssize(got); byte += read.size()) {
    const double have = read(&got[byte]);
    const double want = read(&right[byte]);
    const bool is_same = is_exact ? got.substr(byte, read.size()) == right.substr(byte, read.size())
                                  : have == want || (std::isnan(have) && std::isnan(want));
    if (is_same) continue;
    double error = std::abs(have - want) / std::max(std::abs(want), copy.root_mean_square);
    if (is_exact || !std::isfinite(error)) error = 1;
    finding.error = std::max(finding.error, error);
    if (error <= tolerance || !finding.fault.empty()) continue;
    const Dims at = Unravel((start + byte) / (Bits(view.element) / 8), view.shape);
    const bool is_poison =
        got.substr(byte, read.size()).find_first_not_of(static_cast<char>(poison)) ==
        absl::string_view::npos;
    finding.fault =
        absl::StrFormat("element [%s] of output %d %s, and should be %.9g", absl::StrJoin(at, ","),
                        slot - call.operand_count(),
                        is_poison ? "was not written" : absl::StrFormat("is %.9g", have), want);
  }
}

absl::Status WholeReference::JudgeOutput(int slot, uint8_t poison, Finding& finding) const {
  const std::byte* const storage = scratch_.Storage(Scratch::kCandidate, slot);
  const int64_t bytes = task_.call.view(slot).storage_bytes();
  for (const int64_t start : {-kGuard, bytes}) {
    SKUD_ASSIGN_OR_RETURN(const std::string band, device_.Download(storage + start, kGuard));
    const std::string stray = StrayWrite(task_.call, slot, start, band, poison);
    if (!stray.empty() && finding.fault.empty()) finding.fault = "it " + stray;
  }
  return ForEachPiece(device_, storage, bytes, [&](int64_t start, absl::string_view piece) {
    JudgePiece(slot, start, piece, poison, finding);
  });
}

absl::StatusOr<WholeReference::Finding> WholeReference::Judge(uint8_t poison) const {
  Finding finding;
  for (int slot = 0; slot < std::ssize(copies_) && finding.fault.empty(); ++slot) {
    if (task_.call.tensors[slot].written) {
      SKUD_RETURN_IF_ERROR(JudgeOutput(slot, poison, finding));
      continue;
    }
    SKUD_ASSIGN_OR_RETURN(const std::string change, ChangeIn(slot));
    if (!change.empty()) finding.fault = "it " + change;
  }
  return finding;
}

}  // namespace skud
