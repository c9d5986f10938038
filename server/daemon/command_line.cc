#include "server/daemon/command_line.h"

#include <unistd.h>

#include <cstring>
#include <iostream>
#include <span>

#include <CLI/CLI.hpp>

#include "core/base/state_folder.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "runtime/cuda/cublas.h"
#include "server/daemon/daemon.h"
#include "server/execute/device_host.h"
#include "tuner/worker/confinement.h"
#include "tuner/worker/serve.h"

namespace skud {
namespace {

constexpr int kBadRequest = 2;

// Any user can read a process's arguments, and the fleet's may hold a password.
void Conceal(const std::string& secret, std::span<char*> arguments) {
  for (char* const argument : arguments) {
    char* const found = secret.empty() ? nullptr : std::strstr(argument, secret.c_str());
    if (found != nullptr) std::memset(found, '*', secret.size());
  }
}

// It returns only if that fails.
void StartAfresh(const Installation& installation, std::vector<std::string> arguments) {
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(), [](std::string& word) { return word.data(); });
  alarm(0);
  execv(installation.program().c_str(), argv.data());
}

void AddSeconds(CLI::App& app, const char* flag, absl::Duration& duration, const char* help,
                double least = 0.001) {
  app.add_option_function<double>(
         flag, [&duration](double seconds) { duration = absl::Seconds(seconds); }, help)
      ->type_name("SECONDS")
      ->check(CLI::Range(least, 1e6).description(""))
      ->default_str(absl::StrCat(absl::ToDoubleSeconds(duration)));
}

template <typename Size>
void AddSize(CLI::App& app, const char* flag, Size& bytes, const char* help, const char* usual) {
  app.add_option(flag, bytes, help)
      ->type_name("SIZE")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(int64_t{0}, int64_t{1} << 50).description(""))
      ->default_str(usual);
}

void AddAccess(CLI::App& app, DaemonOptions& options) {
  app.option_defaults()->group("Access");
  ListenerOptions& listener = options.listener;
  app.add_option("--listen", listener.address, "unix:PATH or HOST:PORT (default: a private socket)")
      ->type_name("ADDRESS")
      ->envname("SKUD_ADDRESS");
  app.add_option("--group", listener.group, "Open the Unix socket to this group")
      ->type_name("GROUP");
  app.add_option("--tls-cert", listener.tls.certificate, "This node's certificate, for HOST:PORT")
      ->type_name("FILE")
      ->envname("SKUD_TLS_CERT");
  app.add_option("--tls-key", listener.tls.key, "Its private key")
      ->type_name("FILE")
      ->envname("SKUD_TLS_KEY");
  app.add_option("--tls-ca", listener.tls.authority,
                 "The authority that signs clients' certificates")
      ->type_name("FILE")
      ->envname("SKUD_TLS_CA");
  AddSize(app, "--quota", options.node.quota_bytes,
          "The most that one client may hold on a device (default: half of its memory)", "");
  app.add_option("--metrics", options.metrics_address, "Serve Prometheus's /metrics here")
      ->type_name("HOST:PORT");
  AddSeconds(app, "--exit-when-idle", options.exit_when_idle,
             "Exit after this long with no client and nothing to tune");
  app.add_flag("--on-demand", options.node.is_on_demand,
               "For a daemon that a client starts: use every core, tune only on the GPU that was "
               "asked for, and exit when the program is replaced");
}

void AddDecisions(CLI::App& app, DaemonOptions& options) {
  app.option_defaults()->group("Decisions");
  NodeOptions& node = options.node;
  if (const auto folder = StateFolder(); !folder.empty()) node.database = folder / "skud.db";
  app.add_option("--db", node.database, "Where they are kept; compiled kernels go in FILE.kernels/")
      ->type_name("FILE")
      ->capture_default_str();
  AddSize(app, "--kernel-cache", options.kernel_cache_bytes, "What FILE.kernels/ is pruned to",
          "1GiB");
  CLI::Option* const frozen = app.add_flag_callback(
      "--frozen", [&node] { node.mode = std::max(node.mode, Mode::kFrozen); },
      "Never tune, and fail on a miss");
  app.add_flag_callback(
         "--serve-defaults", [&node] { node.mode = Mode::kFrozenWithDefaults; },
         "When frozen, serve a verified default on a miss")
      ->needs(frozen);
  app.add_option("--plans", options.plans, "Be frozen, and serve only this file of skud.save")
      ->type_name("FILE")
      ->envname("SKUD_PLANS")
      ->excludes("--db");
  app.add_option("--fleet", node.fleet.url, "Share them through this PostgreSQL")
      ->type_name("URL")
      ->envname("SKUD_FLEET");
  AddSeconds(app, "--fleet-timeout", node.fleet.timeout, "When a slow fleet counts as down");
  AddSeconds(app, "--lease", node.fleet.lease,
             "When the keys that a dead node was tuning are freed", /*least=*/1);
}

void AddTuning(CLI::App& app, TunerOptions& tuner) {
  app.option_defaults()->group("Tuning");
  AddSize(app, "--scratch", tuner.scratch_bytes, "The most device memory that a tuning may use",
          "4GiB");
  AddSeconds(app, "--tuning-budget", tuner.budget,
             "The time that one tuning may spend on its candidates");
  AddSeconds(app, "--hang-timeout", tuner.hang_timeout, "When a candidate counts as hung");
  AddSeconds(app, "--idle-timeout", tuner.idle_timeout, "When an unused device is given back");
  AddSeconds(app, "--retry-delay", tuner.retry_delay, "When a disturbed tuning is tried again");
  tuner.is_idle_unless_awaited = true;
  app.add_option_function<std::string>(
         "--background",
         [&tuner](const std::string& word) { tuner.is_idle_unless_awaited = word == "idle"; },
         "The priority of tuning that no one waits for")
      ->type_name("idle|normal")
      ->check(CLI::IsMember({"idle", "normal"}).description(""))
      ->envname("SKUD_BACKGROUND")
      ->default_str("idle");
}

}  // namespace

int SkudMain(int argc, char** argv, const Catalog& catalog) {
  CLI::App app("Tunes, remembers and runs GPU and CPU kernels for every process on this node.",
               "skud");
  app.set_version_flag("--version", "skud " SKUD_VERSION);
  app.footer(
      "Examples:\n"
      "  skud &\n"
      "  skud --listen unix:/run/skud/skud.sock --group skud --db /var/lib/skud/skud.db\n"
      "  SKUD_FLEET=postgresql://skud:secret@db/skud skud --metrics 0.0.0.0:9464");
  app.allow_extras();

  DaemonOptions options;
  AddAccess(app, options);
  AddDecisions(app, options);
  AddTuning(app, options.node.tuner);

  bool is_host = false;
  std::string binaries;
  CLI::App* const worker = app.add_subcommand("worker")->group("");  // Only a daemon starts one.
  worker->add_flag("--host", is_host);
  worker->add_flag_callback("--idle", DropToIdlePriority);
  worker->add_option("--binaries", binaries);
  worker->add_option_function<std::string>("--cublas", UseCublasAt);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadRequest;
  }
  if (*worker) return is_host ? RunDeviceHost() : RunWorker(catalog, binaries);

  const std::vector<std::string> arguments(argv, argv + argc);
  Conceal(options.node.fleet.url, {argv, argv + argc});
  options.has_own_database = app.count("--db") == 0 && !options.node.database.empty();
  Installation installation;

  // Only the first is shown, and only its name, since the rest may hold the fleet's password.
  const std::vector<std::string> extras = app.remaining();
  const absl::Status status =
      extras.empty()
          ? RunDaemon(catalog, options, installation)
          : Invalid("unknown argument ", Quoted(extras[0].substr(0, extras[0].find_first_of("=:"))),
                    "; see skud --help");
  if (status.ok()) return 0;
  if (absl::IsCancelled(status)) StartAfresh(installation, arguments);
  std::cerr << "skud: " << status.message() << "\n";
  return absl::IsInvalidArgument(status) ? kBadRequest : 1;
}

}  // namespace skud
