
#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/server_builder.h>
#include <sys/stat.h>

#include "db/sqlite_store.h"
#include "skud/client.h"
#include "skud/v1/service.grpc.pb.h"
#include "tests/support/daemon.h"
#include "tests/support/kernel_checks.h"

// The API as a client in another language meets it: through stubs of its own.

namespace skud::test {
namespace {

using testing::HasSubstr;

class Grpc : public testing::Test {
 protected:
  // An open Attach stream.
  struct Session {
    explicit Session(v1::Skud::Stub& stub) : stream(stub.Attach(&context)) {
      stream->Read(&response);
    }
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientReaderWriter<v1::AttachRequest, v1::AttachResponse>> stream;
    v1::AttachResponse response;
  };

  template <typename Request, typename Response>
  grpc::Status Call(grpc::Status (v1::Skud::Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                    const Request& request, Response* response = nullptr) {
    grpc::ClientContext context;
    Response ignored;
    return ((*stub_).*method)(&context, request, response != nullptr ? response : &ignored);
  }

  v1::BufferRange CreateBuffer(const Session& session, int64_t bytes) {
    v1::CreateBufferRequest request;
    request.set_session(session.response.session());
    request.set_bytes(bytes);
    v1::CreateBufferResponse response;
    EXPECT_TRUE(Call(&v1::Skud::Stub::CreateBuffer, request, &response).ok());
    v1::BufferRange range;
    range.set_session(request.session());
    range.set_buffer(response.buffer());
    range.set_bytes(bytes);
    return range;
  }

  // Sends one message to a standard service whose stubs we do not have, and gives the first reply.
  // A message of ours carries both as unknown fields.
  std::string Exchange(const char* method, const std::string& bytes) {
    grpc::ClientContext context;
    const grpc::internal::RpcMethod rpc(method, grpc::internal::RpcMethod::BIDI_STREAMING);
    const std::unique_ptr<grpc::ClientReaderWriter<v1::PingRequest, v1::PingResponse>> stream(
        grpc::internal::ClientReaderWriterFactory<v1::PingRequest, v1::PingResponse>::Create(
            channel_.get(), rpc, &context));
    v1::PingRequest request;
    request.ParseFromString(bytes);
    stream->WriteLast(request, {});
    v1::PingResponse response;
    stream->Read(&response);
    EXPECT_TRUE(stream->Finish().ok());
    return response.SerializeAsString();
  }

  Daemon daemon_;
  std::shared_ptr<grpc::Channel> channel_ =
      grpc::CreateChannel(daemon_.address, grpc::InsecureChannelCredentials());
  std::unique_ptr<v1::Skud::Stub> stub_ = v1::Skud::NewStub(channel_);
};

TEST_F(Grpc, OwnStubsWorkBesideLibskud) {
  const auto client = Client::Connect({daemon_.address});
  ASSERT_TRUE(client.ok());
  const auto plan = client->GetPlan("flip u8:8 dims=0");
  ASSERT_TRUE(plan.ok());
  v1::Plan parsed;
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(plan->json(), &parsed).ok());
  EXPECT_EQ(parsed.variant(), plan->variant());
}

TEST_F(Grpc, ReportsHealthAndReflectsItsService) {
  const std::string serving = "\x08\x01";
  EXPECT_EQ(Exchange("/grpc.health.v1.Health/Check", ""), serving);
  EXPECT_EQ(Exchange("/grpc.health.v1.Health/Check", "\x0A\x0Cskud.v1.Skud"), serving);
  const std::string list_services = "\x3A\x01*";
  EXPECT_THAT(
      Exchange("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", list_services),
      HasSubstr("skud.v1.Skud"));
}

TEST_F(Grpc, FreesAllThatAVanishedClientHeld) {
  Session session(*stub_);
  CreateBuffer(session, 1000);
  EXPECT_EQ(daemon_.Count("buffer_bytes"), 1000);
  session.context.TryCancel();
  EXPECT_TRUE(Eventually([&] { return daemon_.Count("buffer_bytes") == 0; }));
}

TEST_F(Grpc, KeepsABufferAliveUntilTheWorkOnItEnds) {
  const Session session(*stub_);
  v1::DownloadRequest request;
  *request.mutable_range() = CreateBuffer(session, 200 << 20);
  grpc::ClientContext context;
  const auto reader = stub_->Download(&context, request);
  v1::DownloadResponse part;
  ASSERT_TRUE(reader->Read(&part));

  v1::ReleaseBufferRequest release;
  release.set_session(request.range().session());
  release.set_buffer(request.range().buffer());
  ASSERT_TRUE(Call(&v1::Skud::Stub::ReleaseBuffer, release).ok());
  EXPECT_EQ(daemon_.Count("buffer_bytes"), 200 << 20);
  size_t received = part.data().size();
  while (reader->Read(&part)) received += part.data().size();
  EXPECT_TRUE(reader->Finish().ok());
  EXPECT_EQ(received, 200 << 20);
  EXPECT_EQ(daemon_.Count("buffer_bytes"), 0);
}

TEST_F(Grpc, KeepsOneSessionsBuffersFromAnother) {
  const Session owner(*stub_);
  const Session other(*stub_);
  v1::ExecuteRequest request;
  request.set_session(other.response.session());
  request.add_storages()->set_buffer(CreateBuffer(owner, 8).buffer());
  EXPECT_EQ(Call(&v1::Skud::Stub::Execute, request).error_code(), grpc::INVALID_ARGUMENT);
}

TEST_F(Grpc, RefusesMalformedRequestsByName) {
  const auto refusal = [&](auto method, const auto& request) {
    const grpc::Status status = Call(method, request);
    EXPECT_EQ(status.error_code(), grpc::INVALID_ARGUMENT);
    return status.error_message();
  };
  v1::ExecuteRequest execute;
  v1::Storage& storage = *execute.add_storages();
  storage.set_zeros(-5);
  EXPECT_THAT(refusal(&v1::Skud::Stub::Execute, execute), HasSubstr("-5"));
  storage.set_zeros(4 << 20);
  storage.set_read_back(true);
  EXPECT_THAT(refusal(&v1::Skud::Stub::Execute, execute), HasSubstr("use a buffer"));
  storage.set_read_back(false);
  execute.add_operations()->set_problem("fill u8 value=1");
  execute.mutable_operations(0)->add_storages(7);
  EXPECT_THAT(refusal(&v1::Skud::Stub::Execute, execute), HasSubstr("no storage 7"));

  // Before the gigabyte is allocated.
  storage.set_zeros(1 << 30);
  execute.mutable_operations(0)->set_problem("fill u8:1x1x1x1x1x1x1x1x1 value=1");
  EXPECT_THAT(refusal(&v1::Skud::Stub::Execute, execute), HasSubstr("rank"));
  EXPECT_LT(daemon_.process().MemoryMb("VmHWM"), 1000);
  storage.set_data(std::string(4 << 20, 'x'));
  EXPECT_EQ(Call(&v1::Skud::Stub::Execute, execute).error_code(), grpc::RESOURCE_EXHAUSTED);

  v1::GetBinaryRequest binary;
  binary.set_binary("../skud.db");
  EXPECT_THAT(refusal(&v1::Skud::Stub::GetBinary, binary), HasSubstr("not a binary's digest"));
  v1::PlanRequest plan;
  plan.set_on_miss(static_cast<v1::OnMiss>(9));
  EXPECT_THAT(refusal(&v1::Skud::Stub::Plan, plan), HasSubstr("on_miss 9"));
}

TEST_F(Grpc, StreamsAListingThatNoMessageCouldHold) {
  daemon_.Stop();
  {
    const auto store = Ok(SqliteStore::OpenForWriting(daemon_.database));
    for (int i = 0; i < 30; ++i) {
      ASSERT_TRUE(store
                      ->Put({.key = {.extents = {i}},
                             .problem = std::string(200'000, 'x'),
                             .variant = {"loop"}})
                      .ok());
    }
  }
  daemon_.Start();
  grpc::ClientContext context;
  context.set_wait_for_ready(true);
  const auto stub =
      v1::Skud::NewStub(grpc::CreateChannel(daemon_.address, grpc::InsecureChannelCredentials()));
  const auto reader = stub->List(&context, {});
  int plans = 0;
  for (v1::ListResponse part; reader->Read(&part);) plans += part.plans_size();
  EXPECT_TRUE(reader->Finish().ok());
  EXPECT_EQ(plans, 30);
}

TEST(CallersLibrary, IsLoadedOnlyForTheDaemonsOwner) {
  for (const bool is_owner : {true, false}) {
    Daemon daemon("skud-emulated");
    std::string address = daemon.address;
    if (!is_owner) {
      daemon.address = "127.0.0.1:0";
      daemon.Restart();
      address = "127.0.0.1:" + daemon.PortAfter("127.0.0.1:");
    }
    const std::string library = daemon.folder.Write("libcublasLt.so", "no library");
    struct stat facts{};
    ASSERT_EQ(stat(library.c_str(), &facts), 0);
    const auto ask =
        [&]<typename Request, typename Response>(grpc::Status (v1::Skud::Stub::*method)(
            grpc::ClientContext*, const Request&, Response*)) {
          Request request;
          request.set_problem("gemm f32:8x4 f32:4x4 on_miss=default");
          v1::Caller::Library& cublas = *request.mutable_caller()->mutable_cublas();
          cublas.set_version("cuBLASLt 1");
          cublas.set_path(library);
          cublas.set_inode(facts.st_ino);
          grpc::ClientContext context;
          Response response;
          v1::Skud::Stub stub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
          return (stub.*method)(&context, request, &response).ok();
        };
    EXPECT_TRUE(ask(&v1::Skud::Stub::Describe));
    EXPECT_TRUE(ask(&v1::Skud::Stub::Variants));
    EXPECT_TRUE(ask(&v1::Skud::Stub::Plan));
    ask(&v1::Skud::Stub::Explain);
    ask(&v1::Skud::Stub::Pin);
    EXPECT_EQ(daemon.Stop().err.find("a caller's") != std::string::npos, is_owner);
  }
}

TEST_F(Grpc, AClientOfAnotherReleaseIsToldSo) {
  EXPECT_THAT(Call(&v1::Skud::Stub::Ping, {}).error_message(),
              HasSubstr("the client is of skud 0.1 and the daemon of skud " SKUD_RELEASE));
  grpc::ClientContext context;
  context.AddMetadata("skud-release", "9.9");
  v1::ListOpsResponse ops;
  EXPECT_THAT(stub_->ListOps(&context, {}, &ops).error_message(),
              HasSubstr("the client is of skud 9.9"));
  EXPECT_TRUE(ops.ops().empty());
  EXPECT_TRUE(Call(&v1::Skud::Stub::ListOps, {}).ok());
}

TEST(Releases, ADaemonOfTheFirstIsNamed) {
  class First final : public v1::Skud::Service {
    grpc::Status Ping(grpc::ServerContext* /*context*/, const v1::PingRequest* /*request*/,
                      v1::PingResponse* /*response*/) override {
      return grpc::Status::OK;
    }
  } service;
  const TempFolder folder;
  const std::string address = "unix:" + folder / "socket";
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort(address, grpc::InsecureServerCredentials())
                          .RegisterService(&service)
                          .BuildAndStart();
  const char* message = "the client is of skud " SKUD_RELEASE " and the daemon of skud 0.1";
  EXPECT_THAT(Client::Connect({address}).status().message(), HasSubstr(message));
  EXPECT_THAT(Process({Sibling("skuctl"), "status", "--address", address}).Wait().err,
              HasSubstr(message));
}

}  // namespace
}  // namespace skud::test
