#include "link.h"

#include <grpc/support/time.h>

#include <cstdint>
#include <utility>

namespace freespeed {

void Authorize(grpc::ClientContext& context, const std::string& token) {
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
}

Link::Link(v1::SpeedControl::Stub& stub, const v1::Hello& hello, const std::string& token,
           bool wait) {
  *hello_.mutable_hello() = hello;
  Authorize(context_, token);
  context_.set_wait_for_ready(wait);
  stream_ = stub.PrepareAsyncStreamCommands(&context_, &queue_);
  stream_->StartCall(Begin(kStart));
}

Link::~Link() {
  Cancel();
  while (pending_) Advance(Clock::now() + std::chrono::seconds(1));
  queue_.Shutdown();
}

bool Link::Write(const v1::StreamCommandsRequest& request, Clock::time_point deadline) {
  while (writing_ && !ended_ && Advance(deadline)) {
  }
  if (writing_ || ended_) return false;
  writing_ = true;
  stream_->Write(request, Begin(kWrite));
  return true;
}

std::optional<v1::StreamCommandsResponse> Link::Read(Clock::time_point deadline) {
  while (!response_ready_ && pending_ && Advance(deadline)) {
  }
  if (!response_ready_) return std::nullopt;
  std::optional response = std::move(response_);
  response_ready_ = false;
  stream_->Read(&response_, Begin(kRead));
  return response;
}

void Link::Cancel() {
  ended_ = true;
  context_.TryCancel();
  if (std::exchange(response_ready_, false)) stream_->Finish(&status_, Begin(kFinish));
}

void* Link::Begin(Operation operation) {
  ++pending_;
  return reinterpret_cast<void*>(static_cast<std::intptr_t>(operation));
}

// Waits for one operation to complete, and begins what follows from it.
bool Link::Advance(Clock::time_point deadline) {
  // gRPC's std::chrono deadlines are on the wall clock, which can be stepped.
  const std::chrono::nanoseconds left = deadline - Clock::now();
  const gpr_timespec until =
      gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(left.count(), GPR_TIMESPAN));
  void* tag;
  bool ok;
  if (queue_.AsyncNext(&tag, &ok, until) != grpc::CompletionQueue::GOT_EVENT) return false;
  --pending_;
  const auto operation = static_cast<Operation>(reinterpret_cast<std::intptr_t>(tag));
  if (operation == kFinish) return true;
  if (operation == kWrite) {
    writing_ = !ok;  // After a failed write, the read fails too.
  } else if (!ok || ended_) {
    ended_ = true;
    stream_->Finish(&status_, Begin(kFinish));
  } else if (operation == kStart) {
    stream_->Write(hello_, Begin(kWrite));
    stream_->Read(&response_, Begin(kRead));
  } else {
    response_ready_ = true;
  }
  return true;
}

}  // namespace freespeed
