# promtool test rules deploy/prometheus/alerts.test.yml
# Robots take 20 commands a second, which is 300 a sample.
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: a policy stops after 2 minutes; a slow one holds its robot half of the time
    interval: 15s
    input_series:
      - series: freespeed_commanded_rate{robot="a"}
        values: 1x40
      - series: freespeed_commands_total{robot="a"}
        values: 0+300x40
      - series: freespeed_holds_total{robot="a", reason="starved"}
        values: 0x8 300+300x31
      - series: freespeed_commanded_rate{robot="slow"}
        values: 1x40
      - series: freespeed_commands_total{robot="slow"}
        values: 0+300x40
      - series: freespeed_holds_total{robot="slow", reason="starved"}
        values: 0+150x40
    alert_rule_test:
      - { eval_time: 3m, alertname: FreeSpeedStarved }
      - eval_time: 4m
        alertname: FreeSpeedStarved
        exp_alerts:
          - exp_labels: { robot: a, severity: warning }
            exp_annotations:
              summary: "a holds for want of chunks: check its policy"

  - name: a policy never starts
    interval: 15s
    input_series:
      - series: freespeed_commanded_rate{robot="a"}
        values: 1x40
      - series: freespeed_commands_total{robot="a"}
        values: 0+300x40
      - series: freespeed_holds_total{robot="a", reason="awaiting_first_chunk"}
        values: 0+300x40
    alert_rule_test:
      - eval_time: 2m
        alertname: FreeSpeedStarved
        exp_alerts:
          - exp_labels: { robot: a, severity: warning }
            exp_annotations:
              summary: "a holds for want of chunks: check its policy"

  - name: a driver leaves after 2 minutes; another comes back at once; a third waits in lockstep
    interval: 15s
    input_series:
      - series: freespeed_commanded_rate{robot="a"}
        values: 1x40
      - series: freespeed_commands_total{robot="a"}
        values: 0+300x8 2400x31
      - series: freespeed_drivers_lost_total{robot="a"}
        values: 0x8 1x31
      - series: freespeed_commanded_rate{robot="back"}
        values: 1x40
      - series: freespeed_commands_total{robot="back"}
        values: 0+300x40
      - series: freespeed_drivers_lost_total{robot="back"}
        values: 0x8 1x31
      - series: freespeed_commanded_rate{robot="lockstep"}
        values: 1x40
      - series: freespeed_commands_total{robot="lockstep"}
        values: 50x40
      - series: freespeed_drivers_lost_total{robot="lockstep"}
        values: 0x40
    alert_rule_test:
      - { eval_time: 2m45s, alertname: FreeSpeedDriverLost }
      - eval_time: 4m
        alertname: FreeSpeedDriverLost
        exp_alerts:
          - exp_labels: { robot: a, severity: critical }
            exp_annotations:
              summary: "a is not paused, and its driver takes no commands"

  - name: one tick in 50 is late; one in 300 is tolerated
    interval: 15s
    input_series:
      - series: freespeed_commanded_rate{robot="a"}
        values: 1x40
      - series: freespeed_commands_total{robot="a"}
        values: 0+300x40
      - series: freespeed_tick_lateness_seconds_count{robot="a"}
        values: 0+300x40
      - series: freespeed_tick_lateness_seconds_bucket{robot="a", le="0.01"}
        values: 0+294x40
      - series: freespeed_commanded_rate{robot="fine"}
        values: 1x40
      - series: freespeed_commands_total{robot="fine"}
        values: 0+300x40
      - series: freespeed_tick_lateness_seconds_count{robot="fine"}
        values: 0+300x40
      - series: freespeed_tick_lateness_seconds_bucket{robot="fine", le="0.01"}
        values: 0+299x40
    alert_rule_test:
      - { eval_time: 2m, alertname: FreeSpeedLateTicks }
      - eval_time: 3m
        alertname: FreeSpeedLateTicks
        exp_alerts:
          - exp_labels: { robot: a, severity: warning }
            exp_annotations:
              summary: "a sends over 1% of its commands more than 10 ms late"

  - name: one chunk jumps; a mistyped rate is no chunk
    interval: 15s
    input_series:
      - series: freespeed_commanded_rate{robot="a"}
        values: 1x40
      - series: freespeed_commands_total{robot="a"}
        values: 0+300x40
      - series: freespeed_refusals_total{robot="a", reason="jump"}
        values: 0x8 1x31
      - series: freespeed_refusals_total{robot="a", reason="bad_rate"}
        values: 0+1x40
    alert_rule_test:
      - { eval_time: 2m, alertname: FreeSpeedChunksRefused }
      - eval_time: 3m
        alertname: FreeSpeedChunksRefused
        exp_alerts:
          - exp_labels: { robot: a, severity: warning, reason: jump }
            exp_annotations:
              summary: "a refused chunks: jump"
      - { eval_time: 8m, alertname: FreeSpeedChunksRefused }

  - name: every chunk is stale; frequent resets cost a few
    interval: 15s
    input_series:
      - series: freespeed_commanded_rate{robot="a"}
        values: 1x40
      - series: freespeed_commands_total{robot="a"}
        values: 0+300x40
      - series: freespeed_chunks_total{robot="a"}
        values: 0x40
      - series: freespeed_refusals_total{robot="a", reason="stale"}
        values: 0+2x40
      - series: freespeed_commanded_rate{robot="resets"}
        values: 1x40
      - series: freespeed_commands_total{robot="resets"}
        values: 0+300x40
      - series: freespeed_chunks_total{robot="resets"}
        values: 0+30x40
      - series: freespeed_refusals_total{robot="resets", reason="stale"}
        values: 0+1x40
    alert_rule_test:
      - eval_time: 5m
        alertname: FreeSpeedChunksRefused
        exp_alerts:
          - exp_labels: { robot: a, severity: warning, reason: stale }
            exp_annotations:
              summary: "a refused chunks: stale"

  - name: an arm is blocked after 2 minutes; another is free again by the next scrape
    interval: 5s
    input_series:
      - series: freespeed_commanded_rate{robot="a"}
        values: 1x60
      - series: freespeed_commands_total{robot="a"}
        values: 0+100x60
      - series: freespeed_blocked{robot="a"}
        values: 0x23 1x36
      - series: freespeed_commanded_rate{robot="brief"}
        values: 1x60
      - series: freespeed_commands_total{robot="brief"}
        values: 0+100x60
      - series: freespeed_blocked{robot="brief"}
        values: 0x23 1 0x35
    alert_rule_test:
      - { eval_time: 2m, alertname: FreeSpeedBlocked }
      - eval_time: 2m15s
        alertname: FreeSpeedBlocked
        exp_alerts:
          - exp_labels: { robot: a, severity: critical }
            exp_annotations:
              summary: "a does not follow its targets: check for an obstacle"

  - name: a response disagrees after 2 minutes; another does so briefly, once; a third, every minute
    interval: 15s
    input_series:
      - series: freespeed_commanded_rate{robot="a"}
        values: 1x60
      - series: freespeed_commands_total{robot="a"}
        values: 0+100x60
      - series: freespeed_response_disagrees{robot="a"}
        values: 0x7 1x52
      - series: freespeed_response_fallbacks_total{robot="a"}
        values: 0x7 1x52
      - series: freespeed_commanded_rate{robot="once"}
        values: 1x60
      - series: freespeed_commands_total{robot="once"}
        values: 0+100x60
      - series: freespeed_response_disagrees{robot="once"}
        values: 0x7 1 0x51
      - series: freespeed_response_fallbacks_total{robot="once"}
        values: 0x7 1x52
      - series: freespeed_commanded_rate{robot="often"}
        values: 1x60
      - series: freespeed_commands_total{robot="often"}
        values: 0+100x60
      - series: freespeed_response_disagrees{robot="often"}
        values: 0x60
      - series: freespeed_response_fallbacks_total{robot="often"}
        values: 0x7 1x3 2x3 3x3 4x40
    alert_rule_test:
      - { eval_time: 2m30s, alertname: FreeSpeedResponseDisagrees }
      - eval_time: 6m
        alertname: FreeSpeedResponseDisagrees
        exp_alerts:
          - exp_labels: { robot: a, severity: warning }
            exp_annotations:
              summary: "a does not follow as expected: check its measured state, and any lag or response in its profile"
          - exp_labels: { robot: often, severity: warning }
            exp_annotations:
              summary: "often does not follow as expected: check its measured state, and any lag or response in its profile"

  - name: robots that are paused, or never had a driver, stay quiet whatever else is wrong
    interval: 15s
    input_series:
      - series: freespeed_commanded_rate{robot="paused"}
        values: 0x40
      - series: freespeed_commands_total{robot="paused"}
        values: 0+300x40
      - series: freespeed_holds_total{robot="paused", reason="starved"}
        values: 0+300x40
      - series: freespeed_tick_lateness_seconds_count{robot="paused"}
        values: 0+300x40
      - series: freespeed_tick_lateness_seconds_bucket{robot="paused", le="0.01"}
        values: 0x40
      - series: freespeed_refusals_total{robot="paused", reason="jump"}
        values: 0+1x40
      - series: freespeed_blocked{robot="paused"}
        values: 1x40
      - series: freespeed_response_disagrees{robot="paused"}
        values: 1x40
      - series: freespeed_commanded_rate{robot="switched-off"}
        values: 0x40
      - series: freespeed_commands_total{robot="switched-off"}
        values: 900x40
      - series: freespeed_drivers_lost_total{robot="switched-off"}
        values: 1x40
      - series: freespeed_commanded_rate{robot="no-driver"}
        values: 1x40
      - series: freespeed_commands_total{robot="no-driver"}
        values: 0x40
      - series: freespeed_drivers_lost_total{robot="no-driver"}
        values: 0x40
      - series: freespeed_holds_total{robot="no-driver", reason="starved"}
        values: 0x40
      - series: freespeed_chunks_total{robot="no-driver"}
        values: 0x40
      - series: freespeed_refusals_total{robot="no-driver", reason="stale"}
        values: 0+2x40
    alert_rule_test:
      - { eval_time: 9m, alertname: FreeSpeedStarved }
      - { eval_time: 9m, alertname: FreeSpeedDriverLost }
      - { eval_time: 9m, alertname: FreeSpeedBlocked }
      - { eval_time: 9m, alertname: FreeSpeedResponseDisagrees }
      - { eval_time: 9m, alertname: FreeSpeedLateTicks }
      - { eval_time: 9m, alertname: FreeSpeedChunksRefused }

  - name: a sidecar dies; the demo was never started
    interval: 15s
    input_series:
      - series: up{job="freespeed", robot="a"}
        values: 1x8 0x31
      - series: up{job="freespeed-demo", robot="demo"}
        values: 0x40
    alert_rule_test:
      - { eval_time: 3m, alertname: FreeSpeedSidecarDown }
      - eval_time: 4m
        alertname: FreeSpeedSidecarDown
        exp_alerts:
          - exp_labels: { robot: a, severity: critical, job: freespeed }
            exp_annotations:
              summary: "The sidecar of a does not answer"

  - name: a scanner dies after a minute; a door stays open; a paused robot has both
    interval: 15s
    input_series:
      - series: freespeed_commanded_rate{robot="a"}
        values: 1x40
      - series: freespeed_commands_total{robot="a"}
        values: 300+300x40
      - series: freespeed_commanded_rate{robot="door"}
        values: 1x40
      - series: freespeed_commands_total{robot="door"}
        values: 300+300x40
      - series: freespeed_commanded_rate{robot="new"}
        values: 1x40
      - series: freespeed_commands_total{robot="new"}
        values: 300+300x40
      - series: freespeed_commanded_rate{robot="paused"}
        values: 0x40
      - series: freespeed_commands_total{robot="paused"}
        values: 300+300x40
      - series: freespeed_limit_lapsed{robot="a", name="scanner"}
        values: 0x3 1x36
      - series: freespeed_limit_rate{robot="a", name="scanner"}
        values: 1x3 0x36
      - series: freespeed_limit_binding{robot="a", name="scanner"}
        values: 0x3 1x36
      - series: freespeed_limit_awaited{robot="new", name="plc"}
        values: 0x3 1x36
      - series: freespeed_limit_lapsed{robot="paused", name="scanner"}
        values: 1x40
      - series: freespeed_limit_rate{robot="door", name="door"}
        values: 0x40
      - series: freespeed_limit_binding{robot="door", name="door"}
        values: 1x40
      - series: freespeed_limit_rate{robot="paused", name="door"}
        values: 0x40
      - series: freespeed_limit_binding{robot="paused", name="door"}
        values: 1x40
    alert_rule_test:
      - { eval_time: 45s, alertname: FreeSpeedLimitSilent }
      - eval_time: 1m30s
        alertname: FreeSpeedLimitSilent
        exp_alerts:
          - exp_labels: { robot: a, name: scanner, severity: critical }
            exp_annotations:
              summary: "a does not hear from the source of its limit scanner"
          - exp_labels: { robot: new, name: plc, severity: critical }
            exp_annotations:
              summary: "new does not hear from the source of its limit plc"
      - { eval_time: 4m, alertname: FreeSpeedHeldByLimit }
      - eval_time: 8m
        alertname: FreeSpeedHeldByLimit
        exp_alerts:
          - exp_labels: { robot: door, name: door, severity: warning }
            exp_annotations:
              summary: "door is held by its limit door"

  - name: success has fallen since the rate was raised, even while paused between episodes
    interval: 15s
    input_series:
      - series: freespeed_commands_total{robot="fell"}
        values: 300+300x20
      - series: freespeed_commanded_rate{robot="fell"}
        values: 0x20
      - series: freespeed_success_loss_ratio{robot="fell"}
        values: 0x7 0.2x7 0x4
      - series: freespeed_commands_total{robot="slightly"}
        values: 300+300x20
      - series: freespeed_success_loss_ratio{robot="slightly"}
        values: 0.02x20
      - series: freespeed_commands_total{robot="idle"}
        values: 0x20
      - series: freespeed_success_loss_ratio{robot="idle"}
        values: 0.2x20
    alert_rule_test:
      - { eval_time: 1m, alertname: FreeSpeedSuccessFell }
      - eval_time: 3m
        alertname: FreeSpeedSuccessFell
        exp_alerts:
          - exp_labels: { robot: fell, severity: warning }
            exp_annotations:
              summary: "fell succeeds less often than at a lower rate: see `freespeed episodes`"
      - { eval_time: 5m, alertname: FreeSpeedSuccessFell }
