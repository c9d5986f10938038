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

// The child gets plans, is refused buffers, and then destroys its copies. The parent's must still
// work.
bool Fork() {
  std::optional client = Ok(Client::Connect());
  std::optional buffer = Ok(client->CreateBuffer(1));
  std::byte byte{42};
  if (!buffer->Upload({&byte, 1}).ok()) return false;
  const pid_t child = fork();
  if (child == 0) {
    bool all_refused = true;
    for (const Status& status : {client->CreateBuffer(1).status(), buffer->Upload({&byte, 1}),
                                 buffer->Download({&byte, 1})})
      all_refused &= status.code() == StatusCode::kFailedPrecondition;
    Ok(client->GetPlan("flip u8:3 dims=0"));
    Ok(client->Tune({"tril u8:2x2", "triu u8:2x2"}));
    Ok(Ok(Client::Connect()).LoadForCpu("flip u8:3 dims=0"));
    std::string in(500'000, 'a');
    std::string out(in.size(), ' ');
    Ok(client->Execute({{"flip u8:500000 dims=0", {Storage::In(in), Storage::Out(out)}}}));
    all_refused &=
        out == in &&
        client->GetPlan("fl%p u8:3").status().message().starts_with("unknown op \"fl%p\"");
    buffer.reset();
    client.reset();
    _exit(all_refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  byte = {};
  return status == 0 && buffer->Download({&byte, 1}).ok() && byte == std::byte{42};
}

// It dies, and leaves a child that lives until the daemon has gone.
bool Orphan() {
  const Client client = Ok(Client::Connect());
  const Buffer buffer = Ok(client.CreateBuffer(100));
  if (fork() == 0) {
    while (Client::Connect({.connect_timeout = {}}).ok()) usleep(100'000);
  }
  _exit(0);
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
  if (argc == 2 && std::strcmp(argv[1], "orphan") == 0) skud::test::Orphan();
  const bool forks = argc == 2 && std::strcmp(argv[1], "fork") == 0;
  return (forks ? skud::test::Fork() : skud::test::Upload()) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
