#include <algorithm>
#include <iostream>

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

constexpr int kBadRequest = 2;
constexpr int kNoDaemon = 3;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "skuctl " SKUD_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(
        "Examples:\n"
        "  skuctl tune permute bf16:8x2048x32x128 dims=0,2,1,3\n"
        "  skuctl export --help\n\n"
        "A problem is OP OPERAND... [name=value]..., and an operand "
        "ELEMENT[:SHAPE[:STRIDES]][+OFFSET].\n"
        "The exit status is 0, 2 for a bad request, 3 if no daemon answers, or else 1.");

    AddDaemonCommands();
    AddProblemCommands();
    AddDefinitionCommands();
    AddDecisionCommands();
    AddFileCommands();
  }

  int Run(int argc, char** argv) {
    absl::StatusOr<std::vector<std::string>> words = WithCommandFirst({argv + 1, argv + argc});
    if (!words.ok()) {
      PrintWarning(words.status().message());
      return kBadRequest;
    }
    try {
      std::ranges::reverse(*words);  // As CLI11 takes them.
      app_.parse(*words);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kBadRequest;
    }
    if (command_ == nullptr) {
      std::cerr << app_.help();
      return kBadRequest;
    }
    absl::Status status = CheckAscii(invocation_.device + invocation_.variant);
    if (status.ok()) status = command_(invocation_);
    if (status.ok() && !std::cout.flush())
      status = absl::InternalError("cannot write to standard output");
    if (status.ok()) return 0;
    PrintWarning(status.message());
    if (absl::IsInvalidArgument(status)) return kBadRequest;
    return absl::IsUnavailable(status) ? kNoDaemon : 1;
  }

 private:
  // People put flags before the command too, and ask for help in a word.
  absl::StatusOr<std::vector<std::string>> WithCommandFirst(std::vector<std::string> words) const {
    const CLI::App& any = *app_.get_subcommand("status");  // It has the flags that all have.
    auto word = words.begin();
    for (; word != words.end() && word->starts_with('-'); ++word) {
      const CLI::Option* const flag = any.get_option_no_throw(*word);
      if (flag != nullptr && flag->get_items_expected() > 0 && word + 1 != words.end()) ++word;
    }
    if (word == words.end()) return words;
    if (*word == "help" || *word == "version") {
      words.push_back("--" + *word);
      words.erase(std::ranges::find(words, words.back().substr(2)));
      return WithCommandFirst(std::move(words));
    }
    std::vector<std::string> names;
    for (const CLI::App* command : app_.get_subcommands({})) names.push_back(command->get_name());
    if (std::ranges::count(names, *word) == 0) return UnknownName("command", *word, names);
    std::rotate(words.begin(), word, word + 1);
    return words;
  }

  void AddDaemonCommands() {
    Add("status", StatusCommand, "Show the daemon's state and warnings", "");
    Add("queue", QueueCommand, "List what is being tuned, verified or run, or cancel a job",
        "--cancel 17")
        .add_option("--cancel", invocation_.jobs, "Cancel these jobs")
        ->type_name("JOB");
    Add("devices", DevicesCommand, "List the devices that it serves", "");
    Add("selftest", SelfTestCommand, "Check every family of kernels on a device, and time a few",
        "--device cuda:1 --json");
    Add("ops", OpsCommand, "List the ops, with their operands and attributes", "");
  }

  void AddProblemCommands() {
    CLI::App& tune =
        Add("tune", TuneCommand, "Tune a problem or a workload, and wait for the winners",
            "-f workload.txt");
    AddProblem(tune);
    tune.add_option("-f,--file", invocation_.file, "One problem a line; - is standard input")
        ->type_name("WORKLOAD");
    tune.add_flag("--force", invocation_.force, "Measure again, even where there is a decision");
    tune.add_option("--trials", invocation_.trials,
                    "The most that the search of your own kernel makes (default: 100)")
        ->type_name("N")
        ->check(CLI::Range(1, 2000).description(""));
    tune.add_option("--seconds", invocation_.seconds,
                    "The longest that it takes (default: the daemon's --tuning-budget)")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.001, 3600.0).description(""));

    CLI::App& plan = Add("plan", PlanCommand,
                         "Show the plan right now; a miss gives a default and queues the tuning",
                         "permute bf16:8x2048x32x128 dims=0,2,1,3");
    AddProblem(plan)->required();
    AddVariant(plan);
    AddProblem(Add("variants", VariantsCommand, "List the candidates that meet the contract",
                   "flip u8:512x224 dims=1"))
        ->required();
    CLI::App& explain =
        Add("explain", ExplainCommand, "Show how every candidate fared, tuning first if need be",
            "permute f32:1024x1024 dims=1,0");
    AddProblem(explain)->required();
    explain
        .add_option("--format", invocation_.format,
                    "table, or t4 for the results format of Kernel Tuner and KTT")
        ->type_name("FORMAT")
        ->transform(CLI::IsMember({"table", "t4"}, CLI::ignore_case).description(""));

    CLI::App& run =
        Add("run", RunCommand,
            "Execute a problem on files: x.npy, model.safetensors:NAME or OPERAND@raw.bin",
            "permute x.npy dims=1,0 -o y.npy");
    AddProblem(run)->required();
    AddVariant(run);
    run.add_option("-o,--output", invocation_.outputs,
                   "A .npy, .safetensors or .bin file, once for each output")
        ->type_name("FILE")
        ->allow_extra_args(false);
  }

  void AddDefinitionCommands() {
    Add("define", DefineCommand, "Add your own kernel as an op, or replace it", "blur.toml")
        .add_option("FILE", invocation_.words, "A TOML file for each op")
        ->type_name("")
        ->required();
    Add("definitions", DefinitionsCommand, "List the ops that were defined, or show one's files",
        "blur")
        .add_option("NAME", invocation_.op, "The op to show")
        ->type_name("");
    Add("undefine", UndefineCommand, "Remove an op that was defined; its decisions stay", "blur")
        .add_option("NAME", invocation_.op, "The op")
        ->type_name("")
        ->required();
  }

  void AddDecisionCommands() {
    AddListing(Add("list", ListCommand, "List stored decisions", "--op permute --element bf16"));

    CLI::App& pin =
        Add("pin", PinCommand, "Fix the variant of a problem's key, through upgrades too",
            "flip u8:512x224 dims=1 --variant map/v16-u2-t256-pdl0 --fleet");
    AddProblem(pin)->required();
    pin.add_option("--variant", invocation_.variant, "By default, the key's winner")
        ->type_name("NAME");
    AddFleet(pin, "On every node of the daemon's fleet");

    CLI::App& forget =
        Add("forget", ForgetCommand,
            "Remove the decision and pin of a problem's key, or those that match", "--op permute");
    AddProblem(forget);
    AddFilters(forget);
    forget.add_flag("--all", invocation_.all, "Remove every decision");
    forget.add_flag("--dry-run", invocation_.dry_run,
                    "List what would be removed, and remove nothing");
    AddFleet(forget, "From the daemon's fleet, and so from every node");
  }

  void AddFileCommands() {
    CLI::App& save = Add("save", SaveCommand,
                         "Tune a workload, and write its plans with their kernels, for SKUD_PLANS",
                         "-f workload.txt -o model.skud");
    AddProblem(save);
    save.add_option("-f,--file", invocation_.file, "One problem a line; - is standard input")
        ->type_name("WORKLOAD");
    save.add_option("-o,--output", invocation_.other_file, "The file to write")
        ->type_name("FILE")
        ->required();

    CLI::App& to_file = Add("export", ExportCommand,
                            "Write decisions as a plan set, to keep in git", "plans.jsonl");
    AddFile(to_file, "FILE", "- is standard output")->required();
    AddListing(to_file);
    AddFile(
        Add("import", ImportCommand, "Merge a plan set into the daemon's decisions", "plans.jsonl"),
        "FILE", "- is standard input")
        ->required();

    CLI::App& diff =
        Add("diff", DiffCommand, "Compare the winners of two plan sets, with no daemon",
            "before.jsonl after.jsonl");
    AddFile(diff, "A", "A plan set")->required();
    diff.add_option("B", invocation_.other_file, "Another")->type_name("")->required();
    diff.add_flag("--exit-code", invocation_.exit_code, "Exit with 1 if they differ");

    CLI::App& workload =
        Add("workload", WorkloadCommand,
            "Write the problems that the node was asked for, for tune -f", "-o asked.txt");
    AddFile(workload, "-o,--output", "By default, standard output")->type_name("FILE");
    workload.preparse_callback([this](size_t) { invocation_.file = "-"; });

    CLI::App& report = Add("report", ReportCommand,
                           "Write an HTML page of the winners and their races", "-o report.html");
    AddFile(report, "-o,--output", "- is standard output")->type_name("FILE")->required();
    AddListing(report);
  }

  CLI::App& Add(const char* name, Command* command, const char* summary, const char* example) {
    CLI::App& app = *app_.add_subcommand(name, summary);
    app.footer(absl::StrCat("Example:\n  skuctl ", name, " ", example));
    app.set_version_flag("--version", "skuctl " SKUD_VERSION);
    app.callback([this, command] { command_ = command; });
    app.add_option("--device", invocation_.device,
                   "cpu or cuda:N (default: the first GPU, else the CPU)")
        ->type_name("DEVICE");
    app.add_flag("--json", invocation_.json, "Print JSON");
    app.add_option("--address", invocation_.address,
                   "The daemon's (default: $SKUD_ADDRESS, or a private socket)")
        ->type_name("ADDRESS");
    app.add_option("--tls-cert", invocation_.tls.certificate,
                   "For HOST:PORT (default: $SKUD_TLS_CERT)")
        ->type_name("FILE");
    app.add_option("--tls-key", invocation_.tls.key, "Its private key (default: $SKUD_TLS_KEY)")
        ->type_name("FILE");
    app.add_option("--tls-ca", invocation_.tls.authority,
                   "Who signs the daemon's certificate (default: $SKUD_TLS_CA)")
        ->type_name("FILE");
    app.add_option("--timeout", invocation_.timeout_s, "Give up after this long")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.001, 1e6).description(""));
    return app;
  }

  CLI::Option* AddProblem(CLI::App& app) {
    return app.add_option("PROBLEM", invocation_.words, "OP OPERAND... [name=value]...")
        ->type_name("");
  }

  void AddVariant(CLI::App& app) {
    app.add_option("--variant", invocation_.variant, "Use this variant, and tune nothing")
        ->type_name("NAME");
  }

  void AddFilters(CLI::App& app) {
    app.add_option("--category", invocation_.category, "Such as shape_layout");
    app.add_option("--op", invocation_.op, "Such as permute");
    app.add_option("--element", invocation_.element, "Such as bf16");
    app.add_option("--arch", invocation_.arch, "Such as sm90a");
    app.add_option("--backend", invocation_.backend, "bespoke, cublas or cpu");
    app.add_flag("--pinned", invocation_.pinned, "Only pins");
  }

  CLI::Option* AddFleet(CLI::App& app, const char* help) {
    return app.add_flag("--fleet", invocation_.fleet, help);
  }

  void AddListing(CLI::App& app) {
    AddFilters(app);
    app.add_flag("--provisional", invocation_.provisional, "Only provisional decisions");
    app.add_option("--db", invocation_.database, "Read this database, with no daemon")
        ->type_name("FILE")
        ->excludes(AddFleet(app, "Read the daemon's fleet"));
  }

  CLI::Option* AddFile(CLI::App& app, const char* name, const char* help) {
    return app.add_option(name, invocation_.file, help)->type_name("");
  }

  CLI::App app_{"Asks a skud daemon to tune, explain and run kernels.", "skuctl"};
  Invocation invocation_;
  Command* command_ = nullptr;
};

}  // namespace
}  // namespace skud

int main(int argc, char** argv) try {
  return skud::CommandLine().Run(argc, argv);
} catch (const std::bad_alloc&) {
  skud::PrintWarning("out of memory; run holds all its operands and outputs at once");
  return 1;
} catch (const std::exception& error) {
  skud::PrintWarning(error.what());
  return 1;
}
