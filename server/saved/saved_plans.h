#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "kernels/family/catalog.h"
#include "runtime/device.h"
#include "server/saved/saved_file.h"

namespace skud {

// A saved file, as a daemon serves it. Each device that can run its kernels takes on the compiler
// and the target that they were made with, so that they have the same names here. Immutable.
class SavedPlans {
 public:
  // `found` is this machine's, with the GPUs that have no NVRTC. InvalidArgument if the file is
  // bad.
  static absl::StatusOr<std::shared_ptr<const SavedPlans>> Open(const std::string& path,
                                                                Inventory found);

  const std::string& path() const { return path_; }
  const Inventory& inventory() const { return inventory_; }
  // How this machine differs from the one that saved it.
  const std::vector<std::string>& differences() const { return differences_; }
  const std::vector<Decision>& decisions() const { return file_.decisions; }
  const std::vector<OpSource>& definitions() const { return file_.definitions; }

  // For a BinaryCache. It is this daemon's alone, so that no other ever runs the file's code.
  const std::filesystem::path& kernel_folder() const { return folder_.path(); }

  // A task whose verification covers this use of the candidate, and needs only saved kernels. If
  // there is none, the task itself.
  Task WitnessFor(const Task& task, const Candidate& candidate, const Catalog& catalog) const;

 private:
  void AdoptCpu(DeviceInfo& cpu);
  void AdoptGpus();

  std::string path_;
  SavedFile file_;
  Inventory inventory_;
  std::vector<std::string> differences_;
  TemporaryFolder folder_;
};

}  // namespace skud
