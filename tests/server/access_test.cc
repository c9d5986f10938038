#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include "skud/client.h"
#include "tests/support/daemon.h"
#include "tests/support/results.h"

// Who may connect, and how much each may hold.

namespace skud::test {
namespace {

using testing::HasSubstr;

TEST(Access, TheSocketOpensToOneGroup) {
  const gid_t group = geteuid() == 0 ? 4242 : getegid();
  const Daemon daemon("skud", {"--group", std::to_string(group)});
  struct stat facts{};
  ASSERT_EQ(stat((daemon.folder / "socket").c_str(), &facts), 0);
  EXPECT_EQ(facts.st_mode & 0777, 0660);
  EXPECT_EQ(facts.st_gid, group);
  if (geteuid() != 0) return;  // Only root can become someone else.

  std::filesystem::permissions(daemon.folder.path(), std::filesystem::perms(0755));
  std::filesystem::copy(Sibling("skuctl"), daemon.folder.path());
  const auto status_as = [&](const char* groups) {
    return Process({"setpriv", "--reuid=nobody", "--regid=nogroup", groups,
                    daemon.folder / "skuctl", "status", "--address", daemon.address})
        .Wait()
        .status;
  };
  EXPECT_EQ(status_as("--groups=4242"), 0);
  EXPECT_EQ(status_as("--groups=4243"), 3);
}

class MutualTls : public testing::Test {
 protected:
  // Makes NAME.pem and NAME.key, signed by the named authority, or else by itself.
  void Issue(const std::string& name, const std::string& authority = "") const {
    Words command{"openssl",
                  "req",
                  "-x509",
                  "-newkey",
                  "ec",
                  "-pkeyopt",
                  "ec_paramgen_curve:P-256",
                  "-nodes",
                  "-subj",
                  "/CN=" + name,
                  "-keyout",
                  keys_ / name + ".key",
                  "-out",
                  keys_ / name + ".pem"};
    if (!authority.empty()) {
      command.insert(command.end(),
                     {"-CA", keys_ / authority + ".pem", "-CAkey", keys_ / authority + ".key",
                      "-addext", "subjectAltName=IP:127.0.0.1"});
    }
    ASSERT_EQ(Process(command).Wait().status, 0);
  }

  TlsFiles Files(const std::string& name, const std::string& authority) const {
    return {keys_ / name + ".pem", keys_ / name + ".key", keys_ / authority + ".pem"};
  }

  static Words Flags(const TlsFiles& files) {
    return {"--tls-cert", files.certificate, "--tls-key", files.key, "--tls-ca", files.authority};
  }

  void SetUp() override {
    Issue("ca");
    Issue("node", "ca");
    Issue("client", "ca");
    Issue("other-ca");
    Issue("stranger", "other-ca");
  }

  const TempFolder keys_;
};

TEST_F(MutualTls, AdmitsOnlyThoseWhomBothSidesTrust) {
  Daemon daemon("skud", Flags(Files("node", "ca")));
  daemon.address = "0.0.0.0:0";
  daemon.Restart();
  const std::string address = "127.0.0.1:" + daemon.PortAfter("0.0.0.0:");

  const Client client = Ok(Client::Connect({.address = address, .tls = Files("client", "ca")}));
  std::string out(3, ' ');
  Ok(client.Execute({{"flip u8:3 dims=0", {Storage::In(std::string("abc")), Storage::Out(out)}}}));
  EXPECT_EQ(out, "cba");

  const auto status = [&](Words flags, const Words& settings = {}) {
    flags.insert(flags.begin(), {Sibling("skuctl"), "status", "--address", address});
    return Process(flags, settings).Wait().status;
  };
  const TlsFiles files = Files("client", "ca");
  EXPECT_EQ(status(Flags(files)), 0);
  EXPECT_EQ(status({}, {"SKUD_TLS_CERT=" + files.certificate, "SKUD_TLS_KEY=" + files.key,
                        "SKUD_TLS_CA=" + files.authority}),
            0);
  EXPECT_EQ(status({}), 3);
  EXPECT_EQ(status(Flags(Files("stranger", "ca"))), 3);
  EXPECT_EQ(status(Flags(Files("client", "other-ca"))), 3);
}

TEST_F(MutualTls, NamesWhatIsMissingOrMistaken) {
  const TlsFiles good = Files("node", "ca");
  const std::pair<Words, const char*> cases[] = {
      {{"--tls-cert", good.certificate, "--tls-key", good.key}, "also needs --tls-ca"},
      {Flags({good.key, good.certificate, good.authority}), "holds no CERTIFICATE"},
      {Flags({good.certificate, keys_ / "absent", good.authority}), "No such file"},
      {Flags({good.certificate, keys_ / "client.key", good.authority}), "not the certificate's"}};
  for (const auto& [flags, message] : cases) {
    Words command{Sibling("skud"), "--listen", "127.0.0.1:0", "--db", keys_ / "db"};
    command.insert(command.end(), flags.begin(), flags.end());
    const Exit exit = Process(command).Wait();
    EXPECT_NE(exit.status, 0);
    EXPECT_THAT(exit.err, HasSubstr(message));
  }
  EXPECT_THAT(Client::Connect({.address = "0.0.0.0:1"}).status().message(),
              HasSubstr("mutual TLS"));
}

TEST(Access, EachClientHasItsOwnQuotaAndItsBuffersStartAsZeros) {
  const Daemon daemon("skud", {"--quota", "1000"});
  const Client greedy = Ok(Client::Connect({daemon.address}));
  const Client other = Ok(Client::Connect({daemon.address}));
  std::vector<std::byte> bytes(600, std::byte{7});
  {
    const Buffer held = Ok(greedy.CreateBuffer(600));
    ASSERT_TRUE(held.Upload(bytes).ok());
    const Status refused = greedy.CreateBuffer(600).status();
    EXPECT_EQ(refused.code(), StatusCode::kResourceExhausted);
    EXPECT_THAT(refused.message(), HasSubstr("400 B left of this client's quota"));
    EXPECT_EQ(greedy.Execute({{"flip u8:600 dims=0", {held, Storage::Out(bytes)}}}).status().code(),
              StatusCode::kResourceExhausted);
    EXPECT_TRUE(other.CreateBuffer(600).ok());
  }
  ASSERT_TRUE(Ok(greedy.CreateBuffer(600)).Download(bytes).ok());
  EXPECT_THAT(bytes, testing::Each(std::byte{0}));
}

}  // namespace
}  // namespace skud::test
