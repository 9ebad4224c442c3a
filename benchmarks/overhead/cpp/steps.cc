// steps driver|bare HOST:PORT COUNT < REPORT
// Sends a serialized StreamCommandsRequest COUNT times, and prints the seconds to each command.
#include <iostream>
#include <stdexcept>
#include <vector>

#include "driver.h"

namespace v1 = freespeed::v1;
using freespeed::Clock;

template <typename Step>
void Time(int count, const v1::StreamCommandsRequest& report, Step step) {
  std::vector<std::chrono::duration<double>> seconds;
  while (count--) {
    v1::StreamCommandsRequest fresh = report;
    const auto began = Clock::now();
    const v1::Command command = step(std::move(fresh));
    seconds.push_back(Clock::now() - began);
    if (command.hold() || command.action().empty()) {
      throw std::runtime_error("no motion: " + command.hold_reason());
    }
  }
  for (const auto each : seconds) std::cout << each.count() << '\n';
}

int main(int count, char** words) {
  v1::StreamCommandsRequest report;
  if (count != 4 || !report.ParseFromIstream(&std::cin)) return 2;
  freespeed::Options options;
  options.address = words[2];
  options.clock = v1::CLOCK_DRIVER;
  if (std::string(words[1]) == "driver") {
    freespeed::Driver driver(options);
    Time(std::stoi(words[3]), report, [&](auto fresh) { return driver.Step(std::move(fresh)); });
    return 0;
  }
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  const auto stub = v1::SpeedControl::NewStub(
      grpc::CreateCustomChannel(options.address, options.credentials, arguments));
  grpc::ClientContext context;
  const auto stream = stub->StreamCommands(&context);
  const auto exchange = [&](v1::StreamCommandsRequest request) {
    v1::StreamCommandsResponse response;
    if (!stream->Write(request) || !stream->Read(&response)) throw std::runtime_error("no answer");
    return std::move(*response.mutable_command());
  };
  v1::StreamCommandsRequest hello;
  hello.mutable_hello()->set_clock(options.clock);
  exchange(hello);
  Time(std::stoi(words[3]), report, exchange);
  context.TryCancel();
}
