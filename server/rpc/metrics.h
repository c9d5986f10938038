#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace prometheus {
class Collectable;
class Exposer;
class Histogram;
template <typename T>
class Family;
class Registry;
}  // namespace prometheus

namespace skud {

namespace v1 {
class GetStatusResponse;
}  // namespace v1

// The durations that a daemon records for Prometheus. Thread-safe.
class Timings {
 public:
  // One series, which lives as long as the Timings that gave it.
  class Series {
   public:
    explicit Series(prometheus::Histogram& histogram) : histogram_(&histogram) {}
    void operator()(absl::Duration duration) const;

   private:
    prometheus::Histogram* histogram_;
  };

  Timings();

  Series OfRaces() const { return races_; }
  Series OfRpc(const std::string& method) const;

  const std::shared_ptr<prometheus::Registry>& registry() const { return registry_; }

 private:
  std::shared_ptr<prometheus::Registry> registry_;
  Series races_;
  prometheus::Family<prometheus::Histogram>& rpcs_;
};

// Serves /metrics over HTTP: the timings, and the counts of a status taken at each scrape.
class MetricsServer {
 public:
  using GetStatus = std::function<void(v1::GetStatusResponse&)>;

  // `address` is HOST:PORT.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(const std::string& address);
  ~MetricsServer();

  void Expose(const Timings& timings, GetStatus get_status);

  // With the port that was chosen, if it was 0.
  const std::string& address() const { return address_; }

 private:
  std::string address_;
  std::shared_ptr<prometheus::Collectable> counts_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace skud
