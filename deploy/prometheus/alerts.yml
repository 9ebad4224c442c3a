# But for the last two, none fires for a robot that is paused or has never had a driver.
groups:
  - name: freespeed
    rules:
      # One series for each robot that should be moving.
      - record: robot:freespeed_in_service
        expr: freespeed_commanded_rate > 0 and freespeed_commands_total > 0

      - alert: FreeSpeedStarved
        expr: >
          sum without (reason) (
            rate(freespeed_holds_total{reason=~"starved|awaiting_first_chunk"}[30s])
          ) / rate(freespeed_commands_total[30s]) > 0.9
          and robot:freespeed_in_service
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} holds for want of chunks: check its policy"

      # Commands stop both when a driver leaves and when it freezes with its stream open.
      - alert: FreeSpeedDriverLost
        expr: >
          rate(freespeed_commands_total[30s]) == 0
          and freespeed_drivers_lost_total > 0
          and robot:freespeed_in_service
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.robot }} is not paused, and its driver takes no commands"

      - alert: FreeSpeedBlocked
        expr: freespeed_blocked == 1 and robot:freespeed_in_service
        for: 10s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.robot }} does not follow its targets: check for an obstacle"

      # A response that comes and goes is no better than one that stays away.
      - alert: FreeSpeedResponseDisagrees
        expr: >
          (freespeed_response_disagrees == 1 or increase(freespeed_response_fallbacks_total[10m]) > 2.5)
          and robot:freespeed_in_service
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} does not follow as expected: check its measured state, and any lag or response in its profile"

      - alert: FreeSpeedLimitSilent
        expr: >
          (freespeed_limit_lapsed == 1 or freespeed_limit_awaited == 1)
          and ignoring (name) robot:freespeed_in_service
        for: 10s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.robot }} does not hear from the source of its limit {{ $labels.name }}"

      - alert: FreeSpeedHeldByLimit
        expr: >
          (freespeed_limit_rate == 0 and freespeed_limit_binding == 1)
          unless (freespeed_limit_lapsed == 1 or freespeed_limit_awaited == 1)
          and ignoring (name) robot:freespeed_in_service
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} is held by its limit {{ $labels.name }}"

      - alert: FreeSpeedLateTicks
        expr: >
          1 - sum without (le) (rate(freespeed_tick_lateness_seconds_bucket{le="0.01"}[1m]))
            / rate(freespeed_tick_lateness_seconds_count[1m]) > 0.01
          and robot:freespeed_in_service
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} sends over 1% of its commands more than 10 ms late"

      # A pause or a reset may cost the one chunk that was on its way, which is no fault.
      - alert: FreeSpeedChunksRefused
        expr: >
          (
            increase(freespeed_refusals_total{
              reason=~"empty|wrong_shape|not_finite|too_large|jump|out_of_bounds"}[5m]) > 0
            or
            increase(freespeed_refusals_total{reason=~"stale|old_episode"}[5m]) > 10
            > ignoring (reason) group_left increase(freespeed_chunks_total[5m]) / 2
          ) and ignoring (reason) robot:freespeed_in_service
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} refused chunks: {{ $labels.reason }}"

      # The sidecar does the statistics, so a few unlucky episodes do not fire it.
      - alert: FreeSpeedSuccessFell
        expr: freespeed_success_loss_ratio > 0.05 and freespeed_commands_total > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} succeeds less often than at a lower rate: see `freespeed episodes`"

      - alert: FreeSpeedSidecarDown
        expr: up{job="freespeed"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The sidecar of {{ $labels.robot }} does not answer"
