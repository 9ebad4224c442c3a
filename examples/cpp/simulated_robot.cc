// Drives a simulated robot, and prints a line for each tick: the sequence number, the episode,
// the reason for a hold, and the action. Put your own robot in the place of `Robot`.
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <vector>

#include "driver.h"

namespace {

namespace v1 = freespeed::v1;
using freespeed::Clock;

constexpr char kUsage[] =
    "usage: simulated_robot [--address HOST:PORT] [--clock sidecar|driver] [--hz N]\n"
    "                       [--episode-ticks N] [--ca FILE]\n"
    "A token is read from FREESPEED_TOKEN.";

volatile std::sig_atomic_t stopping = 0;

// It starts at zero, adds up increments, and trails its targets by 0.1 s.
class Robot {
 public:
  explicit Robot(const v1::Session& session) : session_(session), state_(session.width()) {}

  void Send(const v1::Command& command) {
    for (int column = 0; column < command.action_size(); ++column) {
      const double value = command.action(column);
      state_[column] += session_.still().contains(column)
                            ? value - session_.still().at(column)
                            : (value - state_[column]) / (1 + 0.1 * session_.hz());
    }
  }

  // The measured state, and the same as the policy's observation "state".
  v1::StreamCommandsRequest Report() const {
    v1::StreamCommandsRequest report;
    report.mutable_state()->Add(state_.begin(), state_.end());
    auto& tensor = *(*report.mutable_observation()->mutable_values())["state"].mutable_tensor();
    tensor.set_dtype("<f8");
    tensor.add_shape(state_.size());
    tensor.set_data(state_.data(), state_.size() * sizeof(double));
    return report;
  }

 private:
  v1::Session session_;
  std::vector<double> state_;
};

void Execute(const v1::Command& command, Robot& robot) {
  if (!command.action().empty()) robot.Send(command);
  std::cout << command.sequence() << ',' << command.episode() << ',' << command.hold_reason();
  for (const double value : command.action()) std::cout << ',' << value;
  std::cout << std::endl;
}

void Stop(freespeed::Driver& driver, Robot& robot, const std::string& reason) {
  Execute(driver.Hold(reason), robot);
  while (driver.braking()) {
    std::this_thread::sleep_for(std::chrono::duration<double>(1 / driver.session().hz()));
    Execute(driver.Hold(reason), robot);
  }
}

void Drive(const freespeed::Options& options, long episode_ticks) {
  freespeed::Driver driver(options);
  Robot robot(driver.session());
  const std::chrono::duration<double> period(1 / driver.session().hz());
  std::string problem;
  for (long tick = 1; !stopping; ++tick) {
    const auto began = Clock::now();
    const v1::Command command = driver.Step(robot.Report());
    Execute(command, robot);
    if (command.has_refusal() && command.refusal().message() != problem) {
      problem = command.refusal().message();
      std::cerr << "the sidecar refused a report: " << problem << '\n';
    }
    if (episode_ticks && tick % episode_ticks == 0) {
      Stop(driver, robot, "reset");
      driver.Reset();
      robot = Robot(driver.session());
    }
    if (options.clock == v1::CLOCK_DRIVER) std::this_thread::sleep_until(began + period);
  }
  Stop(driver, robot, "shutdown");
}

template <typename Number>
Number Positive(const std::string& name, const std::string& text) {
  std::istringstream stream(text);
  Number number;
  if (stream >> number && stream.eof() && number > 0) return number;
  throw std::runtime_error(name + " must be a number above 0, not '" + text + "'");
}

std::shared_ptr<grpc::ChannelCredentials> Trusting(const std::string& path) {
  std::ostringstream pem;
  if (!(pem << std::ifstream(path).rdbuf())) throw std::runtime_error("cannot read " + path);
  grpc::SslCredentialsOptions tls;
  tls.pem_root_certs = pem.str();
  return grpc::SslCredentials(tls);
}

}  // namespace

int main(int count, char** words) try {
  freespeed::Options options;
  long episode_ticks = 0;
  if (const char* token = std::getenv("FREESPEED_TOKEN")) options.token = token;
  for (int i = 1; i < count; i += 2) {
    const std::string name = words[i], value = i + 1 < count ? words[i + 1] : "";
    if (name == "--address" && !value.empty()) {
      options.address = value;
    } else if (name == "--clock" && (value == "sidecar" || value == "driver")) {
      options.clock = value == "driver" ? v1::CLOCK_DRIVER : v1::CLOCK_SIDECAR;
    } else if (name == "--hz") {
      options.hz = Positive<double>(name, value);
    } else if (name == "--episode-ticks") {
      episode_ticks = Positive<long>(name, value);
    } else if (name == "--ca") {
      options.credentials = Trusting(value);
    } else {
      std::cerr << kUsage << '\n';
      return name == "--help" ? 0 : 2;
    }
  }
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { stopping = 1; });
  Drive(options, episode_ticks);
} catch (const std::runtime_error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
