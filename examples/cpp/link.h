// One driver stream, on which nothing blocks past a deadline.
#pragma once

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "freespeed/v1/speed_control.grpc.pb.h"

namespace freespeed {

using Clock = std::chrono::steady_clock;

// Sends the token, if there is one, with a call.
void Authorize(grpc::ClientContext& context, const std::string& token);

// It has no thread: gRPC works only while the caller waits in one of the methods.
class Link {
 public:
  // Starts to connect and to say hello. The first response is the session. Unless it is to `wait`
  // for a sidecar, it ends at once if none answers.
  Link(v1::SpeedControl::Stub& stub, const v1::Hello& hello, const std::string& token, bool wait);
  ~Link();

  // False if the stream has ended, or the message before is still not out at the deadline.
  bool Write(const v1::StreamCommandsRequest& request, Clock::time_point deadline);
  // Nothing if the stream has ended, or at the deadline.
  std::optional<v1::StreamCommandsResponse> Read(Clock::time_point deadline);
  // Ends the stream without waiting. Nothing more is read from it.
  void Cancel();

  // Whether the stream is over and gRPC has let go of it. `status` then says why.
  bool finished() const { return pending_ == 0 && !response_ready_; }
  const grpc::Status& status() const { return status_; }

 private:
  enum Operation { kStart = 1, kWrite, kRead, kFinish };

  void* Begin(Operation operation);
  bool Advance(Clock::time_point deadline);

  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<
      grpc::ClientAsyncReaderWriter<v1::StreamCommandsRequest, v1::StreamCommandsResponse>>
      stream_;
  v1::StreamCommandsRequest hello_;
  v1::StreamCommandsResponse response_;
  grpc::Status status_;
  int pending_ = 0;
  bool writing_ = true, response_ready_ = false, ended_ = false;
};

}  // namespace freespeed
