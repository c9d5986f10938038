#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/base/file.h"

namespace skud::test {

using Words = std::vector<std::string>;

// A fresh folder, which is removed at the end of the scope.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }

  // Creates a file, and returns its path.
  std::string Write(const std::string& name, const std::string& bytes) const;

 private:
  std::filesystem::path path_;
};

// Empty if there is no such file.
std::string Slurp(const std::string& path);

// A program that was built beside this one.
std::string Sibling(const std::string& name);

// Polls until the condition holds, or a minute has passed.
bool Eventually(const std::function<bool()>& condition);

// False for a zombie too.
bool IsRunning(pid_t pid);
bool IsStopped(pid_t pid);
double CpuSecondsOf(pid_t pid);
std::vector<pid_t> ChildrenOf(pid_t parent);

// So many connections to a Unix socket or a port of 127.0.0.1, which say nothing.
std::vector<Descriptor> IdleConnections(const std::string& address, int count);

struct Exit {
  int status = 0;  // 128 plus the signal, if one killed it.
  std::string out;
  std::string err;
};

// A child process, which is killed at the end of the scope.
class Process {
 public:
  // `settings` are NAME=value, added to the environment.
  explicit Process(const Words& command, const Words& settings = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool HasExited() const;
  std::string err() const;
  double MemoryMb(const std::string& field) const;  // Of /proc/PID/status, such as "VmRSS".
  void Signal(int signal) const;
  Exit Wait();

 private:
  TempFolder streams_;
  pid_t pid_ = 0;
};

}  // namespace skud::test
