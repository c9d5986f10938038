#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "tests/support/daemon.h"
#include "tests/support/postgres.h"

namespace skud::test {

// Real daemons around a real PostgreSQL.
class FleetTest : public testing::Test {
 protected:
  // No provisional winner is raced again unless a test asks.
  Daemon Join(const std::string& program = "skud", Words flags = {}, Words settings = {}) const {
    if (std::ranges::count(flags, "--retry-delay") == 0)
      flags.insert(flags.end(), {"--retry-delay", "1000"});
    if (std::ranges::count(flags, "--fleet") == 0)
      settings.push_back("SKUD_FLEET=" + postgres_.Url());
    return Daemon(program, flags, settings);
  }

  static Json FleetOf(const Daemon& node) { return node.Ask("status")["fleet"]; }

  static bool Becomes(const Daemon& node, const std::string& state) {
    return Eventually([&] { return FleetOf(node)["state"] == "FLEET_STATE_" + state; });
  }

  // By key.
  static std::map<std::string, std::string> Winners(const Json& listing) {
    std::map<std::string, std::string> winners;
    for (const Json& plan : listing["plans"]) winners[plan["key"]] = plan["variant"];
    return winners;
  }

  // The variant that a problem gets with no tuning, or else nothing.
  static Json Served(const Daemon& node, const std::string& problem) {
    const Exit exit = node.Ctl("plan --json " + problem + " on_miss=fail");
    return exit.status == 0 ? Json::parse(exit.out)["variant"] : Json("");
  }

  std::string Count(const std::string& rows) const {
    return postgres_.Sql("SELECT count(*) FROM " + rows);
  }

  PostgresServer postgres_;
};

}  // namespace skud::test
