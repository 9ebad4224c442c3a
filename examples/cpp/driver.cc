#include "driver.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>
#include <thread>
#include <utility>

namespace freespeed {
namespace {

constexpr std::chrono::milliseconds kRetry{50};
// Commands that piled up are handed over no closer together than this share of a tick.
constexpr double kMinSpacing = 0.7;

Clock::duration Seconds(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

std::shared_ptr<grpc::Channel> OpenChannel(const Options& options) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250);
  // Without pings, a new stream would be opened on a connection that is dead.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel(options.address, options.credentials, arguments);
}

// Whether trying again would fail in the same way.
bool IsLasting(const grpc::Status& status) {
  const grpc::StatusCode code = status.error_code();
  return code == grpc::UNAUTHENTICATED || code == grpc::PERMISSION_DENIED ||
         code == grpc::INVALID_ARGUMENT;
}

// Whether the columns mean the same, as far as a driver can tell.
bool SameLayout(const v1::Session& a, const v1::Session& b) {
  const auto in_b = [&](const auto& still) {
    return b.still().contains(still.first) && b.still().at(still.first) == still.second;
  };
  return a.profile() == b.profile() && a.width() == b.width() && a.still_size() == b.still_size() &&
         std::all_of(a.still().begin(), a.still().end(), in_b) &&
         std::equal(a.target_columns().begin(), a.target_columns().end(),
                    b.target_columns().begin(), b.target_columns().end());
}

}  // namespace

Driver::Driver(Options options)
    : options_(std::move(options)), stub_(v1::SpeedControl::NewStub(OpenChannel(options_))) {
  std::random_device random;
  hello_.set_driver_id(std::to_string(random()) + "-" + std::to_string(random()));
  hello_.set_clock(options_.clock);
  hello_.set_hz(options_.hz);
  if (!Connect(Clock::now() + options_.timeout)) {
    throw std::runtime_error("no session with a sidecar at " + options_.address + ": " +
                             (problem_.empty() ? "no answer" : problem_));
  }
}

v1::Command Driver::Step(v1::StreamCommandsRequest report) {
  NoteAbsence(report);
  v1::Command command;
  if (connected_) {
    command = Receive(report);
  } else {
    // Even a session that comes now starts with the next step, whose state is measured after it.
    const bool paced = options_.clock == v1::CLOCK_SIDECAR;
    const Clock::duration tick = Seconds(1 / session_.hz());
    if (!braking()) {  // The sidecar takes a new stream's robot to be at rest.
      Connect(paced ? returned_at_ + tick : Clock::now() + tick / 10);
    } else if (paced) {
      std::this_thread::sleep_until(returned_at_ + tick);
    }
    command = Brake("disconnected");
  }
  returned_at_ = Clock::now();
  return command;
}

v1::Command Driver::Hold(const std::string& reason) {
  // The sidecar would go on from the velocity that it last sent.
  if (braking() && std::exchange(connected_, false)) link_->Cancel();
  NoteAbsence({});
  returned_at_ = Clock::now();
  return Brake(reason);
}

// The hold that follows the last action. All velocities fall by one factor, so a base stays on its
// arc.
v1::Command Driver::Brake(const std::string& reason) {
  v1::Command hold = last_;
  hold.set_hold(true);
  hold.set_hold_reason(reason);
  hold.clear_stride();
  hold.clear_refusal();
  if (!hold.action().empty()) {
    for (const auto& [column, value] : session_.still()) hold.set_action(column, value);
  }
  if (const double ticks = BrakingSeconds() * session_.hz(); ticks > 1 + 1e-9) {
    for (const auto& limit : session_.braking()) {
      for (const auto column : limit.columns()) {
        hold.set_action(column, last_.action(column) * (1 - 1 / ticks));
      }
    }
  }
  return last_ = hold;
}

double Driver::BrakingSeconds() const {
  double seconds = 0;
  if (last_.action().empty()) return seconds;
  for (const auto& limit : session_.braking()) {
    double length = 0;
    for (const auto column : limit.columns()) length = std::hypot(length, last_.action(column));
    seconds = std::max(seconds, length / limit.deceleration());
  }
  return seconds;
}

void Driver::Reset() {
  grpc::ClientContext context;
  Authorize(context, options_.token);
  context.set_deadline(std::chrono::system_clock::now() + options_.timeout);
  v1::ResetResponse response;
  const grpc::Status status = stub_->Reset(&context, {}, &response);
  if (!status.ok()) throw std::runtime_error("cannot reset: " + status.error_message());
  episode_ = response.episode();
  returned_at_ = {};  // As if the caller had been away: the arm may be elsewhere.
}

// Works on a new stream until the deadline. True once it has its session.
bool Driver::Connect(Clock::time_point deadline) {
  do {
    if (!link_ && Clock::now() >= opened_at_ + kRetry) {
      // The first stream may fail at once, which names the cause. Later ones wait: gRPC attends to
      // a connection that no call waits for only every 5 s.
      link_ = std::make_unique<Link>(*stub_, hello_, options_.token, !problem_.empty());
      opened_at_ = Clock::now();
    }
    if (!link_) {
      std::this_thread::sleep_until(std::min(deadline, opened_at_ + kRetry));
    } else if (const auto response = link_->Read(deadline)) {
      Begin(response->session());
      return true;
    } else if (link_->finished()) {
      const grpc::Status status = link_->status();
      link_.reset();
      problem_ = status.error_message();
      if (IsLasting(status)) throw std::runtime_error("the sidecar refused: " + problem_);
    } else if (Clock::now() > opened_at_ + options_.timeout) {
      link_->Cancel();
    }
  } while (Clock::now() < deadline);
  return false;
}

void Driver::Begin(const v1::Session& session) {
  if (session_.width() && !SameLayout(session, session_)) {
    link_->Cancel();
    throw std::runtime_error("the sidecar came back with another profile: " + session.profile());
  }
  if (session.instance() != session_.instance()) {
    episode_ = 0;
    last_.clear_episode();
  }
  session_ = session;
  hello_.set_hz(session.hz());
  hello_.mutable_memory()->set_instance(session.instance());
  hello_.mutable_memory()->set_rate(session.rate());
  hello_.mutable_memory()->set_resume_rate(session.resume_rate());
  ack_ = session.sequence();
  acknowledged_at_.clear();
  connected_ = true;
}

// Acknowledges the last command, and returns the next if it comes while it is valid.
std::optional<v1::Command> Driver::Exchange(v1::StreamCommandsRequest& report) {
  const bool paced = options_.clock == v1::CLOCK_SIDECAR;
  const std::size_t window = paced ? session_.window() : 1;
  // A command cannot have been sent before the acknowledgement that made room for it. That bounds
  // its age on our own clock, whatever the link did.
  acknowledged_at_.push_back(Clock::now());
  if (acknowledged_at_.size() > window) acknowledged_at_.pop_front();
  expires_at_ =
      acknowledged_at_.front() + Seconds(session_.valid_for() + (window - 1) / session_.hz());

  report.set_ack(ack_);
  if (!link_->Write(report, expires_at_)) return std::nullopt;
  auto response = link_->Read(expires_at_);
  if (!response) return std::nullopt;
  if (paced) std::this_thread::sleep_until(returned_at_ + Seconds(kMinSpacing / session_.hz()));
  if (Clock::now() > expires_at_) return std::nullopt;

  v1::Command& command = *response->mutable_command();
  ack_ = command.sequence();
  hello_.mutable_memory()->set_rate(command.rate());
  hello_.mutable_memory()->set_resume_rate(command.resume_rate());
  return std::move(command);
}

v1::Command Driver::Receive(v1::StreamCommandsRequest& report) {
  std::optional<v1::Command> command;
  bool dropped = false;
  while ((command = Exchange(report)) && command->episode() < episode_) {
    report.Clear();
    dropped = true;
  }
  if (!command) {
    link_->Cancel();
    connected_ = false;
    return Brake(Clock::now() > expires_at_ ? "expired" : "disconnected");
  }
  // After a drop, the sidecar's hold may repeat a command that never ran. After a reconnect, it
  // does not know the last gripper value. Either way we know better what stays still.
  const bool same_episode = !last_.episode() || command->episode() == last_.episode();
  if (command->action().empty() ? session_.target_columns().empty() && same_episode
                                : dropped && command->hold()) {
    *command->mutable_action() = Brake("").action();
  }
  episode_ = command->episode();
  return last_ = std::move(*command);
}

// If the caller was away, the robot has stopped, maybe elsewhere: a hold must not pull it back or
// restart it. One with velocities still needs its hold, which takes the targets from the state.
void Driver::NoteAbsence(const v1::StreamCommandsRequest& report) {
  const bool away = Clock::now() - returned_at_ > Seconds(session_.valid_for());
  if (!away || last_.action().empty()) return;
  for (const auto& [column, value] : session_.still()) last_.set_action(column, value);
  const bool measured = !session_.still().empty() && report.state_size() == last_.action_size();
  for (const auto column : session_.target_columns()) {
    if (!measured || !std::isfinite(report.state(column))) {
      last_.clear_action();
      return;
    }
    last_.set_action(column, report.state(column));
  }
}

}  // namespace freespeed
