#include "server/command_line.h"

#include <cstdlib>
#include <iostream>

#include <CLI/CLI.hpp>

#include "absl/strings/str_cat.h"
#include "server/daemon.h"
#include "tuner/worker.h"

namespace skud {
namespace {

constexpr int kBadRequest = 2;

std::string DefaultDatabase() {
  const absl::string_view state = absl::NullSafeStringView(std::getenv("XDG_STATE_HOME"));
  const absl::string_view home = absl::NullSafeStringView(std::getenv("HOME"));
  if (!state.empty()) return absl::StrCat(state, "/skud/skud.db");
  return home.empty() ? "" : absl::StrCat(home, "/.local/state/skud/skud.db");
}

void AddSeconds(CLI::App& app, const char* flag, absl::Duration& duration, const char* help) {
  app.add_option_function<double>(
         flag, [&duration](double seconds) { duration = absl::Seconds(seconds); }, help)
      ->type_name("SECONDS")
      ->check(CLI::Range(0.001, 1e6).description(""))
      ->default_str(absl::StrCat(absl::ToDoubleSeconds(duration)));
}

}  // namespace

int SkudMain(int argc, char** argv, const Catalog& catalog) {
  CLI::App app("Tunes, remembers and runs GPU kernels for every process on this node.", "skud");
  app.set_version_flag("--version", "skud " SKUD_VERSION);
  app.footer(
      "Examples:\n  skud &\n  skud --listen unix:/run/skud/skud.sock --db /var/lib/skud/skud.db");

  DaemonOptions options;
  std::string database = DefaultDatabase();
  app.add_option("--listen", options.address,
                 "unix:PATH, or a loopback HOST:PORT (default: $SKUD_ADDRESS, or a private socket)")
      ->type_name("ADDRESS");
  app.add_option("--db", database, "Where decisions are kept; compiled kernels go in FILE.kernels/")
      ->type_name("FILE")
      ->capture_default_str();
  app.add_option("--scratch", options.tuner.scratch_bytes,
                 "The most device memory that a tuning may use")
      ->type_name("SIZE")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(int64_t{0}, int64_t{1} << 50).description(""))
      ->default_str("4GiB");
  AddSeconds(app, "--hang-timeout", options.tuner.hang_timeout, "When a candidate counts as hung");
  AddSeconds(app, "--idle-timeout", options.tuner.idle_timeout,
             "When an unused device is given back");
  AddSeconds(app, "--retry-delay", options.tuner.retry_delay,
             "When a disturbed tuning is tried again");

  std::string device;
  std::string binaries;
  CLI::App* const worker = app.add_subcommand("worker")->group("");  // Only a daemon starts one.
  worker->add_option("--device", device)->required();
  worker->add_option("--binaries", binaries);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadRequest;
  }
  if (*worker) return RunWorker(catalog, device, binaries);

  options.database = database;
  if (!database.empty()) options.tuner.binary_folder = database + ".kernels";
  const absl::Status status = RunDaemon(catalog, options);
  if (status.ok()) return 0;
  std::cerr << "skud: " << status.message() << "\n";
  return absl::IsInvalidArgument(status) ? kBadRequest : 1;
}

}  // namespace skud
