#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// Output for people.

namespace skud {

// Columns, each as wide as its widest cell. A heading that begins with '>' is right-aligned.
class Table {
 public:
  explicit Table(std::vector<std::string> headings);

  void Add(std::vector<std::string> cells);
  void Print() const;
  // On a terminal it cuts the widest cells short, so that no line wraps.
  void PrintToFit() const;

 private:
  void PrintWithin(size_t columns) const;

  std::vector<bool> right_aligned_;
  std::vector<std::vector<std::string>> rows_;
};

// A line on standard error that is redrawn in place, if that is a terminal, and erased at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Show(int done, int total, absl::string_view doing);

 private:
  bool shown_ = false;
};

// A bar that fills `fraction` of `width` columns, to an eighth of one.
std::string Bar(double fraction, int width);

// With control characters escaped, so that stored text cannot steer the terminal.
std::string Printable(absl::string_view text);

// "-" for 0, which means not measured.
std::string FormatShare(double fraction);

void PrintWarning(absl::string_view message);

}  // namespace skud
