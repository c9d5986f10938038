#include "tests/support/process.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <ctime>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <utility>

namespace skud::test {

namespace fs = std::filesystem;

TempFolder::TempFolder() {
  // Not under $TMPDIR, which may be too long for a socket's path.
  std::string name = "/tmp/skud-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("mkdtemp failed");
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempFolder::Write(const std::string& name, const std::string& bytes) const {
  std::ofstream(path_ / name, std::ios::binary) << bytes;
  return path_ / name;
}

std::string Slurp(const std::string& path) { return ReadFile(path, 1 << 30).value_or(""); }

std::string Sibling(const std::string& name) {
  return fs::read_symlink("/proc/self/exe").parent_path() / name;
}

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

namespace {

// A process's state letter and its parent. An unknown one is dead.
std::pair<char, pid_t> StateOf(const std::string& pid) {
  const std::string stat = Slurp("/proc/" + pid + "/stat");
  std::pair<char, pid_t> state{'X', 0};
  std::istringstream(stat.substr(stat.rfind(')') + 1)) >> state.first >> state.second;
  return state;
}

}  // namespace

bool IsRunning(pid_t pid) {
  const char state = StateOf(std::to_string(pid)).first;
  return state != 'Z' && state != 'X';
}

bool IsStopped(pid_t pid) { return StateOf(std::to_string(pid)).first == 'T'; }

double CpuSecondsOf(pid_t pid) {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &used);
  return static_cast<double>(used.tv_sec) + 1e-9 * static_cast<double>(used.tv_nsec);
}

std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (std::isdigit(name[0]) != 0 && StateOf(name).second == parent)
      children.push_back(std::stoi(name));
  }
  return children;
}

std::vector<Descriptor> IdleConnections(const std::string& address, int count) {
  const std::string place = address.substr(address.find(':') + 1);
  sockaddr_un path{.sun_family = AF_UNIX};
  place.copy(path.sun_path, sizeof(path.sun_path) - 1);
  const bool is_unix = address.starts_with("unix:");
  const sockaddr_in port{AF_INET,
                         htons(is_unix ? 0 : static_cast<uint16_t>(std::stoi(place))),
                         {htonl(INADDR_LOOPBACK)}};
  std::vector<Descriptor> connections;
  for (int i = 0; i < count; ++i) {
    const int fd =
        connections.emplace_back(socket(is_unix ? AF_UNIX : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))
            .get();
    if ((is_unix ? connect(fd, reinterpret_cast<const sockaddr*>(&path), sizeof(path))
                 : connect(fd, reinterpret_cast<const sockaddr*>(&port), sizeof(port))) != 0)
      throw std::runtime_error("cannot connect to " + address);
  }
  return connections;
}

Process::Process(const Words& command, const Words& settings) {
  Words words{"env"};
  words.insert(words.end(), settings.begin(), settings.end());
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, (streams_ / "out").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_addopen(&actions, 2, (streams_ / "err").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  const int error = posix_spawnp(&pid_, "env", &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start " + command[0]);
}

Process::~Process() {
  if (pid_ == 0) return;
  Signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Process::HasExited() const {
  siginfo_t info{};
  return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

std::string Process::err() const { return Slurp(streams_ / "err"); }

double Process::MemoryMb(const std::string& field) const {
  const std::string status = Slurp("/proc/" + std::to_string(pid_) + "/status");
  return std::stod(status.substr(status.find(field + ":") + field.size() + 1)) * 1024 / 1e6;
}

void Process::Signal(int signal) const {
  if (pid_ != 0) kill(pid_, signal);
}

Exit Process::Wait() {
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), Slurp(streams_ / "out"),
          err()};
}

}  // namespace skud::test
