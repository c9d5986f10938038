// Runs the tuner's search over a space that has been measured whole, and prints the row that each
// trial tried.

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <map>
#include <span>

#include <CLI/CLI.hpp>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/definition/calculation.h"
#include "tuner/search/strategy.h"

namespace skud {
namespace {

constexpr int kDonorTrials = 200;
constexpr size_t kMaxBytes = 256 << 20;

using Cells = std::vector<std::string>;

struct Recording {
  Space space;
  std::vector<Point> points;  // By row.
  std::vector<double> times;  // Infinite where it failed.
  std::shared_ptr<absl::flat_hash_map<Point, size_t>> rows =
      std::make_shared<absl::flat_hash_map<Point, size_t>>();
};

// Its heading, and then its rows. The file may be compressed with gzip.
absl::StatusOr<std::vector<Cells>> ReadTable(const std::string& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (file == nullptr) return Invalid("it cannot be opened");
  std::string text;
  std::array<char, 1 << 16> block{};
  while (const int count = gzread(file.get(), block.data(), block.size())) {
    if (count < 0 || text.size() > kMaxBytes)
      return Invalid("it is damaged, or over ", FormatBytes(kMaxBytes));
    text.append(block.data(), count);
  }
  std::vector<Cells> table;
  SKUD_RETURN_IF_ERROR(ForEachLine(text, [&](int number, absl::string_view line) {
    Cells& cells = table.emplace_back(Cells(absl::StrSplit(line, ',')));
    for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);
    if (cells.size() == table[0].size()) return absl::OkStatus();
    return Invalid("line ", number, " has ", cells.size(), " columns, not ", table[0].size());
  }));
  if (table.size() > 1 && table[0].back() == "time_ms") return table;
  return Invalid(
      "expected rows with commas between their values, under a heading that ends in time_ms");
}

double ValueOf(const std::string& text) {
  double value = 0;
  return absl::SimpleAtod(text, &value) && std::isfinite(value) ? value
                                                                : Calculation::ValueOfString(text);
}

absl::StatusOr<Recording> ReadRecording(const std::string& path) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<Cells> table, ReadTable(path));
  const std::span<const Cells> rows = std::span(table).subspan(1);
  Recording recording{.points = std::vector<Point>(rows.size())};
  for (size_t column = 0; column + 1 < table[0].size(); ++column) {
    std::map<double, std::string> distinct;
    for (const Cells& row : rows) distinct.try_emplace(ValueOf(row[column]), row[column]);
    if (distinct.size() > UINT16_MAX)
      return Invalid(Quoted(table[0][column]), " has too many values");
    Space::Parameter& parameter =
        recording.space.parameters.emplace_back(Space::Parameter{table[0][column]});
    for (const auto& [value, text] : distinct) {
      parameter.values.push_back(value);
      parameter.texts.push_back(text);
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      const auto place = std::ranges::lower_bound(parameter.values, ValueOf(rows[row][column]));
      recording.points[row].push_back(static_cast<uint16_t>(place - parameter.values.begin()));
    }
  }
  for (size_t row = 0; row < rows.size(); ++row) {
    const std::string& text = rows[row].back();
    double time = HUGE_VAL;
    if (!text.empty() && !(absl::SimpleAtod(text, &time) && time >= 0))
      return Invalid("row ", row, ": ", Quoted(text), " is not a time");
    recording.times.push_back(time);
    recording.rows->try_emplace(recording.points[row], row);
  }
  recording.space.restrictions = {
      {table[0].size() - 1,
       [known = recording.rows](const Point& point) { return known->contains(point); }}};
  return recording;
}

std::vector<size_t> Replay(const Recording& recording, int trials, uint64_t seed,
                           const std::vector<Strategy::Result>& elsewhere = {}) {
  Strategy strategy(recording.space, seed, {}, elsewhere);
  std::vector<size_t> tried;
  while (std::ssize(tried) < trials) {
    const std::optional<Point> point = strategy.Ask();
    if (!point) break;
    strategy.Tell({*point, recording.times[tried.emplace_back(recording.rows->at(*point))]});
  }
  return tried;
}

absl::Status Run(const std::string& path, int trials, uint64_t seed,
                 const std::string& donor_path) {
  SKUD_ASSIGN_OR_RETURN(const Recording recording, InContext(path, ReadRecording(path)));
  std::vector<Strategy::Result> elsewhere;
  if (!donor_path.empty()) {
    SKUD_ASSIGN_OR_RETURN(const Recording donor, InContext(donor_path, ReadRecording(donor_path)));
    for (const size_t row : Replay(donor, kDonorTrials, seed))
      elsewhere.push_back(
          {recording.space.Nearest(donor.space.VariantAt(donor.points[row])), donor.times[row]});
  }
  for (const size_t row : Replay(recording, trials, seed, elsewhere)) std::cout << row << "\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace skud

int main(int argc, char** argv) try {
  CLI::App app("Searches a recorded space, and prints the row of each trial, counting from 0.");
  std::string space;
  std::string donor;
  int trials = 0;
  uint64_t seed = 0;
  app.add_option("SPACE", space,
                 "A CSV file: a column for each parameter, and time_ms, empty if it failed")
      ->required();
  app.add_option("TRIALS", trials)->required()->check(CLI::NonNegativeNumber);
  app.add_option("SEED", seed)->required();
  app.add_option("DONOR", donor, "A space to search first, for 200 trials, and to start warm from");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::Status status = skud::Run(space, trials, seed, donor);
  if (!status.ok()) std::cerr << "search_replay: " << status.message() << "\n";
  return status.ok() ? 0 : 2;
} catch (const std::exception& error) {
  std::cerr << "search_replay: " << error.what() << "\n";
  return 1;
}
