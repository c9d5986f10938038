#include "client/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace skud {
namespace {

constexpr char kEraseLine[] = "\r\x1b[K";

// In code points, since a bar's blocks take three bytes each.
size_t WidthOf(absl::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

std::string CutTo(std::string text, size_t width) {
  if (WidthOf(text) <= width) return text;
  while (WidthOf(text) >= width) text.pop_back();
  return text + "…";
}

}  // namespace

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    right_aligned_.push_back(heading.starts_with('>'));
    if (right_aligned_.back()) heading.erase(0, 1);
  }
  if (!std::ranges::all_of(headings, &std::string::empty)) rows_.push_back(std::move(headings));
}

void Table::Add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

void Table::Print() const { PrintWithin(SIZE_MAX); }

void Table::PrintToFit() const {
  winsize size{};
  const bool is_terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  PrintWithin(is_terminal ? size.ws_col : SIZE_MAX);
}

void Table::PrintWithin(size_t columns) const {
  std::vector<size_t> widths(right_aligned_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], WidthOf(row[i]));
  }
  // The first column says what a row is, so it keeps three times the room of any other.
  const auto claim = [&](const size_t& width) {
    return &width == widths.data() ? width : 3 * width;
  };
  for (size_t all = std::reduce(widths.begin(), widths.end(), 2 * widths.size() - 2);
       all > std::max(columns, 8 * widths.size()); --all)
    --*std::ranges::max_element(widths, {}, claim);
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = CutTo(row[i], widths[i]);
      const std::string padding(widths[i] - WidthOf(cell), ' ');
      absl::StrAppend(&line, right_aligned_[i] ? padding + cell : cell + padding, "  ");
    }
    std::cout << absl::StripTrailingAsciiWhitespace(line) << "\n";
  }
}

void ProgressBar::Show(int done, int total, absl::string_view doing) {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return;  // It is not a terminal.
  constexpr int kBarColumns = 20;
  const std::string bar = Bar(static_cast<double>(done) / std::max(total, 1), kBarColumns);
  const std::string head = absl::StrCat("[", bar, std::string(kBarColumns - WidthOf(bar), ' '),
                                        "] ", done, "/", total, " ");
  // A line that wrapped could not be erased.
  const int room = (size.ws_col > 0 ? size.ws_col : 80) - 1 - static_cast<int>(WidthOf(head));
  std::cerr << kEraseLine << head << Printable(doing).substr(0, std::max(room, 0)) << std::flush;
  shown_ = true;
}

ProgressBar::~ProgressBar() {
  if (shown_) std::cerr << kEraseLine << std::flush;
}

std::string Bar(double fraction, int width) {
  static constexpr std::array kEighths{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = std::lround(std::clamp(fraction, 0.0, 1.0) * width * 8);
  std::string bar;
  for (int i = 0; i < eighths / 8; ++i) bar += "█";
  return bar + kEighths[eighths % 8];
}

std::string Printable(absl::string_view text) {
  std::string printable;
  for (const char c : text) {
    absl::StrAppend(&printable,
                    absl::ascii_iscntrl(c) ? absl::StrFormat("\\x%02x", c) : std::string(1, c));
  }
  return printable;
}

std::string FormatShare(double fraction) {
  return fraction > 0 ? absl::StrFormat("%.0f%%", 100 * fraction) : "-";
}

void PrintWarning(absl::string_view message) {
  std::cerr << "skuctl: " << Printable(message) << "\n";
}

}  // namespace skud
