// A client that misbehaves in one way, for the tests of what that costs others. It is a program of
// its own because each way ends or splits its process.

#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <iostream>
#include <optional>

#include "skud/client.h"
#include "tests/support/results.h"

namespace skud::test {
namespace {

// The child tries everything, and then destroys its copies. The parent's must still work.
bool Fork() {
  std::optional client = Ok(Client::Connect());
  std::optional buffer = Ok(client->CreateBuffer(1));
  std::byte byte{42};
  if (!buffer->Upload({&byte, 1}).ok()) return false;
  const pid_t child = fork();
  if (child == 0) {
    bool all_refused = true;
    for (const Status& status :
         {client->GetPlan("flip u8:3 dims=0").status(), client->Tune({"tril u8:2x2"}).status(),
          client->Load("flip u8:3 dims=0").status(), client->CreateBuffer(1).status(),
          buffer->Upload({&byte, 1}), Client::Connect().status()}) {
      all_refused &= status.code() == StatusCode::kFailedPrecondition;
    }
    buffer.reset();
    client.reset();
    _exit(all_refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  byte = {};
  return status == 0 && buffer->Download({&byte, 1}).ok() && byte == std::byte{42};
}

// Uploads until it is killed.
bool Upload() {
  const std::vector<std::byte> bytes(64 << 20);
  const Buffer buffer = Ok(Ok(Client::Connect()).CreateBuffer(bytes.size()));
  while (buffer.Upload(bytes).ok()) std::cerr << "uploading\n";
  return false;
}

}  // namespace
}  // namespace skud::test

int main(int argc, char** argv) try {
  const bool forks = argc == 2 && std::strcmp(argv[1], "fork") == 0;
  return (forks ? skud::test::Fork() : skud::test::Upload()) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
