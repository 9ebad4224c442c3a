// The driver's side of a FreeSpeed sidecar: one command a tick, or a hold.
// It keeps the rules in docs/drivers.md.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "link.h"

namespace freespeed {

struct Options {
  std::string address = "127.0.0.1:50051";
  // On the sidecar's clock, Step returns when a tick is due. On the driver's, it returns at once.
  v1::Clock clock = v1::CLOCK_SIDECAR;
  // Ticks a second; 0 for the sidecar's default.
  double hz = 0;
  std::string token;
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  // How long a session or a reset may take to come.
  std::chrono::seconds timeout{5};
};

// Use it from one thread. Its errors are std::runtime_error.
class Driver {
 public:
  // Connects, or throws.
  explicit Driver(Options options);

  // Acknowledges the last command as executed, sends the state and the observation in `report`,
  // and returns the next command. Send its action to the robot unless it is empty, a hold's too.
  //
  // If a command expires or the sidecar is lost, it gives holds ("expired", "disconnected"), and
  // reconnects once they have brought the robot to rest. It throws only when trying again cannot
  // help, and never before then.
  v1::Command Step(v1::StreamCommandsRequest report);

  // One tick of a hold: velocities brake, and all else stays. Before you stop, send one a tick
  // until `braking()` is false. Braking gives up the stream, and a later Step connects again.
  v1::Command Hold(const std::string& reason);

  // Whether the last action had a velocity.
  bool braking() const { return BrakingSeconds() > 0; }

  // Starts a new episode. Commands of the old one that are on their way are dropped.
  void Reset();

  const v1::Session& session() const { return session_; }

 private:
  bool Connect(Clock::time_point deadline);
  void Begin(const v1::Session& session);
  std::optional<v1::Command> Exchange(v1::StreamCommandsRequest& report);
  v1::Command Receive(v1::StreamCommandsRequest& report);
  v1::Command Brake(const std::string& reason);
  double BrakingSeconds() const;
  void NoteAbsence(const v1::StreamCommandsRequest& report);

  Options options_;
  std::unique_ptr<v1::SpeedControl::Stub> stub_;
  std::unique_ptr<Link> link_;
  v1::Hello hello_;
  v1::Session session_;
  v1::Command last_;  // Its action is the last that the robot got.
  bool connected_ = false;
  std::string problem_;  // Why the last stream ended.
  std::uint64_t ack_ = 0, episode_ = 0;
  std::deque<Clock::time_point> acknowledged_at_;
  Clock::time_point opened_at_, returned_at_, expires_at_;
};

}  // namespace freespeed
