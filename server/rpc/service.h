#pragma once

#include <memory>

namespace grpc {
class Service;
}  // namespace grpc

namespace skud {

struct Node;

// skud.v1.Skud, served by `node`, which must outlive it.
std::unique_ptr<grpc::Service> MakeService(Node& node);

}  // namespace skud
