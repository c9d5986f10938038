#include "runtime/cpu/index_check.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace skud {
namespace {

// Threads take so many dense indices at a time.
constexpr int64_t kPiece = 1 << 15;

template <typename T>
class Indices {
 public:
  Indices(const Tensor& tensor, const void* first)
      : view_(tensor.view),
        first_(static_cast<const std::byte*>(first)),
        least_(tensor.index_least),
        limit_(tensor.index_limit.value_or(0)) {
    for (; outer_ > 0 && (view_.shape[outer_ - 1] == 1 || view_.strides[outer_ - 1] == run_);
         --outer_)
      run_ *= view_.shape[outer_ - 1];
  }

  absl::Status Check(const Team& team) {
    if (outer_ == 0 && run_ > kPiece && team.size() > 1) {
      team.Run([](void* self, int) { static_cast<Indices*>(self)->CheckPieces(); }, this);
      if (!has_bad_) return absl::OkStatus();
    }
    int64_t bad = 0;
    if (AreGood(0, 0, 0, bad)) return absl::OkStatus();
    const Dims at = Unravel(bad, view_.shape);
    const std::string bounds = least_ == 0 ? absl::StrCat("for extent ", limit_)
                                           : absl::StrCat(least_, " to ", limit_ - 1);
    return absl::OutOfRangeError(absl::StrCat("index ", At(view_.PositionOf(at) - view_.offset),
                                              " at [", absl::StrJoin(at, ","), "] is out of range ",
                                              bounds));
  }

 private:
  int64_t At(int64_t position) const {
    T index;
    std::memcpy(&index, first_ + position * int64_t{sizeof(T)}, sizeof(T));
    return index;
  }

  // An index is good if its distances from both ends are not negative. With no branch, the loop is
  // vectorised.
  template <typename Word>
  bool IsGoodIn(int64_t position, int64_t count) const {
    const auto least = static_cast<Word>(least_);
    const auto greatest = static_cast<Word>(limit_ - 1);
    Word signs = 0;
    for (int64_t i = position; i < position + count; ++i)
      signs |= (static_cast<Word>(At(i)) - least) | (greatest - static_cast<Word>(At(i)));
    return signs >> (8 * sizeof(Word) - 1) == 0;
  }

  bool IsGood(int64_t position, int64_t count) const {
    const bool is_narrow = sizeof(T) <= 4 && limit_ - least_ <= std::numeric_limits<int32_t>::max();
    return is_narrow ? IsGoodIn<uint32_t>(position, count) : IsGoodIn<uint64_t>(position, count);
  }

  void CheckPieces() {
    for (int64_t at = next_.fetch_add(kPiece); at < run_; at = next_.fetch_add(kPiece)) {
      if (!IsGood(at, std::min(kPiece, run_ - at))) has_bad_ = true;
    }
  }

  // From dim `d` in. If not, `bad` is the row-major number of the first that is not.
  bool AreGood(int d, int64_t position, int64_t number, int64_t& bad) const {
    if (d == outer_) {
      if (IsGood(position, run_)) return true;
      for (bad = number * run_; IsGood(position, 1); ++position) ++bad;
      return false;
    }
    for (int64_t i = 0; i < (view_.strides[d] != 0 ? view_.shape[d] : 1); ++i) {
      if (!AreGood(d + 1, position + i * view_.strides[d], number * view_.shape[d] + i, bad))
        return false;
    }
    return true;
  }

  const Operand& view_;
  const std::byte* first_;
  int64_t least_;
  int64_t limit_;
  int outer_ = view_.rank();  // The dims from this one in are one dense run.
  int64_t run_ = 1;
  std::atomic<int64_t> next_ = 0;
  std::atomic<bool> has_bad_ = false;
};

}  // namespace

absl::Status CheckIndices(const Tensor& tensor, const void* first, const Team& team) {
  if (tensor.view.elements() == 0) return absl::OkStatus();
  switch (tensor.view.element) {
    case Element::kI64:
      return Indices<int64_t>(tensor, first).Check(team);
    case Element::kI32:
      return Indices<int32_t>(tensor, first).Check(team);
    case Element::kU32:
      return Indices<uint32_t>(tensor, first).Check(team);
    case Element::kI16:
      return Indices<int16_t>(tensor, first).Check(team);
    case Element::kI8:
      return Indices<int8_t>(tensor, first).Check(team);
    default:
      return Indices<uint8_t>(tensor, first).Check(team);
  }
}

}  // namespace skud
