#include "core/base/tls.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "core/base/address.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

constexpr int64_t kMaxPemBytes = 1 << 20;

struct Part {
  std::string Tls::* member;
  const char* variable;
  const char* flag;
  const char* label;  // The end of its PEM block's first line.
};

constexpr Part kParts[] = {{&Tls::certificate, "SKUD_TLS_CERT", "--tls-cert", "CERTIFICATE"},
                           {&Tls::key, "SKUD_TLS_KEY", "--tls-key", "PRIVATE KEY"},
                           {&Tls::authority, "SKUD_TLS_CA", "--tls-ca", "CERTIFICATE"}};

bool IsLoopback(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  return host == "localhost" || host == "127.0.0.1" || host == "[::1]";
}

absl::StatusOr<std::string> ReadPem(const std::string& path, const Part& part) {
  absl::StatusOr<std::string> text = ReadFile(path, kMaxPemBytes);
  if (!text.ok()) return Invalid(text.status().message());
  if (!absl::StrContains(*text, absl::StrCat(part.label, "-----")))
    return Invalid(path, " holds no ", part.label, " in PEM form");
  // OpenSSL would ask the terminal for its passphrase.
  if (absl::StrContains(*text, "ENCRYPTED")) return Invalid(path, " is encrypted");
  return text;
}

}  // namespace

absl::StatusOr<std::optional<Tls>> LoadTls(const std::string& address, const Tls& stated) {
  if (SocketPath(address)) return std::nullopt;
  Tls tls = stated;
  for (const Part& part : kParts) {
    const char* path = std::getenv(part.variable);
    if ((tls.*part.member).empty() && path != nullptr) tls.*part.member = path;
  }
  if (std::ranges::all_of(kParts, [&](const Part& part) { return (tls.*part.member).empty(); })) {
    if (IsLoopback(address)) return std::nullopt;
    return Invalid("will not use ", Quoted(address),
                   " with no authentication; beyond loopback, mutual TLS needs --tls-cert, "
                   "--tls-key and --tls-ca, or $SKUD_TLS_CERT, $SKUD_TLS_KEY and $SKUD_TLS_CA");
  }
  for (const Part& part : kParts) {
    std::string& value = tls.*part.member;
    if (value.empty()) return Invalid("mutual TLS also needs ", part.flag, " or $", part.variable);
    SKUD_ASSIGN_OR_RETURN(value, InContext(part.flag, ReadPem(value, part)));
  }
  return tls;
}

}  // namespace skud
